package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"bootlace/controller/api/v1alpha1"
)

// The gates in this file keep a drain that cannot end from starting. Only a node that
// is next in line is previewed, and one that a preview holds back stays under watch.

const drainPreview = "drain-preview"

func (n *node) previewDrain() *PodReport {
	drain := NewDrain(n.pool.spec)
	drain.Preview = true
	return n.ask(PodTask{ID: drainPreview, Drain: &drain, ControlPlane: n.otherMembers()})
}

// drainUnseen keeps the node's place in the budget while its preview is under way.
func drainUnseen(n *node) (explanation, bool) {
	if n.previewDrain() != nil {
		return explanation{}, false
	}
	n.reserve(n.queuedFor)
	return n.unseen(), true
}

func drainCannotEnd(n *node) (explanation, bool) {
	report := n.podReport(drainPreview)
	if report == nil || n.pool.spec.Disruption.Drain.OnBlocked == v1alpha1.BlockedForce {
		return explanation{}, false
	}
	// A budget of zero is no cause by itself, since some operators relax theirs only after the cordon.
	homeless := slices.IndexFunc(report.Drain.Protected, func(pod Placement) bool { return !n.fitsElsewhere(&pod) })
	if report.Drain.Immovable == "" && homeless < 0 {
		return explanation{}, false
	}
	n.previewDrain()
	if report.Drain.Immovable != "" {
		return undrainable(report.Drain.Immovable), true
	}
	pod := &report.Drain.Protected[homeless]
	if host := n.hostFor(pod, (*node).returnsSoon); host != nil {
		return because("but " + pod.Detail + ", and needs " + host.Name + " to be back"), true
	}
	return undrainable(pod.Detail + ", and no other node can take it; disruption.drain.mode None reboots without a drain"), true
}

func undrainable(cause string) explanation {
	return explanation{detail: "but its drain could not end: " + cause, problem: "its drain could not end: " + cause}
}

func (n *node) returnsSoon() bool { return n.slot != nil && n.Object != nil && n.problem() == "" }

func podsToFinish(n *node) (explanation, bool) {
	report := n.podReport(drainPreview)
	if report == nil || report.Drain.Awaited == "" || n.pool.queue.noOtherCanGo {
		return explanation{}, false
	}
	n.previewDrain()
	return because("and lets others go first: " + report.Drain.Awaited), true
}

// fitsElsewhere reports whether another node could run a pod of this one now.
func (n *node) fitsElsewhere(pod *Placement) bool {
	return n.hostFor(pod, func(other *node) bool { return other.slot == nil && other.outage() == "" }) != nil
}

// hostFor returns another node, among the candidates, that the pod may run on. Taints that only say that a node is out do not count.
func (n *node) hostFor(pod *Placement, candidate func(*node) bool) *node {
	required := nodeaffinity.NewRequiredNodeAffinity(pod.NodeSelector, pod.Affinity)
	repels := func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.Contains(outageTaints, taint.Key)
	}
	for _, other := range n.pass.nodes {
		if other == n || !candidate(other) {
			continue
		}
		_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(klog.Logger{}, other.Object.Spec.Taints, pod.Tolerations, repels, true)
		if matches, _ := required.Match(other.Object); matches && !repelled { // An affinity that does not parse matches nothing.
			return other
		}
	}
	return nil
}
