package sandbox

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CompleteJob gives a Job the status of one whose pod has succeeded.
func (c *Cluster) CompleteJob(ctx context.Context, job *batchv1.Job) error {
	status := batchv1.JobStatus{Succeeded: 1, CompletionTime: new(metav1.Now())}
	return c.endJob(ctx, job, status, batchv1.JobReasonCompletionsReached, batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
}

// FailJob gives a Job the status of one whose pods have failed too often.
func (c *Cluster) FailJob(ctx context.Context, job *batchv1.Job) error {
	return c.endJob(ctx, job, batchv1.JobStatus{Failed: 1}, batchv1.JobReasonBackoffLimitExceeded, batchv1.JobFailureTarget, batchv1.JobFailed)
}

func (c *Cluster) endJob(ctx context.Context, job *batchv1.Job, status batchv1.JobStatus, reason string, conditions ...batchv1.JobConditionType) error {
	status.StartTime = &job.CreationTimestamp
	for _, kind := range conditions {
		status.Conditions = append(status.Conditions, batchv1.JobCondition{
			Type: kind, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.Now(),
		})
	}
	ended := job.DeepCopy()
	ended.Status = status
	return c.Client.Status().Patch(ctx, ended, client.MergeFrom(job))
}
