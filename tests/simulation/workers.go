package simulation

import (
	"maps"
	"slices"

	"bootlace/controller/plan"
)

// worker is a rollout.Worker. Each of its steps brings at most one new report.
type worker[Task, Report comparable] struct {
	*actor
	nodeOf  func(Task) string
	tasks   []Task
	reports map[Task]Report
	// stale is whether any report may be due.
	stale bool
}

func newWorker[Task, Report comparable](w *world, name string, nodeOf func(Task) string, do func(Task) Report, changed func()) *worker[Task, Report] {
	k := &worker[Task, Report]{nodeOf: nodeOf, reports: map[Task]Report{}}
	k.actor = w.addActor(name, func() instant { return when(k.stale) }, func() {
		for _, task := range k.tasks {
			if report := do(task); report != k.reports[task] {
				k.reports[task] = report
				changed()
				return
			}
		}
		k.stale = false
	})
	return k
}

func (k *worker[Task, Report]) Set(tasks []Task) {
	k.stale, k.tasks = k.stale || !slices.Equal(tasks, k.tasks), tasks
	maps.DeleteFunc(k.reports, func(task Task, _ Report) bool { return !slices.Contains(tasks, task) })
}

func (k *worker[Task, Report]) Reports() map[string]Report {
	byNode := map[string]Report{}
	for task, report := range k.reports {
		byNode[k.nodeOf(task)] = report
	}
	return byNode
}

// podsChanged has every drain look again.
func (w *world) podsChanged() {
	for _, l := range w.leaders {
		l.drains.stale = true
	}
}

func (w *world) evict(drain plan.Drain) plan.DrainReport {
	m := w.machine(drain.Node)
	if m.hasWorkload && m.drainBlocked && !drain.Force {
		return plan.DrainReport{SlotID: drain.SlotID, Blocked: true, Detail: "a disruption budget protects its pod"}
	}
	if m.hasWorkload {
		w.logf("evicts the pods of %s", m.name)
		m.setWorkload(false)
	}
	return plan.DrainReport{SlotID: drain.SlotID, Done: true}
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
