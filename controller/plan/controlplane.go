package plan

import corev1 "k8s.io/api/core/v1"

func runsControlPlane(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	_, current := node.Labels["node-role.kubernetes.io/control-plane"]
	_, older := node.Labels["node-role.kubernetes.io/master"]
	return current || older
}

// controlPlaneBusy counts a download too, since that competes with etcd for its disk.
func controlPlaneBusy(n *node) (explanation, bool) {
	return n.awaitsControlPlane(func(other *node) bool { return other.usesBudget() || other.downloading() })
}

func controlPlaneInSlot(n *node) (explanation, bool) {
	return n.awaitsControlPlane(func(other *node) bool { return other.slot != nil })
}

// awaitsControlPlane holds a control-plane node back while another, of any pool or none, is busy.
func (n *node) awaitsControlPlane(busy func(*node) bool) (explanation, bool) {
	if !n.controlPlane {
		return explanation{}, false
	}
	for _, other := range n.pass.controlPlane {
		if other != n && busy(other) {
			return because("waiting for control-plane node " + other.Name), true
		}
	}
	return explanation{}, false
}
