package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
)

// This file is whoever takes machines away, and brings them back.

func (m *machine) deleteNode() {
	m.cordonedByHand, m.deletedAt = false, never
	m.w.nodes.remove(m.name)
	m.eachPod((*pod).remove)
}

func (m *machine) registerAnew() {
	if m.node() != nil {
		m.deleteNode()
	}
	m.register(pick(m.w, poolNames...))
}

func isClaim(taint corev1.Taint) bool { return taint.Key != v1alpha1.OutdatedTaint }

func (m *machine) claimed() bool {
	return m.node() != nil && slices.ContainsFunc(m.node().Spec.Taints, isClaim)
}

// toggleClaim is an autoscaler that chooses the node for removal, or changes its mind.
func (m *machine) toggleClaim() {
	taints := []corev1.Taint{{Key: pick(m.w, "karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"), Effect: corev1.TaintEffectNoSchedule}}
	if m.claimed() {
		taints = nil
	}
	m.editNode(func(node *corev1.Node) {
		node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, isClaim), taints...)
	})
}

func (m *machine) scaleDown() {
	if !m.claimed() {
		m.toggleClaim()
	}
	m.vanish()
}

// vanish ends the machine. A cloud controller deletes its Node a little later.
func (m *machine) vanish() {
	m.host.PowerOff()
	m.off, m.deletedAt = true, clock()+pick(m.w, time.Second, 30*time.Second, 90*time.Second)
}

// die leaves the Node, which an administrator holds, so that the rollout may go on.
func (m *machine) die() {
	m.host.PowerOff()
	m.off = true
	if m.noteMishap(); !held(m.node()) {
		m.toggleHold()
	}
}

// reinstall puts a new machine in this one's place, which takes over its Node if that is still there.
func (m *machine) reinstall() {
	m.w.logf("%s is installed anew", m.name)
	check(m.host.Close())
	m.earlierBoots, m.off, m.deletedAt, m.rebootRequested = m.boots, false, never, false
	m.install()
	m.w.checker.Reinstalled(m.name, m.boots)
	m.drawDelays()
}

// bringBack starts a machine that is off, or a new one in its place.
func (m *machine) bringBack() {
	if m.w.chance(2) {
		m.reinstall()
		return
	}
	if m.node() != nil {
		m.noteMishap() // With its Node still there, it has merely been down.
	}
	m.off, m.deletedAt = false, never
	m.host.PowerOn()
}
