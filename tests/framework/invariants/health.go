package invariants

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// The rule of this file: a node is back when what worked on it before works again.

// PodWorks takes the moment at which a pod really begins to work, whatever its status says.
func (c *Checker) PodWorks(pod *corev1.Pod) {
	n := c.node(pod.Spec.NodeName)
	delete(n.owed, ownerKey(pod))
	n.outage.staticPod = n.outage.staticPod && !isStatic(pod)
}

// workingPods are the static and DaemonSet pods that have been Ready since before the node's slot, so that no look can have missed that.
func (c *Checker) workingPods(n *node) (working []*corev1.Pod) {
	for _, pod := range c.pods {
		if n.mark != nil && pod.Spec.NodeName == n.name && staysOnNode(pod) && healthy(pod) && readyChangedAt(pod).Before(n.mark.GrantedAt) {
			working = append(working, pod)
		}
	}
	return working
}

// noteLateContainers excuses a pod that is shown in new containers between a permit and its
// reboot. After the reboot, nothing tells that status from a fresh one.
func (n *node) noteLateContainers(pod *corev1.Pod) {
	for _, p := range n.permits {
		p.working = slices.DeleteFunc(p.working, func(before *corev1.Pod) bool {
			return p.downFrom.IsZero() && keyOf(before) == keyOf(pod) && healthy(pod) &&
				!slices.EqualFunc(before.Status.ContainerStatuses, pod.Status.ContainerStatuses, func(a, b corev1.ContainerStatus) bool { return a.ContainerID == b.ContainerID })
		})
	}
}

// noteLosses records what a reboot under the permit takes away.
func (n *node) noteLosses(p *permit) {
	for _, pod := range p.working {
		n.owed[ownerKey(pod)] = p
	}
	if controlPlane(n.object) {
		n.outage = memberOutage{kubelet: true, staticPod: n.outage.staticPod || slices.ContainsFunc(p.working, isStatic)}
	}
}

func (c *Checker) nodeIsBackBeforeItsSlotEnds(e freed) string {
	if len(e.permits) == 0 || e.waived() {
		return ""
	}
	last := e.permits[len(e.permits)-1]
	// With its BootcNode went all word of the reboot. It still uses budget while it has no network.
	if last.ID == e.slot.ID && !last.erased && !last.downFrom.IsZero() && lacksNetwork(e.known.Node(e.name).Object) {
		return "it has had no network since its reboot"
	}
	owed := slices.DeleteFunc(slices.Sorted(maps.Keys(e.owed)), func(owner string) bool {
		p := e.owed[owner]
		return p.erased || !p.gated || c.failedElsewhere(e.node, owner, p)
	})
	if len(owed) > 0 {
		return fmt.Sprintf("%s worked before its reboot, and has not since", strings.Join(owed, ", "))
	}
	return ""
}

// waived reports whether the leader knew that the node is gone, is held, or leaves its pool.
func (e freed) waived() bool {
	known, pool := e.known.Node(e.name), e.known.Pool(e.slot.Pool).Object
	return known.Object == nil || known.Object.UID != e.slot.NodeUID || held(known.Object) ||
		pool == nil || !selects(pool, known.Object) || known.Bootc == nil || known.Bootc.Spec.ReleaseRequestedAt != nil
}

// failure is the last time in which a pod was shown as not Ready. until is zero while it is.
type failure struct{ from, until time.Time }

// failedElsewhere reports whether a pod of that owner has been seen to fail, since the permit's
// reboot, on a node with another image, or on one where it had worked until the permit's slot.
func (c *Checker) failedElsewhere(n *node, owner string, p *permit) bool {
	return slices.ContainsFunc(c.nodes, func(other *node) bool {
		last, failed := other.failures[owner]
		if other == n || !failed || !last.until.IsZero() && last.until.Before(p.downFrom) {
			return false
		}
		return other.boot().Digest != n.boot().Digest || last.from.After(p.grantedAt) ||
			other.boot().Began.After(p.downFrom) || n.boot().Began.After(p.downFrom.Add(time.Minute))
	})
}

// noteReadiness keeps the failures of a static or DaemonSet pod.
func (n *node) noteReadiness(pod *corev1.Pod, seen time.Time) {
	last, failed := n.failures[ownerKey(pod)]
	switch failing := failed && last.until.IsZero(); {
	case !failing && !healthy(pod):
		n.failures[ownerKey(pod)] = failure{from: seen}
	case failing && healthy(pod):
		n.failures[ownerKey(pod)] = failure{last.from, seen}
	}
}

func gatesPods(pool *v1alpha1.BootcNodePool) bool {
	return pool != nil && pool.Spec.Rollout.HealthGate.Mode != v1alpha1.HealthGateNodeReady
}

func lacksNetwork(object *corev1.Node) bool {
	return slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeNetworkUnavailable && c.Status == corev1.ConditionTrue
	})
}

func isStatic(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

func staysOnNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return isStatic(pod) || owner != nil && owner.Kind == "DaemonSet"
}

func readyChangedAt(pod *corev1.Pod) time.Time {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }); i >= 0 {
		return pod.Status.Conditions[i].LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}
