package hooks

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/internal/distribute"
	"bootlace/controller/plan"
	"bootlace/controller/process"
)

// Unfinished Jobs are polled, soon after a change and then slowly. Without any,
// a worker sleeps, and has no watch for a deleted namespace to break.
const (
	firstPause = 100 * time.Millisecond
	maxPause   = 2 * time.Second
)

// worker does all that happens in one namespace, in turn, so that making a Job
// never races with retiring it.
type worker struct {
	runner    *Runner
	namespace string
	woken     process.Wakeup

	tasks []*task
	// sweep is nil when no Job can be left over.
	sweep *retries
}

func newWorker(runner *Runner, namespace string) *worker {
	return &worker{runner: runner, namespace: namespace, woken: process.NewWakeup(), sweep: &retries{}}
}

// run does nothing until it is first woken: only then is it known which Jobs are wanted.
func (w *worker) run(ctx context.Context) {
	var again <-chan time.Time
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		select {
		case <-ctx.Done():
			return
		case <-w.woken:
			pause = firstPause
		case <-again:
		}
		w.pass(ctx)
		again = nil
		if w.sweep != nil || slices.ContainsFunc(w.tasks, func(t *task) bool { return !t.done() }) {
			again = time.After(pause)
		}
	}
}

func (w *worker) pass(ctx context.Context) {
	w.takeRuns()
	var consumers []distribute.Consumer
	for _, task := range w.tasks {
		if task.advance(ctx); ctx.Err() != nil {
			return
		}
		w.runner.report(plan.HookReport{Run: task.run, State: task.state, Detail: task.detail})
		if task.job != nil && !task.done() && needsOf(task.job) != (distribute.Needs{}) {
			consumers = append(consumers, consumer(task.job))
		}
	}
	w.runner.setConsumers(w.namespace, consumers)
	if w.sweep != nil && w.sweep.due() {
		w.retireLeftovers(ctx)
	}
}

// takeRuns brings the tasks in line with what is asked for.
func (w *worker) takeRuns() {
	left := make(map[plan.HookRun]*task, len(w.tasks))
	for _, task := range w.tasks {
		left[task.run] = task
	}
	w.tasks = nil
	for _, run := range w.runner.runsIn(w.namespace) {
		next := left[run]
		if next == nil {
			next = &task{client: w.runner.client, copies: w.runner.copies, run: run, name: jobName(run), asked: time.Now(), state: plan.HookRunning}
		}
		delete(left, run)
		w.tasks = append(w.tasks, next)
	}
	if len(left) > 0 {
		w.sweep = &retries{}
	}
}

func (w *worker) retireLeftovers(ctx context.Context) {
	err := sweep(ctx, w.runner.client.BatchV1().Jobs(w.namespace), func(name string) bool {
		return slices.ContainsFunc(w.tasks, func(t *task) bool { return t.name == name })
	})
	switch {
	case err == nil:
		w.sweep = nil
	case !w.sweep.again(err):
		w.sweep = nil
		w.runner.log.Error(err, "Cannot clear away old hook Jobs", "namespace", w.namespace)
	}
}

// consumer does not block its owner's deletion, nor so its namespace's.
func consumer(job *batchv1.Job) distribute.Consumer {
	return distribute.Consumer{
		Owner: metav1.OwnerReference{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job", Name: job.Name, UID: job.UID},
		Needs: needsOf(job),
	}
}
