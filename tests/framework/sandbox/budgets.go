package sandbox

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// syncBudgets simulates the disruption controller. The API server itself decides on
// evictions, from the status written here.
func (c *Cluster) syncBudgets(ctx context.Context) error {
	scales := map[types.UID]int32{}
	for _, deployment := range c.view.deployments() {
		scales[deployment.UID] = *deployment.Spec.Replicas
	}
	var errs []error
	for _, budget := range c.view.budgets() {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			return err
		}
		covered := slices.DeleteFunc(c.view.pods(), func(pod *corev1.Pod) bool {
			return pod.Namespace != budget.Namespace || !selector.Matches(labels.Set(pod.Labels))
		})
		if status := budgetStatus(budget, covered, scales); !equality.Semantic.DeepEqual(status, budget.Status) {
			budget = budget.DeepCopy()
			budget.Status = status
			errs = append(errs, client.IgnoreNotFound(c.Client.Status().Update(ctx, budget)))
		}
	}
	return errors.Join(errs...)
}

func budgetStatus(budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod, scales map[types.UID]int32) policyv1.PodDisruptionBudgetStatus {
	status := policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation,
		ExpectedPods:       expectedPods(pods, scales),
		DisruptedPods:      map[string]metav1.Time{},
	}
	for _, pod := range pods {
		// The API server lists a pod here before it deletes it.
		evictedAt, evicted := budget.Status.DisruptedPods[pod.Name]
		switch {
		case pod.DeletionTimestamp != nil:
		case evicted:
			status.DisruptedPods[pod.Name] = evictedAt
		case podIsReady(pod):
			status.CurrentHealthy++
		}
	}
	// The API server has checked both fields, so scaling them cannot fail.
	if budget.Spec.MaxUnavailable != nil {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, int(status.ExpectedPods), true)
		status.DesiredHealthy = max(0, status.ExpectedPods-int32(unavailable))
	} else {
		available, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, int(status.ExpectedPods), true)
		status.DesiredHealthy = int32(available)
	}
	status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
	return status
}

// expectedPods adds up the replicas of the pods' Deployments, and the pods that have none.
func expectedPods(pods []*corev1.Pod, scales map[types.UID]int32) int32 {
	var total int32
	counted := map[types.UID]bool{}
	for _, pod := range pods {
		set, ours := setOf(pod)
		replicas, scaled := scales[set.owner]
		switch {
		case !ours || !scaled:
			total++
		case !counted[set.owner]:
			total += replicas
			counted[set.owner] = true
		}
	}
	return total
}

func podIsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
