package hooks

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// evidence is what a Job's pods have shown. It is gathered while the Job runs, since they may be gone when it ends.
type evidence struct {
	// ran is whether a container has started.
	ran bool
	// taken is whether the newest pod was taken from the Job, and did not end by itself.
	taken bool
}

func (e *evidence) note(job *batchv1.Job, pods []corev1.Pod) {
	if len(pods) == 0 {
		return
	}
	e.ran = e.ran || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return slices.ContainsFunc(containers(&pod), started) })
	newest := slices.MaxFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	// A Job that has failed deletes its own pods.
	e.taken = disrupted(&newest) || newest.DeletionTimestamp != nil && (e.taken || failure(job) == nil && job.DeletionTimestamp == nil)
}

// interrupted reports whether a Job that has failed, or is overdue, never got to give its answer.
func (e *evidence) interrupted(job *batchv1.Job, pods []corev1.Pod) bool {
	return e.taken || lostItsPods(job, pods)
}

// neverRan reports whether nothing shows that a container of a failed Job started.
// One whose containers restart in place fails only by their exits, or at its deadline.
func (e *evidence) neverRan(job *batchv1.Job) bool {
	return !e.ran && (!failedEarly(job) || job.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyNever)
}

// failedEarly reports whether the Job has failed, and not by its deadline.
func failedEarly(job *batchv1.Job) bool {
	failed := failure(job)
	return failed != nil && failed.Reason != batchv1.JobReasonDeadlineExceeded
}

// lostItsPods reports whether a Job failed because another deleted its pods. A Job deletes
// its own at its deadline, and when containers that restart in place have failed too often.
func lostItsPods(job *batchv1.Job, pods []corev1.Pod) bool {
	return failedEarly(job) && job.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyNever &&
		!slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
}

// disrupted reports whether a pod was evicted, preempted, turned away by its kubelet, or lost with its node.
func disrupted(pod *corev1.Pod) bool {
	holds := map[corev1.PodConditionType]corev1.ConditionStatus{}
	for _, condition := range pod.Status.Conditions {
		holds[condition.Type] = condition.Status
	}
	// Only a kubelet that ends or refuses a pod gives it a reason.
	byKubelet := pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" && pod.Status.Reason != "DeadlineExceeded"
	// When a node falls silent, the cluster takes back its pods' Ready, and nothing else.
	nodeSilent := holds[corev1.PodReady] == corev1.ConditionFalse && holds[corev1.ContainersReady] == corev1.ConditionTrue && len(pod.Spec.ReadinessGates) == 0
	return holds[corev1.DisruptionTarget] == corev1.ConditionTrue || byKubelet || nodeSilent ||
		pod.DeletionTimestamp == nil && slices.ContainsFunc(containers(pod), vanished)
}

func containers(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// vanished reports whether a container's exit went unseen, as when its host loses power.
func vanished(container corev1.ContainerStatus) bool {
	exit := container.State.Terminated
	return exit != nil && (exit.Reason == "Unknown" || exit.Reason == statusUnknown)
}

// statusUnknown is the kubelet's reason for a container that it cannot find, or never made.
const statusUnknown = "ContainerStatusUnknown"

func started(container corev1.ContainerStatus) bool {
	exited := func(exit *corev1.ContainerStateTerminated) bool {
		return exit != nil && !slices.Contains([]string{"StartError", "ContainerCannotRun", statusUnknown}, exit.Reason)
	}
	return container.State.Running != nil || exited(container.State.Terminated) || exited(container.LastTerminationState.Terminated)
}
