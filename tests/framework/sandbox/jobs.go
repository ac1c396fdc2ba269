package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// syncJobs simulates the Job controller, for Jobs of one pod at a time. A pod that
// fails or is deleted is replaced at once, until the backoffLimit.
func (c *Cluster) syncJobs(ctx context.Context) error {
	var errs []error
	for _, cached := range c.view.jobs() {
		// Only a Job that has ended has conditions here.
		if *cached.Spec.Suspend || len(cached.Status.Conditions) > 0 {
			continue
		}
		job := cached.DeepCopy()
		errs = append(errs, c.advanceJob(ctx, job))
		if !equality.Semantic.DeepEqual(job.Status, cached.Status) {
			errs = append(errs, client.IgnoreNotFound(c.Client.Status().Update(ctx, job)))
		}
	}
	return errors.Join(errs...)
}

// advanceJob takes one step, and notes it in the Job's status.
func (c *Cluster) advanceJob(ctx context.Context, job *batchv1.Job) error {
	status := &job.Status
	status.StartTime = cmp.Or(status.StartTime, new(metav1.Now()))
	// Each attempt has its own name, so a pass on a stale Job starts no second pod.
	next := jobPods(job).newPod()
	next.Name = fmt.Sprintf("%s-%.5s%d", job.Name, job.UID, status.Failed)
	pod, deadline := c.view.pod(next), job.Spec.ActiveDeadlineSeconds
	switch {
	case pod != nil && pod.Status.Phase == corev1.PodSucceeded:
		status.Succeeded, status.CompletionTime = 1, new(metav1.Now())
		endJob(status, batchv1.JobReasonCompletionsReached, batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
	case deadline != nil && time.Since(status.StartTime.Time).Seconds() >= float64(*deadline):
		status.Failed += status.Active
		endJob(status, batchv1.JobReasonDeadlineExceeded, batchv1.JobFailureTarget, batchv1.JobFailed)
		return c.deletePod(ctx, next)
	case status.Active == 0 && pod == nil:
		if err := c.createPod(ctx, next); err != nil {
			return err
		}
		status.Active = 1
	case pod == nil, pod.DeletionTimestamp != nil, pod.Status.Phase == corev1.PodFailed:
		if status.Active, status.Failed = 0, status.Failed+1; status.Failed > *job.Spec.BackoffLimit {
			endJob(status, batchv1.JobReasonBackoffLimitExceeded, batchv1.JobFailureTarget, batchv1.JobFailed)
		}
	default:
		status.Active = 1
	}
	return nil
}

func jobPods(job *batchv1.Job) wantedPods {
	return wantedPods{owner: job, kind: batchv1.SchemeGroupVersion.WithKind("Job"), template: &job.Spec.Template}
}

func endJob(status *batchv1.JobStatus, reason string, conditions ...batchv1.JobConditionType) {
	status.Active = 0
	for _, kind := range conditions {
		status.Conditions = append(status.Conditions, batchv1.JobCondition{
			Type: kind, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.Now(),
		})
	}
}
