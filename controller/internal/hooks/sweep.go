package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"

	"bootlace/controller/api/v1alpha1"
)

// retireLeftovers retires each of our Jobs that has no task, whichever process made it.
func (w *worker) retireLeftovers(ctx context.Context) error {
	jobs := w.runner.client.BatchV1().Jobs(w.namespace)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	list, err := jobs.List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.HookLabel + ",!" + keptLabel})
	if err != nil {
		return fmt.Errorf("listing Jobs: %w", err)
	}
	var failures []error
	for _, job := range list.Items {
		if job.DeletionTimestamp != nil || slices.ContainsFunc(w.tasks, func(t *task) bool { return t.name == job.Name }) {
			continue
		}
		if err := retire(ctx, jobs, &job); err != nil && !apierrors.IsNotFound(err) {
			failures = append(failures, fmt.Errorf("retiring Job %s: %w", job.Name, err))
		}
	}
	return errors.Join(failures...)
}

// retire deletes a Job with its pods, or leaves a failed one for the cluster to
// collect, so that its logs can be read.
func retire(ctx context.Context, jobs batchclient.JobInterface, job *batchv1.Job) error {
	if failure(job) == nil {
		return deleteJob(ctx, jobs, job)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}},"spec":{"ttlSecondsAfterFinished":%d}}`, keptLabel, int(failedTTL.Seconds()))
	_, err := jobs.Patch(ctx, job.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func deleteJob(ctx context.Context, jobs batchclient.JobInterface, job *batchv1.Job) error {
	return jobs.Delete(ctx, job.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &job.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
}
