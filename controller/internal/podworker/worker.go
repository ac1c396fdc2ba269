// Package podworker runs the planner's pod tasks in the background, against the API server.
package podworker

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"

	"bootlace/controller/plan"
	"bootlace/controller/pods"
)

const (
	workers    = 16
	runTimeout = time.Minute
	// A task is repeated after a pause that doubles from firstPause to maxPause.
	firstPause = 100 * time.Millisecond
	maxPause   = 2 * time.Second
	// queuedPace spaces the runs for nodes that have no slot, of which there may be thousands.
	queuedPace = 200 * time.Millisecond
)

// Worker repeats each task until it is stopped, so that no step rests on an old report.
type Worker struct {
	runner  pods.Runner
	now     func() time.Time
	changed func()
	// queue holds the names of nodes.
	queue workqueue.TypedDelayingInterface[string]

	mu     sync.Mutex
	jobs   map[string]*job
	queued int
}

type job struct {
	task   plan.PodTask
	report *plan.PodReport
	pause  time.Duration
	// stop ends the run that is under way.
	stop context.CancelFunc
}

// New returns a Worker that calls changed whenever a report has. namespace is the controller's, and now the API server's time.
func New(api kubernetes.Interface, namespace string, now func() time.Time, changed func()) *Worker {
	runner := pods.Runner{Reader: client{api}, Evictor: client{api}, Namespace: namespace}
	return &Worker{runner: runner, now: now, changed: changed, queue: workqueue.NewTypedDelayingQueue[string]()}
}

// Set makes these the only tasks. A report stays for as long as its task's ID does.
func (w *Worker) Set(tasks []plan.PodTask) {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := make(map[string]*job, len(tasks))
	w.queued = 0
	for _, task := range tasks {
		current := w.jobs[task.Node]
		if current == nil || current.task.ID != task.ID {
			current = &job{pause: firstPause, stop: func() {}}
		}
		if task.Queued {
			w.queued++
		}
		// Getting a slot changes the pace, and not the question.
		if current.task.Queued = task.Queued; !reflect.DeepEqual(current.task, task) {
			w.queue.Add(task.Node)
		}
		current.task, next[task.Node] = task, current
	}
	for node, last := range w.jobs {
		if next[node] != last {
			last.stop()
		}
	}
	w.jobs = next
}

// Reports returns the latest report of each task, by node.
func (w *Worker) Reports() map[string]*plan.PodReport {
	w.mu.Lock()
	defer w.mu.Unlock()
	reports := make(map[string]*plan.PodReport, len(w.jobs))
	for node, job := range w.jobs {
		reports[node] = job.report
	}
	return reports
}

// Start works until ctx ends.
func (w *Worker) Start(ctx context.Context) error {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for node, stopped := w.queue.Get(); !stopped; node, stopped = w.queue.Get() {
				w.run(ctx, node)
				w.queue.Done(node)
			}
		})
	}
	<-ctx.Done()
	w.queue.ShutDown()
	running.Wait()
	return nil
}

func (w *Worker) run(ctx context.Context, node string) {
	ctx, stop := context.WithTimeout(ctx, runTimeout)
	defer stop()
	w.mu.Lock()
	job := w.jobs[node]
	if job == nil {
		w.mu.Unlock()
		return
	}
	job.stop = stop
	task := job.task
	w.mu.Unlock()

	report := w.runner.Run(ctx, task, w.now())

	w.mu.Lock()
	changed, pause := !reflect.DeepEqual(job.report, report), job.pause
	job.report, job.pause = report, min(2*pause, maxPause)
	switch {
	case task.Queued:
		pause = max(maxPause, time.Duration(w.queued)*queuedPace)
	case report.Problem == "" && (task.Drain == nil || task.Drain.Preview || report.Drain.Remaining == 0):
		pause = maxPause // Only pods that are ending are worth a closer watch.
	}
	w.mu.Unlock()
	if changed {
		w.changed()
	}
	w.queue.AddAfter(node, pause)
}
