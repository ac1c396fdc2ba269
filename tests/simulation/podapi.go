package simulation

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// podAPI is the API server as a pods.Reader and a pods.Evictor.
type podAPI struct{ *world }

func (api podAPI) list(matches func(*pod) bool) (found []corev1.Pod, _ error) {
	if api.chance(api.storm.failedRequests * 4) {
		api.podsChanged() // The real worker repeats every task.
		return nil, errTimeout
	}
	for _, p := range api.pods {
		if p.on != nil && matches(p) {
			found = append(found, *p.object)
		}
	}
	return found, nil
}

func (api podAPI) OnNode(_ context.Context, node string, _ bool) ([]corev1.Pod, error) {
	return api.list(func(p *pod) bool { return p.on.name == node })
}

// Matching relies on each pod's having the one label, and on no app's being large.
func (api podAPI) Matching(_ context.Context, _, selector string, _ int) ([]corev1.Pod, error) {
	name := strings.TrimPrefix(selector, appLabel+"=")
	return api.list(func(p *pod) bool { return p.app.name == name })
}

func (api podAPI) Budgets(context.Context, string) (budgets []policyv1.PodDisruptionBudget, _ error) {
	for _, p := range api.pods {
		if a := p.app; a.minAvailable > 0 && !slices.ContainsFunc(budgets, func(b policyv1.PodDisruptionBudget) bool { return b.Name == a.name }) {
			budgets = append(budgets, policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: appNamespace, Name: a.name},
				Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: a.name}}},
				Status: policyv1.PodDisruptionBudgetStatus{
					DesiredHealthy: int32(a.minAvailable), CurrentHealthy: int32(api.healthy(a)), DisruptionsAllowed: int32(max(0, api.healthy(a)-a.minAvailable)),
				},
			})
		}
	}
	return budgets, nil
}

func (w *world) healthy(owner *app) (count int) {
	for _, p := range w.pods {
		if p.app == owner && p.on != nil && p.shown.works && !p.terminating() {
			count++
		}
	}
	return count
}

// protected reports whether a disruption budget keeps the pod from being evicted now.
func (p *pod) protected() bool {
	spare := p.w.healthy(p.app) - p.app.minAvailable
	return p.app.minAvailable > 0 && p.object.Status.Phase != corev1.PodPending && (spare < 0 || spare == 0 && p.shown.works)
}

// find relies on a run's being one step, so that the pod is still the one that it listed.
func (api podAPI) find(object *corev1.Pod) *pod {
	return api.pods[slices.IndexFunc(api.pods, func(p *pod) bool { return p.on != nil && p.object.UID == object.UID })]
}

func (api podAPI) Evict(ctx context.Context, object *corev1.Pod) error {
	if api.find(object).protected() {
		api.tally[refusedEvictions]++
		return apierrors.NewTooManyRequests("it would violate the pod's disruption budget", 0)
	}
	return api.Delete(ctx, object)
}

func (api podAPI) Delete(_ context.Context, object *corev1.Pod) error {
	api.logf("evicts pod %s from %s", object.Name, object.Spec.NodeName)
	api.tally[evictions]++
	api.find(object).terminate()
	return nil
}
