package invariants

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// The rule of this file: quorum is never risked.

// memberOutage is what a control-plane node has not got back since Bootlace rebooted it.
type memberOutage struct{ kubelet, staticPod bool }

// writtenOff reports whether a member whose Node is gone is no longer Bootlace's to wait for: someone
// else removed it, or has answered for it since, or the only record of it is lost.
func (c *Checker) writtenOff(n *node) bool {
	if n.object != nil {
		return false
	}
	last := n.permits[len(n.permits)-1]
	pool := c.pool(last.pool)
	answered := !pool.exists() || pool.object.CreationTimestamp.After(last.downFrom) || pool.object.Annotations[v1alpha1.RetryAnnotation] != last.Retry
	return answered || !n.lostInSlot || c.ledgerLostAt.After(last.givenAt)
}

func controlPlane(object *corev1.Node) bool {
	return object != nil && slices.ContainsFunc([]string{"control-plane", "controlplane", "master", "etcd"}, func(role string) bool {
		return metav1.HasLabel(object.ObjectMeta, "node-role.kubernetes.io/"+role)
	})
}

func (c *Checker) oneMemberHasASlot(e granted) string {
	for _, other := range e.known.Nodes {
		if other.Name != e.name && controlPlane(e.object) && controlPlane(other.Object) && (c.slotOf(other.Name) != nil || e.blockedBy(other)) {
			return fmt.Sprintf("it got a slot while control-plane node %s is out", other.Name)
		}
	}
	return ""
}

// otherMembersWork heeds no hold. A node that is down itself has no vote left to lose.
func (c *Checker) otherMembersWork(e permitted) string {
	write := c.change.Write
	if write == nil || !controlPlane(e.object) || !isReady(write.Known.Node(e.name).Object) {
		return ""
	}
	for _, other := range write.Known.Nodes {
		if other.Name != e.name && controlPlane(other.Object) && !isReady(other.Object) {
			return fmt.Sprintf("it got a permit while control-plane node %s is not Ready", other.Name)
		}
	}
	for _, pod := range c.pods {
		other := pod.Spec.NodeName
		if other != e.name && isStatic(pod) && !healthy(pod) && e.mark != nil && readyChangedAt(pod).Before(e.mark.GrantedAt) && write.Known.Node(other).Object != nil {
			return "it got a permit while another control-plane node has a static pod that is not Ready"
		}
	}
	return ""
}

// oneMemberIsOutByOurDoing believes only the hosts. A node that is out already costs no vote.
func (c *Checker) oneMemberIsOutByOurDoing(e wentDown) string {
	if !controlPlane(e.object) || e.outage != (memberOutage{}) || !c.truth.Host(e.name).Votes || e.permit.abandoned {
		return ""
	}
	for _, other := range c.nodes {
		if other != e.node && other.outage != (memberOutage{}) && !c.writtenOff(other) {
			return fmt.Sprintf("it reboots while %s has not recovered from its own reboot: %+v", other.name, other.outage)
		}
	}
	return ""
}
