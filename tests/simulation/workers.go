package simulation

import (
	"maps"
	"reflect"
	"slices"

	"bootlace/controller/plan"
)

// worker is a rollout.Worker. Each of its steps brings at most one new report.
type worker[Task, Report any] struct {
	*actor
	nodeOf  func(Task) string
	tasks   []Task
	reports map[string]Report
	// stale is whether any report may be due.
	stale bool
}

func newWorker[Task, Report any](w *world, name string, nodeOf func(Task) string, do func(Task) Report, changed func()) *worker[Task, Report] {
	k := &worker[Task, Report]{nodeOf: nodeOf, reports: map[string]Report{}}
	k.actor = w.addActor(name, func() instant { return when(k.stale) }, func() {
		for _, task := range k.tasks {
			if report := do(task); !reflect.DeepEqual(report, k.reports[nodeOf(task)]) {
				k.reports[nodeOf(task)] = report
				changed()
				return
			}
		}
		k.stale = false
	})
	return k
}

func (k *worker[Task, Report]) Set(tasks []Task) {
	k.stale, k.tasks = k.stale || !reflect.DeepEqual(tasks, k.tasks), tasks
	maps.DeleteFunc(k.reports, func(node string, _ Report) bool {
		return !slices.ContainsFunc(tasks, func(task Task) bool { return k.nodeOf(task) == node })
	})
}

func (k *worker[Task, Report]) Reports() map[string]Report {
	return maps.Clone(k.reports)
}

// podsChanged has every drain look again.
func (w *world) podsChanged() {
	for _, l := range w.leaders {
		l.drains.stale = true
	}
}

func (w *world) evict(task plan.PodTask) *plan.PodReport {
	m, report := w.machine(task.Node), &plan.PodReport{ID: task.ID}
	switch {
	case task.Drain == nil || task.Drain.Preview || !m.hasWorkload:
	case m.drainBlocked && !task.Drain.Force:
		report.Drain = plan.DrainReport{Remaining: 1, Blocked: true, Detail: "a disruption budget protects its pod"}
	default:
		w.logf("evicts the pods of %s", m.name)
		m.setWorkload(false)
	}
	return report
}

// runJob runs each hook once, since a Job outlives the leader that made it.
func (w *world) runJob(run plan.HookRun) plan.HookReport {
	if w.jobs[run] == "" {
		if w.jobs[run] = plan.HookSucceeded; w.faults.HooksFail {
			w.jobs[run] = plan.HookFailed
		}
		w.logf("the %s hook of %s: %s", run.Point, run.Node, w.jobs[run])
	}
	return plan.HookReport{Run: run, State: w.jobs[run], Detail: "its Job has ended"}
}
