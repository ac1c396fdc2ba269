package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// removalTaints are how others announce that a machine is about to go.
var removalTaints = []string{
	"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler",
	"cloud.google.com/impending-node-termination", "node.cloudprovider.kubernetes.io/shutdown", corev1.TaintNodeOutOfService,
}

// pressureTaints keep every new pod from a node.
var pressureTaints = []string{corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure}

// outageTaints only mirror a Node's cordon and its Ready condition.
var outageTaints = []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}

// outage says why the node cannot take work, our own cordon aside; empty if it can.
func (n *node) outage() string {
	switch {
	case !n.ready():
		return "not Ready"
	case n.beingRemoved():
		return "being removed"
	case n.cordonedByOthers():
		return "cordoned by someone else"
	case n.networkDown():
		return "without a network"
	case n.tainted(pressureTaints):
		return "short of disk space or processes"
	default:
		return ""
	}
}

// usesBudget reports whether the node counts as out of service.
func (n *node) usesBudget() bool {
	if n.slot != nil {
		return !n.slot.Outdated
	}
	return n.outage() != "" && !n.held
}

func (n *node) beingRemoved() bool {
	return n.Object != nil && (n.Object.DeletionTimestamp != nil || n.tainted(removalTaints))
}

func (n *node) cordonedByOthers() bool {
	return n.Object.Spec.Unschedulable && (!n.marked() || n.mark.WasCordoned)
}

func (n *node) networkDown() bool {
	return n.condition(corev1.NodeNetworkUnavailable).Status == corev1.ConditionTrue
}

func (n *node) tainted(keys []string) bool {
	return slices.ContainsFunc(n.Object.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(keys, taint.Key) })
}

// takenByOthers keeps a reboot from whoever is working on the node, or removing it.
func takenByOthers(n *node) (explanation, bool) {
	if n.beingRemoved() {
		return because("but it is being removed"), true
	}
	return because("but someone else has cordoned it"), n.cordonedByOthers()
}

// ailing spares a node whose trouble our last update may have caused, since the next may cure it.
func ailing(n *node) (explanation, bool) {
	updatedTo := n.spec.Previous.ReplacedBy
	suspect := n.host.Booted.Is(updatedTo) && !n.pool.proved(updatedTo)
	return because("but it is " + n.outage()), n.outage() != "" && !suspect
}
