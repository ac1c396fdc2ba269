package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// memberWarmUp is how long a control-plane node with no static pods, as in k3s, must be Ready to count as back.
	memberWarmUp = time.Minute
	// staleStatusTime is how long after a boot a pod's status may still be that of the last one.
	staleStatusTime = 5 * time.Minute
)

var controlPlaneLabels = []string{
	"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/controlplane",
	"node-role.kubernetes.io/master", "node-role.kubernetes.io/etcd",
}

// RunsControlPlane reports whether the Node counts toward quorum.
func RunsControlPlane(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(controlPlaneLabels, func(key string) bool {
		_, labelled := node.Labels[key]
		return labelled
	})
}

// Vacancy is a control-plane node whose Node was deleted during its reboot. etcd still counts it. It lasts until
// that Node is back, or its pool is deleted or told to retry. Another Node need not be its replacement.
type Vacancy struct {
	Node  string `json:"node"`
	Pool  string `json:"pool"`
	Retry string `json:"retry,omitempty"`
}

func (p *pass) loadVacancies() {
	for _, vacancy := range p.snapshot.Ledger.Vacancies {
		pool, n := p.byName[vacancy.Pool], p.node(vacancy.Node)
		if pool != nil && pool.retry == vacancy.Retry && (n == nil || n.Object == nil) {
			p.plan.Ledger.Vacancies = append(p.plan.Ledger.Vacancies, vacancy)
		}
	}
}

// recordVacancy leaves a removal that was announced to whoever announced it.
func (n *node) recordVacancy() {
	pool, slot := n.pass.byName[n.slot.Pool], n.slot
	mayHaveRebooted := n.disrupted() && (slot.permitPlanned() || slot.rebuilt() || slot.Repair)
	if pool != nil && slot.Members > 0 && n.Object == nil && mayHaveRebooted && !slot.Removed {
		n.pass.plan.Ledger.Vacancies = append(n.pass.plan.Ledger.Vacancies, Vacancy{n.Name, pool.name, pool.retry})
	}
}

// otherMembers names the rest of the control plane, for a node that is part of it.
func (n *node) otherMembers() []string {
	var names []string
	for _, other := range n.pass.controlPlane {
		if n.controlPlane && other != n {
			names = append(names, other.Name)
		}
	}
	return names
}

// controlPlaneBusy counts a download too, since that competes with etcd for its disk.
func controlPlaneBusy(n *node) (explanation, bool) {
	return n.awaitsMember(func(other *node) (string, bool) {
		return "", other.slot != nil || other.usesBudget() || other.reserved || other.downloading()
	})
}

func controlPlaneInSlot(n *node) (explanation, bool) {
	return n.awaitsMember(func(other *node) (string, bool) { return "", other.slot != nil })
}

// memberDown heeds no hold, since etcd does not. A node that is down itself has no vote left to lose.
func memberDown(n *node) (explanation, bool) {
	if !n.controlPlane || !n.ready() {
		return explanation{}, false
	}
	if vacancies := n.pass.plan.Ledger.Vacancies; len(vacancies) > 0 {
		return because("waiting for control-plane node " + vacancies[0].Node + ", which was deleted while it rebooted: " +
			"bring it back, or remove it from etcd and have pool " + vacancies[0].Pool + " retry"), true
	}
	return n.awaitsMember(func(other *node) (string, bool) {
		return ", which is " + other.outage(), !other.ready() || other.beingRemoved() || other.networkDown()
	})
}

// memberPodsDown never times out.
func memberPodsDown(n *node) (explanation, bool) {
	if n.Pods == nil || !n.ready() {
		return explanation{}, false
	}
	why, closed := n.awaitsMember(func(other *node) (string, bool) {
		pods, seen := n.Pods.ControlPlane[other.Name]
		if !seen {
			return "", false
		}
		fault := other.memberFault(pods, n.Pods.Pods)
		return ": " + fault, fault != ""
	})
	if closed && n.slot == nil {
		n.previewDrain()
	}
	return why, closed
}

// memberFault says why a control-plane node with those static pods is not back; empty if it is.
// One that it had, and that the asking node still has, was not removed on purpose.
func (n *node) memberFault(pods, askersPods []Pod) string {
	for i := range pods {
		if trouble := n.troubleOf(&pods[i]); trouble != "" && !pods[i].Ignored {
			return pods[i].String() + " " + trouble
		}
		if n.mayBeStale(&pods[i]) {
			return pods[i].String() + " has not been reported since the node booted"
		}
	}
	if n.spec.Baseline != nil {
		for _, before := range n.spec.Baseline.Pods {
			if isStatic(before) && successor(&before, pods) == nil && successor(&before, askersPods) != nil {
				return "its static pod " + before.Namespace + "/" + before.Name + " is gone"
			}
		}
	}
	if len(pods) == 0 && !n.pass.reached(n.readyCondition().LastTransitionTime.Add(memberWarmUp)) {
		return "it has been Ready for less than a minute"
	}
	return ""
}

// mayBeStale covers a reboot that no baseline tells of. Only for a while, since a quick restart leaves the pod's time as it was.
func (n *node) mayBeStale(pod *Pod) bool {
	if n.Bootc == nil {
		return n.pool != nil // It is about to get one.
	}
	booted := cmp.Or(n.host.BootedAt, &n.Bootc.CreationTimestamp)
	return !n.rebootedSinceBaseline() && pod.ReadyChangedAt.Before(booted.Time) && !n.pass.reached(booted.Add(staleStatusTime))
}

// awaitsMember holds a control-plane node back while another, of any pool or none, is in the way.
func (n *node) awaitsMember(inTheWay func(*node) (how string, is bool)) (explanation, bool) {
	if !n.controlPlane {
		return explanation{}, false
	}
	for _, other := range n.pass.controlPlane {
		if other == n {
			continue
		}
		if how, is := inTheWay(other); is {
			return because("waiting for control-plane node " + other.Name + how), true
		}
	}
	return explanation{}, false
}
