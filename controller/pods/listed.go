package pods

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Listed is a Reader of objects that have been listed already. The zero value is a cluster with no pods.
type Listed struct {
	byNode, byNamespace map[string][]corev1.Pod
	budgets             []policyv1.PodDisruptionBudget
}

// NewListed indexes the pods.
func NewListed(pods []corev1.Pod, budgets []policyv1.PodDisruptionBudget) Listed {
	l := Listed{map[string][]corev1.Pod{}, map[string][]corev1.Pod{}, budgets}
	for _, pod := range pods {
		l.byNode[pod.Spec.NodeName] = append(l.byNode[pod.Spec.NodeName], pod)
		l.byNamespace[pod.Namespace] = append(l.byNamespace[pod.Namespace], pod)
	}
	return l
}

// OnNode implements Reader.
func (l Listed) OnNode(_ context.Context, node string, _ bool) ([]corev1.Pod, error) {
	return slices.Clone(l.byNode[node]), nil
}

// Matching implements Reader.
func (l Listed) Matching(_ context.Context, namespace, selector string, limit int) (found []corev1.Pod, _ error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	pods := l.byNamespace[namespace]
	for i := 0; i < len(pods) && len(found) < limit; i++ {
		if parsed.Matches(labels.Set(pods[i].Labels)) {
			found = append(found, pods[i])
		}
	}
	return found, nil
}

// Budgets implements Reader.
func (l Listed) Budgets(_ context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	return slices.DeleteFunc(slices.Clone(l.budgets), func(budget policyv1.PodDisruptionBudget) bool { return budget.Namespace != namespace }), nil
}
