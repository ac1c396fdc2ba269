package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"bootlace/controller/plan"
)

// Preview says what a drain would meet if it began now, in the drain's own words,
// and evicts nothing. It passes over pods of other nodes. ownNamespace is the
// controller's.
func Preview(drain plan.Drain, ownNamespace string, pods []corev1.Pod, budgets []policyv1.PodDisruptionBudget) plan.DrainReport {
	return visit(drain, ownNamespace, pods, func(pod *corev1.Pod) remainder {
		if !drain.Force && refused(pod, covering(pod, budgets)) {
			return blocking(pod, protection(pod, budgets))
		}
		return remainder{pod: nameOf(pod), why: "is to be evicted"}
	})
}

// refused follows the rules of the Eviction API, for a pod and the budgets that cover it.
func refused(pod *corev1.Pod, budgets []*policyv1.PodDisruptionBudget) bool {
	if len(budgets) == 0 || pod.Status.Phase == corev1.PodPending {
		return false
	}
	if len(budgets) > 1 {
		return true
	}
	policy, status := budgets[0].Spec.UnhealthyPodEvictionPolicy, &budgets[0].Status
	always := policy != nil && *policy == policyv1.AlwaysAllow
	healthy := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	if !ready(pod) && (always || healthy) {
		return false
	}
	return status.DisruptionsAllowed <= 0
}

func ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
