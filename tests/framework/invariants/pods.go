package invariants

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
)

// evicted is the removal of a healthy pod from a node that has a slot.
type evicted struct {
	*node
	pod *corev1.Pod
	// again means that a pod of its owner has left under the same mark.
	again bool
}

func (c *Checker) applyPod(pod *corev1.Pod) {
	before := c.pods[keyOf(pod)]
	if store(c.pods, pod, c.change.Deleted); pod.Spec.NodeName == "" {
		return
	}
	n, leaves := c.node(pod.Spec.NodeName), c.change.Deleted || pod.DeletionTimestamp != nil
	if staysOnNode(pod) {
		n.noteReadiness(pod, c.change.Seen)
		n.noteLateContainers(pod)
	} else if leaves {
		n.podsChangedAt = c.change.Seen
	}
	if leaves && before != nil && n.mark != nil {
		if healthy(before) {
			c.emit(evicted{n, pod, n.drained[ownerKey(pod)]})
		}
		n.drained[ownerKey(pod)] = true
	}
}

// ownerKey is the pod's own if it has no controller.
func ownerKey(pod *corev1.Pod) string {
	if isStatic(pod) {
		return strings.TrimSuffix(keyOf(pod), "-"+pod.Spec.NodeName)
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return pod.Namespace + "/" + owner.Kind + "/" + owner.Name
	}
	return keyOf(pod)
}

func keyOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func store[T metav1.Object](objects map[string]T, object T, deleted bool) {
	if deleted {
		delete(objects, keyOf(object))
	} else {
		objects[keyOf(object)] = object
	}
}

func (c *Checker) evictionFitsDisruptionBudget(e evicted) string {
	for _, key := range slices.Sorted(maps.Keys(c.budgets)) {
		budget := c.budgets[key]
		if !covers(budget, e.pod) {
			continue
		}
		left := 0
		for _, other := range c.pods {
			if covers(budget, other) && healthy(other) {
				left++
			}
		}
		if needed := neededHealthy(budget); left < needed {
			return fmt.Sprintf("removing %s left %d healthy pods, and %s needs %d", keyOf(e.pod), left, key, needed)
		}
	}
	return ""
}

func neededHealthy(budget *policyv1.PodDisruptionBudget) int {
	if minimum := budget.Spec.MinAvailable; minimum != nil && minimum.Type == intstr.Int {
		return minimum.IntValue()
	}
	return int(budget.Status.DesiredHealthy)
}

func covers(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
}

func healthy(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// evictablePods names the pods that a drain must see gone, terminating ones too.
func (c *Checker) evictablePods(n *node) []string {
	if n.bootc != nil && c.pool(n.bootc.Spec.Pool).keptPods || n.mark != nil && c.pool(n.mark.Pool).keptPods {
		return nil
	}
	var keys []string
	for key, pod := range c.pods {
		if pod.Spec.NodeName == n.name && !staysInDrain(pod) && !n.cannotBeRidOf(pod) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// cannotBeRidOf reports whether the pod has got past the cordon, as its replacement
// would, or has been evicted and may never be confirmed gone: its kubelet is down, or it has no sandbox.
func (n *node) cannotBeRidOf(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp != nil {
		return n.object != nil && !isReady(n.object) || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionFalse
		})
	}
	return n.mark != nil && !pod.CreationTimestamp.Time.Before(n.mark.CordonedAt) && (tolerant(pod) || n.drained[ownerKey(pod)])
}

func tolerant(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}

func staysInDrain(pod *corev1.Pod) bool {
	return staysOnNode(pod) || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed ||
		pod.Labels[v1alpha1.ComponentLabel] == v1alpha1.ComponentController
}
