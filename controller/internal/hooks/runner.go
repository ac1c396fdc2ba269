// Package hooks runs the Jobs that the planner asks for, and reports how each is
// doing. A Job is named for its run, so the Jobs themselves are all the state.
package hooks

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"

	"bootlace/controller/internal/distribute"
	"bootlace/controller/plan"
	"bootlace/controller/process"
)

const stepTimeout = 30 * time.Second

// Runner runs hooks in the background.
type Runner struct {
	client  kubernetes.Interface
	log     logr.Logger
	copier  *distribute.Copier
	now     func() time.Time
	changed func()
	workers map[string]*worker

	mu sync.Mutex
	// reports has an entry for each run that is asked for, and is nil before the first Set.
	reports map[plan.HookRun]plan.HookReport
	// consumers has an entry for each namespace whose worker has made a pass.
	consumers map[string][]distribute.Consumer
}

// New returns a Runner that reads and writes only in those namespaces, and calls changed whenever a report has.
// now is the API server's time.
func New(client kubernetes.Interface, log logr.Logger, namespaces []string, copier *distribute.Copier, now func() time.Time, changed func()) *Runner {
	r := &Runner{
		client: client, log: log, copier: copier, now: now, changed: changed,
		workers: map[string]*worker{}, consumers: map[string][]distribute.Consumer{},
	}
	for _, namespace := range namespaces {
		r.workers[namespace] = &worker{runner: r, namespace: namespace, woken: process.NewWakeup(), sweep: &retries{}}
	}
	return r
}

// Set makes these the only runs, and so retires every other Job of ours. Call it
// only once the results of those others are stored.
func (r *Runner) Set(runs []plan.HookRun) {
	r.mu.Lock()
	next := make(map[plan.HookRun]plan.HookReport, len(runs))
	refused := false
	for _, run := range runs {
		report, known := r.reports[run]
		if !known {
			report = r.firstReport(run)
			refused = refused || report.State == plan.HookFailed
		}
		next[run] = report
	}
	if r.reports == nil || !maps.Equal(r.reports, next) {
		for _, worker := range r.workers {
			worker.woken.Notify()
		}
	}
	r.reports = next
	r.mu.Unlock()
	if refused {
		r.changed()
	}
}

func (r *Runner) firstReport(run plan.HookRun) plan.HookReport {
	if r.workers[run.Hook.Namespace] == nil {
		return plan.HookReport{Run: run, State: plan.HookFailed, NeverRan: true, Detail: "the chart's hookNamespaces does not allow namespace " + run.Hook.Namespace}
	}
	return plan.HookReport{Run: run, State: plan.HookRunning}
}

// Reports returns the latest report of each run, by node.
func (r *Runner) Reports() map[string]plan.HookReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	reports := make(map[string]plan.HookReport, len(r.reports))
	for run, report := range r.reports {
		reports[run.Node] = report
	}
	return reports
}

// Start works until ctx ends. Each namespace has its own worker, so none holds up another.
func (r *Runner) Start(ctx context.Context) error {
	var running sync.WaitGroup
	for _, worker := range r.workers {
		running.Go(func() { worker.run(ctx) })
	}
	<-ctx.Done()
	running.Wait()
	return nil
}

// runsIn returns the runs that are asked for in a namespace.
func (r *Runner) runsIn(namespace string) []plan.HookRun {
	r.mu.Lock()
	defer r.mu.Unlock()
	runs := slices.SortedFunc(maps.Keys(r.reports), func(a, b plan.HookRun) int { return cmp.Compare(a.Node, b.Node) })
	return slices.DeleteFunc(runs, func(run plan.HookRun) bool { return run.Hook.Namespace != namespace })
}

// report stores the report of a run, if it is still asked for.
func (r *Runner) report(report plan.HookReport) {
	r.mu.Lock()
	last, asked := r.reports[report.Run]
	changed := asked && last != report
	if changed {
		r.reports[report.Run] = report
	}
	r.mu.Unlock()
	if changed {
		r.log.Info("Hook changed", "node", report.Run.Node, "hook", report.Run.Point, "state", report.State, "detail", report.Detail)
		r.changed()
	}
}

// setConsumers passes on a namespace's consumers. After a restart it waits to hear
// from every namespace, or a Job that is under way would lose its copies.
func (r *Runner) setConsumers(namespace string, consumers []distribute.Consumer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, known := r.consumers[namespace]
	r.consumers[namespace] = consumers
	if len(r.consumers) == len(r.workers) && (!known || !reflect.DeepEqual(last, consumers)) {
		r.copier.SetConsumers(maps.Clone(r.consumers))
	}
}
