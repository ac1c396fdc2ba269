package simulation

import (
	"slices"

	"bootlace/controller/plan"
)

// workers are what runs beside a leader's loop, and dies with it: the resolver, the
// drainer and the runner of hooks.
type workers struct {
	*actor
	l           *leader
	resolutions map[string]*resolution

	drains  []plan.Drain
	drained map[plan.Drain]plan.DrainReport
	hooks   []plan.HookRun
	// ended has the Jobs whose end this leader has seen.
	ended map[plan.HookRun]plan.HookState
	// stale is whether any answer may be due.
	stale bool
}

func newWorkers(l *leader) *workers {
	k := &workers{
		l: l, resolutions: map[string]*resolution{},
		drained: map[plan.Drain]plan.DrainReport{}, ended: map[plan.HookRun]plan.HookState{},
	}
	k.actor = l.w.addActor(l.name+"'s workers", k.due, k.work)
	return k
}

// podsChanged has every drain look again.
func (w *world) podsChanged() {
	for _, l := range w.leaders {
		l.workers.stale = true
	}
}

func (k *workers) set(drains []plan.Drain, hooks []plan.HookRun) {
	k.stale = k.stale || !slices.Equal(drains, k.drains) || !slices.Equal(hooks, k.hooks)
	for _, drain := range k.drains {
		if !slices.Contains(drains, drain) {
			delete(k.drained, drain)
		}
	}
	k.drains, k.hooks = drains, hooks
}

func (k *workers) reports(node string) (drain plan.DrainReport, hook plan.HookReport) {
	for _, asked := range k.drains {
		if asked.Node == node {
			drain = k.drained[asked]
		}
	}
	for _, run := range k.hooks {
		if state, ended := k.ended[run]; ended && run.Node == node {
			hook = plan.HookReport{Run: run, State: state, Detail: "its Job has ended"}
		}
	}
	return drain, hook
}

// work gives one answer.
func (k *workers) work() {
	if k.stale = k.resolve() || slices.ContainsFunc(k.drains, k.evict) || slices.ContainsFunc(k.hooks, k.endJob); k.stale {
		k.l.wake()
	}
}

func (k *workers) due() instant {
	due := when(k.stale)
	for _, r := range k.resolutions {
		due = min(due, r.dueAt)
	}
	return due
}

func (k *workers) resolve() bool {
	for _, pool := range poolNames {
		if r := k.resolutions[pool]; r != nil && r.dueAt <= k.l.w.clock {
			r.attempt(k.l.w)
			return true
		}
	}
	return false
}

func (k *workers) evict(drain plan.Drain) (news bool) {
	w := k.l.w
	m, report := w.machine(drain.Node), plan.DrainReport{SlotID: drain.SlotID, Done: true}
	if m.hasWorkload && m.drainBlocked && !drain.Force {
		report = plan.DrainReport{SlotID: drain.SlotID, Blocked: true, Detail: "a disruption budget protects its pod"}
	} else if m.hasWorkload {
		w.logf("evicts the pods of %s", m.name)
		m.hasWorkload = false
	}
	news, k.drained[drain] = k.drained[drain] != report, report
	return news
}

func (k *workers) endJob(run plan.HookRun) (news bool) {
	w := k.l.w
	if w.jobs[run] == "" {
		if w.jobs[run] = plan.HookSucceeded; w.hooksFail {
			w.jobs[run] = plan.HookFailed
		}
		w.logf("the %s hook of %s: %s", run.Point, run.Node, w.jobs[run])
	}
	news, k.ended[run] = k.ended[run] == "", w.jobs[run]
	return news
}
