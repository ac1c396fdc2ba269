package simulation

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/daemon/decide"
	"bootlace/tests/framework/invariants"
)

// checkNodeChange judges a leader's write to a Node, just before it is stored.
func (o *oracle) checkNodeChange(change plan.NodeChange, writer *leader) {
	after := change.After
	m, made := o.w.machine(after.Name), markOf(after)
	t := &m.truth
	if made != nil && (t.mark == nil || t.mark.ID != made.ID) {
		o.checkMark(m, made, writer)
		if made.Digest == m.booted.digest && m.power == running && t.strayed != m.booted && !change.Before.Spec.Unschedulable && t.mark == nil && !t.lateMark {
			o.w.fail("P4", "%s is cordoned for %s, which it runs", m.name, m.booted)
		}
	}
	if t.adminCordon && !after.Spec.Unschedulable {
		o.w.fail("P5", "%s lost a cordon that was not Bootlace's", m.name)
	}
	if made == nil {
		if left := leftOn(m, after, v1alpha1.ManagedLabel); left != "" {
			o.w.fail("P5", "with no slot, a Node is not as it was: %s", left)
		}
	}
	if t.labelled && after.Labels[v1alpha1.ManagedLabel] == "" {
		o.checkDeparture(m, change.Step == plan.StepGiveUp)
	}
}

// leftOn describes the marks that a Node has beyond its administrator's and the
// allowed one, and those of the administrator that it lacks.
func leftOn(m *machine, node *corev1.Node, allowed string) string {
	var cordonedByOthers, left []string
	if m.truth.adminCordon {
		cordonedByOthers = []string{m.name}
	}
	if m.truth.adminSignal && node.Labels[corev1.LabelNodeExcludeBalancers] == "" {
		left = append(left, m.name+": someone else's label was removed")
	}
	for _, found := range invariants.Marks([]corev1.Node{*node}, cordonedByOthers...) {
		if key := strings.TrimPrefix(found, m.name+": "); key != allowed && (key != corev1.LabelNodeExcludeBalancers || !m.truth.adminSignal) {
			left = append(left, found)
		}
	}
	return strings.Join(left, "; ")
}

// checkDeparture judges the end of a node's daemon.
func (o *oracle) checkDeparture(m *machine, givenUp bool) {
	o.w.tally[Departures]++
	if !givenUp {
		return
	}
	m.truth.deserted = true
	o.w.tally[GiveUps]++
	if !o.harmed && !m.faulty() {
		o.w.fail("P5", "%s was given up on, though nothing kept its daemon from cleaning up", m.name)
	}
	if node := o.w.bootcNodes.get(m.name); node != nil && node.Spec.ReleaseRequestedAt != nil && o.w.now().Sub(node.Spec.ReleaseRequestedAt.Time) < releaseTimeout {
		o.w.fail("P5", "%s was given up on before its time", m.name)
	}
}

// checkNothingIsLeft judges a cluster whose pools have been deleted.
func (o *oracle) checkNothingIsLeft() {
	w := o.w
	if names := append(w.pools.names(), w.bootcNodes.names()...); len(names) > 0 {
		w.fail("P5", "these pools and BootcNodes remain: %v", names)
	}
	if o.ledger != nil && !o.ledger.Equal(plan.Ledger{}) {
		w.fail("P5", "the ledger still has %s", w.describeLedger(o.ledger))
	}
	for _, m := range w.machines {
		if m.node != nil {
			if left := leftOn(m, m.node, ""); left != "" {
				w.fail("P5", "a Node is not as it was: %s", left)
			}
		}
		clean := m.staged == nil && !m.rollbackQueued && !m.download.Exists && m.timer == timerAtBoot &&
			m.record == decide.Record{} && !m.kubeletFile.Exists && !m.kubeletsRecord.Exists()
		if !clean && !m.truth.deserted {
			w.fail("P5", "%s is not as it was: staged %s, timer %+v, record %+v, kubelet's file %q", m.name, m.staged, m.timer, m.record, m.kubeletFile.Data)
		}
	}
}
