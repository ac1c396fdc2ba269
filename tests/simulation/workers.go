package simulation

import (
	"context"
	"reflect"
	"slices"
	"time"

	"bootlace/controller/plan"
	"bootlace/controller/pods"
)

// worker is a rollout.Worker. Each of its steps brings at most one new report.
type worker[Task, Report any] struct {
	*actor
	// identify names a task's node. A report stays for as long as its task's id does.
	identify func(Task) (node string, id any)
	jobs     []*job[Task, Report]
}

type job[Task, Report any] struct {
	node   string
	id     any
	task   Task
	report Report
	// stale is whether another report may be due.
	stale bool
}

func newWorker[Task, Report any](w *world, name string, identify func(Task) (string, any), do func(Task) Report, changed func()) *worker[Task, Report] {
	k := &worker[Task, Report]{identify: identify}
	stale := func(j *job[Task, Report]) bool { return j.stale }
	k.actor = w.addActor(name, func() instant { return when(slices.ContainsFunc(k.jobs, stale)) }, func() {
		for _, i := range w.rand.Perm(len(k.jobs)) {
			if j := k.jobs[i]; j.stale {
				j.stale = false
				if report := do(j.task); !reflect.DeepEqual(report, j.report) {
					j.report = report
					changed()
					return
				}
			}
		}
	})
	return k
}

func (k *worker[Task, Report]) Set(tasks []Task) {
	earlier := k.jobs
	k.jobs = nil
	for _, task := range tasks {
		next := &job[Task, Report]{task: task, stale: true}
		next.node, next.id = k.identify(task)
		if i := slices.IndexFunc(earlier, func(j *job[Task, Report]) bool { return j.node == next.node && j.id == next.id }); i >= 0 {
			next.report, next.stale = earlier[i].report, earlier[i].stale || !reflect.DeepEqual(earlier[i].task, task)
		}
		k.jobs = append(k.jobs, next)
	}
}

func (k *worker[Task, Report]) Reports() map[string]Report {
	byNode := map[string]Report{}
	for _, j := range k.jobs {
		byNode[j.node] = j.report
	}
	return byNode
}

// podsChanged has every task look again. It replaces the periodic look, which would keep a run from coming to rest.
func (w *world) podsChanged() {
	for _, l := range w.leaders {
		for _, j := range l.pods.jobs {
			j.stale = true
		}
	}
}

func (w *world) runPodTask(task plan.PodTask) *plan.PodReport {
	return pods.Runner{Reader: podAPI{w}, Evictor: podAPI{w}}.Run(context.Background(), task, time.Now())
}

// runJob runs each hook once, since a Job outlives the leader that made it.
func (w *world) runJob(run plan.HookRun) plan.HookReport {
	if w.jobs[run] == "" {
		if w.jobs[run] = plan.HookSucceeded; w.faults.HooksFail {
			w.jobs[run] = plan.HookFailed
			w.machine(run.Node).noteMishap()
		}
		w.checker.HookRan(run, w.jobs[run] == plan.HookSucceeded, time.Now())
		w.tally.addIf(run.Point == plan.Finally, finallyHooks)
		w.logf("the %s hook of %s: %s", run.Point, run.Node, w.jobs[run])
	}
	return plan.HookReport{Run: run, State: w.jobs[run], Detail: "its Job has ended"}
}
