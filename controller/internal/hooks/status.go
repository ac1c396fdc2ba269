package hooks

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// These descriptions reach a pool's status, so they quote nothing that a
// container, a registry or a webhook wrote: that could hold a credential.

const (
	// deadlineGrace lets the cluster end a Job that has started, and say why, before we do.
	deadlineGrace = 30 * time.Second
	// appearTimeout is how long a Job, or its first pod, may take to appear before that is reported.
	appearTimeout = 30 * time.Second
)

func condition(job *batchv1.Job, kinds ...batchv1.JobConditionType) *batchv1.JobCondition {
	for _, condition := range job.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && slices.Contains(kinds, condition.Type) {
			return &condition
		}
	}
	return nil
}

// failure is the condition by which the Job has failed, or will once its pods have stopped.
func failure(job *batchv1.Job) *batchv1.JobCondition {
	return condition(job, batchv1.JobFailed, batchv1.JobFailureTarget)
}

func succeeded(job *batchv1.Job) bool { return condition(job, batchv1.JobComplete) != nil }

func suspended(job *batchv1.Job) bool { return job.Spec.Suspend != nil && *job.Spec.Suspend }

func deadline(job *batchv1.Job) time.Duration {
	if job.Spec.ActiveDeadlineSeconds == nil {
		return defaultDeadline
	}
	return time.Duration(min(*job.Spec.ActiveDeadlineSeconds, math.MaxInt32)) * time.Second
}

// overdue also covers a Job that is suspended or ignored, whose own deadline never starts.
func overdue(job *batchv1.Job, now time.Time) bool {
	if start := job.Status.StartTime; start != nil && !suspended(job) {
		return now.Sub(start.Time) > deadline(job)+deadlineGrace
	}
	return now.Sub(job.CreationTimestamp.Time) > deadline(job)
}

// whyFailed explains a Job that has failed or is overdue. At its deadline a Job
// loses its pods, so the last blocker that was seen is given too.
func whyFailed(job *batchv1.Job, pods []corev1.Pod, lastBlocker string) string {
	outcome := fmt.Sprintf("did not finish within %s", deadline(job))
	if failedEarly(job) {
		outcome = fmt.Sprintf("failed (%s)", cmp.Or(failure(job).Reason, "no reason given"))
	}
	if cause := cmp.Or(lastExit(pods), lastBlocker); cause != "" {
		return outcome + ": " + cause
	}
	return outcome
}

// lastExit describes the container that failed last.
func lastExit(pods []corev1.Pod) (description string) {
	var latest time.Time
	for _, pod := range pods {
		for _, container := range containers(&pod) {
			exit := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
			if exit != nil && exit.ExitCode != 0 && !exit.FinishedAt.Time.Before(latest) {
				latest = exit.FinishedAt.Time
				description = fmt.Sprintf("container %s of pod %s exited with code %d", container.Name, pod.Name, exit.ExitCode)
			}
		}
	}
	return description
}

// whyBlocked says what keeps an unfinished Job from running, if anything does.
func whyBlocked(job *batchv1.Job, pods []corev1.Pod, now time.Time) string {
	if len(pods) == 0 && now.Sub(cmp.Or(job.Status.StartTime, &job.CreationTimestamp).Time) > appearTimeout {
		return "it has no pod; its events say why"
	}
	for _, pod := range pods {
		if cause := whyPodBlocked(&pod); cause != "" && pod.Status.Phase == corev1.PodPending {
			return cause
		}
	}
	return ""
}

func whyPodBlocked(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "its pod cannot be scheduled: " + cmp.Or(condition.Message, condition.Reason)
		}
	}
	for _, container := range containers(pod) {
		if container.State.Waiting == nil {
			continue
		}
		switch reason := container.State.Waiting.Reason; reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable", "SignatureValidationFailed":
			return fmt.Sprintf("the image of container %s of pod %s cannot be pulled", container.Name, pod.Name)
		case "CreateContainerConfigError", "CreateContainerError":
			return fmt.Sprintf("container %s of pod %s cannot be created (%s)", container.Name, pod.Name, reason)
		}
	}
	return ""
}
