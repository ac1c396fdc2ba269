package pods

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/plan"
)

type budget = policyv1.PodDisruptionBudget

func newBudget(name string, selector *metav1.LabelSelector) budget {
	return budget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector},
		Status: policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 2, DesiredHealthy: 2},
	}
}

func readyReplicas(names ...string) (pods []corev1.Pod) {
	for _, name := range names {
		pod := replica(name)
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		pods = append(pods, *pod)
	}
	return pods
}

func preview(t *testing.T, pods []corev1.Pod, budgets ...budget) plan.DrainReport {
	return Runner{Reader: NewListed(pods, budgets)}.Run(t.Context(), plan.PodTask{Node: "n1", Drain: &plan.Drain{Preview: true}}, now).Drain
}

func TestAPreviewFollowsTheEvictionAPI(t *testing.T) {
	for name, test := range map[string]struct {
		edit    func(*corev1.Pod, *budget)
		blocked bool
	}{
		"no disruption allowed": {func(*corev1.Pod, *budget) {}, true},
		"one allowed":           {func(_ *corev1.Pod, b *budget) { b.Status.DisruptionsAllowed = 1 }, false},
		"another namespace":     {func(_ *corev1.Pod, b *budget) { b.Namespace = "lab" }, false},
		"another node":          {func(p *corev1.Pod, _ *budget) { p.Spec.NodeName = "n2" }, false},
		"pending":               {func(p *corev1.Pod, _ *budget) { p.Status.Phase = corev1.PodPending }, false},
		"unready, rest healthy": {func(p *corev1.Pod, _ *budget) { p.Status.Conditions = nil }, false},
		"unready like the rest": {func(p *corev1.Pod, b *budget) { p.Status.Conditions, b.Status.CurrentHealthy = nil, 0 }, true},
		"unready, AlwaysAllow": {func(p *corev1.Pod, b *budget) {
			p.Status.Conditions, b.Status.CurrentHealthy, b.Spec.UnhealthyPodEvictionPolicy = nil, 0, new(policyv1.AlwaysAllow)
		}, false},
		"no owner": {func(p *corev1.Pod, b *budget) { p.OwnerReferences, b.Status.DisruptionsAllowed = nil, 1 }, true},
	} {
		pods, covers := readyReplicas("db-0"), newBudget("db", &metav1.LabelSelector{})
		test.edit(&pods[0], &covers)
		assert.Equal(t, test.blocked, preview(t, pods, covers).Blocked, name)
	}
}

func TestAReportNamesTheBudgetsThatMatch(t *testing.T) {
	pods, budgets := readyReplicas("db-0"), []budget{
		newBudget("none", nil),
		newBudget("db", &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}),
		newBudget("all", &metav1.LabelSelector{}),
	}
	assert.Equal(t, "pod shop/db-0 is to be evicted", preview(t, pods, budgets[:1]...).Detail)
	assert.Equal(t, "pod shop/db-0 is protected by PodDisruptionBudget shop/db", preview(t, pods, budgets[:2]...).Detail)
	assert.Contains(t, preview(t, pods, budgets...).Immovable, "shop/all and shop/db")
}

func TestABudgetThatFreesOneOfTwoPodsNeedsAnotherNode(t *testing.T) {
	allowsOne := newBudget("db", &metav1.LabelSelector{})
	allowsOne.Status.DisruptionsAllowed = 1
	assert.Empty(t, preview(t, readyReplicas("db-0"), allowsOne).Protected)
	assert.Len(t, preview(t, readyReplicas("db-0", "db-1"), allowsOne).Protected, 1)
}

func TestAReportLeadsWithWhatBlocks(t *testing.T) {
	pods := readyReplicas("a", "e", "d", "c", "b")
	pods[0].DeletionTimestamp = new(metav1.NewTime(now))
	assert.Equal(t, plan.DrainReport{}, preview(t, nil))
	assert.Equal(t, plan.DrainReport{Remaining: 1, Busy: true, Detail: "pod shop/a is shutting down"}, preview(t, pods[:1]))

	const why = " is protected by PodDisruptionBudget shop/db, "
	assert.Equal(t, "pod shop/b"+why+"pod shop/c"+why+"pod shop/d"+why+"and 1 more", preview(t, pods, newBudget("db", &metav1.LabelSelector{})).Detail)
}
