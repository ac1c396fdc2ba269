package pods

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bootlace/controller/plan"
)

// predict says which evictions the API would refuse, and which budgets need a replacement to run elsewhere.
func (r *run) predict(ctx context.Context, remaining []remainder) error {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	for i := range remaining {
		pod := &remaining[i]
		if pod.treatment != evict {
			continue
		}
		budgets, err := r.covering(ctx, pod.pod)
		if err != nil {
			return err
		}
		pod.why = "is to be evicted"
		switch {
		case r.task.Drain.Force || len(budgets) == 0 || pod.pod.Status.Phase == corev1.PodPending:
		case len(budgets) > 1:
			pod.treatment, pod.why = spare, protection(budgets)
		case needsDisruption(pod.pod, budgets[0]):
			allowed := budgets[0].Status.DisruptionsAllowed
			if spent[budgets[0]]++; spent[budgets[0]] > allowed {
				protected := plan.Placement{Detail: "pod " + nameOf(pod.pod) + " " + protection(budgets), Tolerations: pod.pod.Spec.Tolerations}
				r.report.Drain.Protected = append(r.report.Drain.Protected, protected)
			}
			if allowed <= 0 {
				pod.why, pod.refused = protection(budgets), true
			}
		}
	}
	return nil
}

// needsDisruption follows the Eviction API, which lets some pods that are not Ready go for free.
func needsDisruption(pod *corev1.Pod, budget *policyv1.PodDisruptionBudget) bool {
	policy, status := budget.Spec.UnhealthyPodEvictionPolicy, &budget.Status
	always := policy != nil && *policy == policyv1.AlwaysAllow
	healthy := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	return ready(pod) || !always && !healthy
}

// covering returns the budgets that apply to a pod.
func (r *run) covering(ctx context.Context, pod *corev1.Pod) ([]*policyv1.PodDisruptionBudget, error) {
	budgets, known := r.budgets[pod.Namespace]
	if !known {
		var err error
		if budgets, err = r.Reader.Budgets(ctx, pod.Namespace); err != nil {
			return nil, err
		}
		r.budgets[pod.Namespace] = budgets
	}
	var found []*policyv1.PodDisruptionBudget
	for i := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budgets[i].Spec.Selector)
		if err == nil && selector.Matches(labels.Set(pod.Labels)) {
			found = append(found, &budgets[i])
		}
	}
	return found, nil
}

// protection ends a sentence about a pod that those budgets cover.
func protection(budgets []*policyv1.PodDisruptionBudget) string {
	var names []string
	for _, budget := range budgets {
		names = append(names, nameOf(budget))
	}
	if slices.Sort(names); len(names) > 1 {
		return "cannot be evicted while more than one PodDisruptionBudget covers it: " + names[0] + " and " + names[1]
	}
	return "is protected by PodDisruptionBudget " + names[0]
}
