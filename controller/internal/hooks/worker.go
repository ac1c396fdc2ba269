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
	w.syncTasks()
	var consumers []distribute.Consumer
	for _, task := range w.tasks {
		if task.advance(ctx); ctx.Err() != nil {
			return
		}
		w.runner.report(task.result())
		if task.job != nil && !task.done() && needsOf(task.job) != (distribute.Needs{}) {
			consumers = append(consumers, consumer(task.job))
		}
	}
	w.runner.setConsumers(w.namespace, consumers)
	if w.sweep == nil || !w.sweep.due() {
		return
	}
	if err := w.retireLeftovers(ctx); err == nil {
		w.sweep = nil
	} else if !w.sweep.again(err) {
		w.sweep = nil
		w.runner.log.Error(err, "Cannot clear away old hook Jobs", "namespace", w.namespace)
	}
}

// syncTasks brings the tasks in line with the runs that are asked for.
func (w *worker) syncTasks() {
	runs, before := w.runner.runsIn(w.namespace), len(w.tasks)
	w.tasks = slices.DeleteFunc(w.tasks, func(t *task) bool { return !slices.Contains(runs, t.run) })
	if len(w.tasks) < before {
		w.sweep = &retries{}
	}
	for _, run := range runs {
		if !slices.ContainsFunc(w.tasks, func(t *task) bool { return t.run == run }) {
			w.tasks = append(w.tasks, &task{
				client: w.runner.client, copier: w.runner.copier, now: w.runner.now,
				run: run, name: jobName(run), asked: time.Now(), state: plan.HookRunning,
			})
		}
	}
}

// consumer does not block its owner's deletion, nor so its namespace's.
func consumer(job *batchv1.Job) distribute.Consumer {
	return distribute.Consumer{
		Owner: metav1.OwnerReference{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job", Name: job.Name, UID: job.UID},
		Needs: needsOf(job), Images: distribute.ImagesOf(&job.Spec.Template.Spec),
	}
}
