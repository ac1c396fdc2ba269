package hooks

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"bootlace/controller/internal/distribute"
	"bootlace/controller/plan"
)

// task follows one run to its result. Only its namespace's worker touches it.
type task struct {
	client kubernetes.Interface
	copies Copies
	run    plan.HookRun
	name   string
	asked  time.Time

	state  plan.HookState
	detail string
	// job is as last seen, and nil until it has been.
	job          *batchv1.Job
	lastObstacle string
	retries      retries
}

func (t *task) done() bool { return t.state == plan.HookSucceeded || t.state == plan.HookFailed }

func (t *task) say(state plan.HookState, news string) {
	t.state, t.detail = state, fmt.Sprintf("Job %s/%s %s", t.run.Hook.Namespace, t.name, news)
}

// advance takes the next step, if one is due.
func (t *task) advance(ctx context.Context) {
	if t.done() || !t.retries.due() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	job, err := t.client.BatchV1().Jobs(t.run.Hook.Namespace).Get(ctx, t.name, metav1.GetOptions{})
	switch missing := apierrors.IsNotFound(err); {
	case missing && t.job == nil:
		t.create(ctx)
	case missing, err == nil && t.job != nil && job.UID != t.job.UID:
		t.say(plan.HookFailed, wasDeleted)
	case err != nil:
		// No deadline ends this wait: the Job may have succeeded while the API server was away.
		t.setBack(err, "cannot be read: "+t.explain(err))
	default:
		t.job = job
		t.follow(ctx)
	}
}

const wasDeleted = "was deleted before it ended, alone or with its namespace"

func (t *task) create(ctx context.Context) {
	hook := t.run.Hook
	if time.Since(t.asked) > defaultDeadline && t.lastObstacle != "" {
		t.say(plan.HookFailed, fmt.Sprintf("could not be created within %s: %s", defaultDeadline, t.lastObstacle))
		return
	}
	blocked := func(err error, cause string) {
		t.lastObstacle = cause
		t.setBack(err, "cannot be created: "+cause)
	}
	cronJob, err := t.client.BatchV1().CronJobs(hook.Namespace).Get(ctx, hook.CronJob, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		blocked(err, fmt.Sprintf("CronJob %s does not exist, or its namespace is being deleted", hook))
		return
	} else if err != nil {
		blocked(err, fmt.Sprintf("reading CronJob %s: %s", hook, t.explain(err)))
		return
	}
	needs, known := t.copies.Needs(cronJob.Spec.JobTemplate.Spec.Template.Spec)
	if !known {
		if time.Since(t.asked) > patience {
			blocked(nil, "the proxy settings, the trusted CA or imagePullSecrets have not been read yet")
		}
		return
	}
	job, err := t.client.BatchV1().Jobs(hook.Namespace).Create(ctx, newJob(t.run, &cronJob.Spec.JobTemplate, needs), metav1.CreateOptions{})
	if err != nil {
		blocked(err, t.explainRejection(err))
		return
	}
	t.job, t.lastObstacle, t.retries = job, "", retries{}
	t.say(plan.HookRunning, "is running")
}

func (t *task) follow(ctx context.Context) {
	switch job := t.job; {
	case succeeded(job):
		t.say(plan.HookSucceeded, "succeeded")
	case condition(job, batchv1.JobFailed) != nil, overdue(job, time.Now()):
		if pods, err := t.pods(ctx); err == nil && lostItsPods(job, pods) {
			t.say(plan.HookFailed, whyFailed(job, nil, "its pod was deleted, alone or with its namespace"))
		} else {
			t.say(plan.HookFailed, whyFailed(job, pods, t.lastObstacle)) // Pods only add detail.
		}
	case job.DeletionTimestamp != nil:
		t.say(plan.HookFailed, wasDeleted)
	case failure(job) != nil:
		t.retries = retries{} // Its pods are stopping, and the last obstacle stands.
	case suspended(job) && needsOf(job) != distribute.Needs{}:
		t.resume(ctx)
	default:
		if pods, err := t.pods(ctx); err == nil {
			t.runs(obstacle(job, pods, time.Now()))
		}
	}
}

// resume lets the Job start once its copies exist.
func (t *task) resume(ctx context.Context) {
	if state := t.copies.State(t.job.Namespace, t.job.UID); !state.Ready {
		t.runs(state.Problem)
		return
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"suspend":false}}`, t.job.UID)
	if _, err := t.client.BatchV1().Jobs(t.job.Namespace).Patch(ctx, t.name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		t.setBack(err, "cannot be started: "+t.explain(err))
		return
	}
	t.runs("")
}

// runs reports an unfinished Job, and what is in its way.
func (t *task) runs(obstacle string) {
	t.lastObstacle, t.retries = obstacle, retries{}
	if obstacle == "" {
		t.say(plan.HookRunning, "is running")
	} else {
		t.say(plan.HookStuck, "cannot run: "+obstacle)
	}
}

func (t *task) pods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := t.client.CoreV1().Pods(t.job.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(t.job.Spec.Selector)})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// setBack reports a step that did not work, and gives up if it is refused too often.
func (t *task) setBack(err error, news string) {
	if t.retries.again(err) {
		t.say(plan.HookStuck, news)
	} else {
		t.say(plan.HookFailed, news)
	}
}

// explain puts a failed call in words. Our Role goes with its namespace, so from
// here a namespace that is gone looks the same as one that is closed to us.
func (t *task) explain(err error) string {
	if apierrors.IsForbidden(err) {
		return fmt.Sprintf("namespace %s is being deleted, is gone, or has lost Bootlace's Role", t.run.Hook.Namespace)
	}
	return distribute.DescribeError(err)
}

// explainRejection leaves out the API server's own words, which may quote the template.
func (t *task) explainRejection(err error) string {
	hook := t.run.Hook
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause), apierrors.IsNotFound(err):
		return fmt.Sprintf("namespace %s is being deleted", hook.Namespace)
	case refused(err):
		return fmt.Sprintf("%s; to see why: kubectl -n %s create job test --from=cronjob/%s --dry-run=server",
			distribute.DescribeError(err), hook.Namespace, hook.CronJob)
	default:
		return distribute.DescribeError(err)
	}
}
