package plan_test

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/pods"
)

// runPodTask runs the real task on the world's pods. A drain evicts them, but ends only
// when the test says so, with reportDrain: until then it has no report, or an unfinished one.
func (w *world) runPodTask(task plan.PodTask) *plan.PodReport {
	runner := pods.Runner{Reader: pods.NewListed(w.pods, w.budgets), Evictor: w, Namespace: "bootlace"}
	report := runner.Run(context.Background(), task, w.now)
	if task.Drain == nil || task.Drain.Preview {
		return report
	}
	if given := w.drains[task.Node]; given != nil && given.ID == task.ID {
		if report.Drain.Remaining == 0 && report.Drain.Controller == nil {
			report.Drain = given.Drain
		}
		return report
	}
	if report.Drain.Remaining == 0 && report.Drain.Controller == nil {
		return nil
	}
	return report
}

// Evict refuses a pod that any budget of its namespace protects.
func (w *world) Evict(ctx context.Context, pod *corev1.Pod) error {
	if slices.ContainsFunc(w.budgets, func(budget policyv1.PodDisruptionBudget) bool {
		return budget.Spec.Selector.MatchLabels["app"] == pod.Labels["app"] && budget.Status.DisruptionsAllowed == 0
	}) {
		return apierrors.NewTooManyRequests("budget", 1)
	}
	return w.Delete(ctx, pod)
}

// Delete ends a pod at once, unless it has a finalizer.
func (w *world) Delete(_ context.Context, pod *corev1.Pod) error {
	w.evicted = append(w.evicted, pod.Name)
	if len(pod.Finalizers) > 0 {
		w.pod(pod.Name).DeletionTimestamp = new(metav1.NewTime(w.now.Add(30 * time.Second)))
	} else {
		w.removePod(pod.Name)
	}
	return nil
}

// addPod adds a Ready pod, named owner-node, whose owner has that kind. The pointer holds until the next change to the list.
func (w *world) addPod(kind, owner, node string) *corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "apps", Name: owner + "-" + node, UID: types.UID(w.nextVersion()), CreationTimestamp: metav1.NewTime(w.now),
		Labels: map[string]string{"app": owner, appsv1.ControllerRevisionHashLabelKey: "1"}, Annotations: map[string]string{},
	}}
	pod.Spec.NodeName, pod.Spec.Containers = node, []corev1.Container{{Name: owner}}
	switch kind {
	case v1alpha1.KindPod:
	case v1alpha1.KindStaticPod:
		pod.Annotations[corev1.MirrorPodAnnotationKey] = "hash"
	default:
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: owner, Controller: new(true)}}
	}
	w.pods = append(w.pods, pod)
	w.startPods(pod.Name)
	return w.pod(pod.Name)
}

// addEverywhere adds such a pod to each node.
func (w *world) addEverywhere(kind, owner string) {
	for node := range w.nodes {
		w.addPod(kind, owner, node)
	}
}

func (w *world) pod(name string) *corev1.Pod {
	return &w.pods[slices.IndexFunc(w.pods, func(pod corev1.Pod) bool { return pod.Name == name })]
}

func (w *world) removePod(name string) {
	w.pods = slices.DeleteFunc(w.pods, func(pod corev1.Pod) bool { return pod.Name == name })
}

// startPods has those pods Ready in new containers.
func (w *world) startPods(names ...string) {
	for _, name := range names {
		w.pod(name).Status = corev1.PodStatus{
			Phase:             corev1.PodRunning,
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)}},
			ContainerStatuses: []corev1.ContainerStatus{{ContainerID: w.nextVersion()}},
		}
	}
}

// breakPod has a pod's container wait, for that reason.
func (w *world) breakPod(name, reason string) {
	w.pod(name).Status = corev1.PodStatus{
		Phase:             corev1.PodRunning,
		ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}},
	}
}

// protect adds a disruption budget that lets none of that owner's pods go.
func (w *world) protect(owner string) {
	w.budgets = append(w.budgets, policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: owner},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": owner}}},
	})
}

// condition returns one of the first pool's.
func (w *world) condition(kind string) metav1.Condition {
	w.settle()
	conditions := w.pool().Object.Status.Conditions
	return conditions[slices.IndexFunc(conditions, func(condition metav1.Condition) bool { return condition.Type == kind })]
}
