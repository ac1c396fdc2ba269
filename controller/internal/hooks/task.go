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

// maxReruns ends a hook whose pod is always taken, as by a limit of its own on storage.
const maxReruns = 5

// task follows one run to its result. Only its namespace's worker touches it.
type task struct {
	client kubernetes.Interface
	copier *distribute.Copier
	now    func() time.Time
	run    plan.HookRun
	name   string
	asked  time.Time

	state  plan.HookState
	detail string
	// answered is whether a failure is the hook's own verdict.
	answered bool
	// job is as last seen, and nil until it has been.
	job         *batchv1.Job
	evidence    evidence
	lastBlocker string
	retries     retries
	// replaced is the last Job that lost its pod, and reruns counts them.
	replaced types.UID
	reruns   int
}

func (t *task) result() plan.HookReport {
	return plan.HookReport{Run: t.run, State: t.state, Detail: t.detail, NeverRan: t.state == plan.HookFailed && !t.answered}
}

func (t *task) done() bool { return t.state == plan.HookSucceeded || t.state == plan.HookFailed }

func (t *task) report(state plan.HookState, detail string) {
	t.state, t.detail = state, fmt.Sprintf("Job %s/%s %s", t.run.Hook.Namespace, t.name, detail)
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
		t.report(plan.HookFailed, wasDeleted)
	case err != nil:
		// No deadline ends this wait: the Job may have succeeded while the API server was away.
		t.retry(err, "cannot be read: "+t.explain(err))
	case t.reruns > 0 && job.UID == t.replaced:
		t.clearAway(ctx, job)
	default:
		t.job = job
		t.follow(ctx)
	}
}

const wasDeleted = "was deleted before it ended, alone or with its namespace"

func (t *task) create(ctx context.Context) {
	hook := t.run.Hook
	if time.Since(t.asked) > defaultDeadline && t.lastBlocker != "" {
		t.report(plan.HookFailed, fmt.Sprintf("could not be created within %s: %s", defaultDeadline, t.lastBlocker))
		return
	}
	blocked := func(err error, cause string) {
		t.lastBlocker = cause
		t.retry(err, "cannot be created: "+cause)
	}
	cronJob, err := t.client.BatchV1().CronJobs(hook.Namespace).Get(ctx, hook.CronJob, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		blocked(err, fmt.Sprintf("CronJob %s does not exist, or its namespace is being deleted", hook))
		return
	} else if err != nil {
		blocked(err, fmt.Sprintf("reading CronJob %s: %s", hook, t.explain(err)))
		return
	}
	needs, known := t.copier.Needs(cronJob.Spec.JobTemplate.Spec.Template.Spec)
	if !known {
		if time.Since(t.asked) > appearTimeout {
			blocked(nil, "the proxy settings, the trusted CA or imagePullSecrets have not been read yet")
		}
		return
	}
	job, err := t.client.BatchV1().Jobs(hook.Namespace).Create(ctx, newJob(t.run, &cronJob.Spec.JobTemplate, needs), metav1.CreateOptions{})
	if err != nil {
		blocked(err, t.explainRejection(err))
		return
	}
	t.job, t.lastBlocker, t.retries = job, "", retries{}
	t.report(plan.HookRunning, "is running")
}

func (t *task) follow(ctx context.Context) {
	job := t.job
	if succeeded(job) {
		t.report(plan.HookSucceeded, "succeeded")
		return
	}
	pods, err := t.pods(ctx)
	if err != nil {
		t.retry(err, "has pods that cannot be read: "+t.explain(err))
		return
	}
	t.evidence.note(job, pods)
	// A Job counts as Failed only once its pods have stopped, which one on a dead node never does.
	switch late := overdue(job, t.now()); {
	case (late || failure(job) != nil) && t.evidence.interrupted(job, pods):
		t.runAgain(ctx)
	case late, condition(job, batchv1.JobFailed) != nil:
		t.report(plan.HookFailed, whyFailed(job, pods, t.lastBlocker))
		t.answered = !t.evidence.neverRan(job)
	case job.DeletionTimestamp != nil:
		t.report(plan.HookFailed, wasDeleted)
	case failure(job) != nil:
		t.retries = retries{} // Its pods are stopping, and the last blocker stands.
	case suspended(job) && needsOf(job) != distribute.Needs{}:
		t.resume(ctx)
	default:
		t.reportUnfinished(whyBlocked(job, pods, t.now()))
	}
}

// runAgain deletes a Job that lost its pod. Its successor has the same name, and a deadline of its own.
func (t *task) runAgain(ctx context.Context) {
	if t.reruns == maxReruns {
		t.report(plan.HookFailed, fmt.Sprintf("lost its pod %d times, to an eviction, a deletion or its node", t.reruns+1))
		return
	}
	lost := t.job
	t.reruns++
	t.replaced, t.job, t.evidence, t.asked, t.lastBlocker = lost.UID, nil, evidence{}, time.Now(), ""
	t.clearAway(ctx, lost)
}

// clearAway frees the name of a Job that is replaced.
func (t *task) clearAway(ctx context.Context, lost *batchv1.Job) {
	switch err := deleteJob(ctx, t.client.BatchV1().Jobs(lost.Namespace), lost); {
	case err != nil && !apierrors.IsNotFound(err):
		t.retry(err, "lost its pod, and cannot be replaced: "+t.explain(err))
	case time.Since(t.asked) > defaultDeadline:
		t.report(plan.HookFailed, "lost its pod, and cannot be replaced: a finalizer holds it")
	default:
		t.report(plan.HookRunning, "lost its pod, and runs again")
	}
}

// resume lets the Job start once its copies exist.
func (t *task) resume(ctx context.Context) {
	if state := t.copier.State(t.job.Namespace, t.job.UID); !state.Ready {
		t.reportUnfinished(state.Problem)
		return
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"suspend":false}}`, t.job.UID)
	if _, err := t.client.BatchV1().Jobs(t.job.Namespace).Patch(ctx, t.name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		t.retry(err, "cannot be started: "+t.explain(err))
		return
	}
	t.reportUnfinished("")
}

// reportUnfinished says what blocks the Job, if anything does.
func (t *task) reportUnfinished(blocker string) {
	t.lastBlocker, t.retries = blocker, retries{}
	if blocker == "" {
		t.report(plan.HookRunning, "is running")
	} else {
		t.report(plan.HookStuck, "cannot run: "+blocker)
	}
}

func (t *task) pods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := t.client.CoreV1().Pods(t.job.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(t.job.Spec.Selector)})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// retry reports a step that failed, and gives up if it is refused too often.
func (t *task) retry(err error, detail string) {
	if t.retries.again(err) {
		t.report(plan.HookStuck, detail)
	} else {
		t.report(plan.HookFailed, detail)
	}
}

func (t *task) explain(err error) string { return explain(err, t.run.Hook.Namespace) }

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
