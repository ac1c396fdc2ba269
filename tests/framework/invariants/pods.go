package invariants

import (
	"fmt"
	"maps"
	"slices"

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
}

func (c *Checker) applyPod(pod *corev1.Pod) {
	before := c.pods[keyOf(pod)]
	store(c.pods, pod, c.change.Deleted)
	if before != nil && healthy(before) && (c.change.Deleted || pod.DeletionTimestamp != nil) && c.node(pod.Spec.NodeName).mark != nil {
		c.emit(evicted{c.node(pod.Spec.NodeName), pod})
	}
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
func (c *Checker) evictablePods(node string) []string {
	var keys []string
	for key, pod := range c.pods {
		if pod.Spec.NodeName == node && !staysInDrain(pod) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func staysInDrain(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet" ||
		metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) ||
		pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed ||
		pod.Labels[v1alpha1.ComponentLabel] == v1alpha1.ComponentController
}
