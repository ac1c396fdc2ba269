package simulation

import (
	"context"
	"slices"
	"strconv"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/rollout"
	"bootlace/controller/rollout/ledger"
)

// leader is a controller that believes that it holds the lease: the real rollout.Loop, and all that it calls.
type leader struct {
	*process
	*resolver
	w           *world
	watches     []*actor
	pods        *worker[plan.PodTask, *plan.PodReport]
	hooks       *worker[plan.HookRun, plan.HookReport]
	inspections *worker[plan.Inspection, plan.Findings]
	// known and next are the snapshot and the plan of the latest pass.
	known *plan.Snapshot
	next  plan.Plan
	// hadRival means that there has been another leader in this one's time.
	hadRival bool
}

func (w *world) startLeader() {
	name, l := w.unique("leader"), &leader{w: w}
	loop := &rollout.Loop{
		Executor: rollout.NewExecutor(l, ledger.NewWriter(l, "bootlace"), l, time.Now),
		Plan:     l.plan, Sources: l, Daemons: l, Metrics: func(plan.Plan, time.Time) {},
		Guard: func(context.Context, bool) time.Time { return time.Time{} },
	}
	l.process = w.startProcess(name, func() {
		rest, wakeAt := loop.Pass(context.Background())
		l.stalledUntil = clock() + rest
		l.wakeBy(instantOf(wakeAt))
	})
	l.watches = []*actor{
		feed(&loop.Caches.Pools, w.pools, name+"'s watch of pools", l.wake),
		feed(&loop.Caches.Nodes, w.nodes, name+"'s watch of Nodes", l.wake),
		feed(&loop.Caches.BootcNodes, w.bootcNodes, name+"'s watch of BootcNodes", l.wake),
	}
	l.resolver = newResolver(w, name+"'s resolver", l.wake)
	l.pods = newWorker(w, name+"'s pod tasks", func(task plan.PodTask) (string, any) { return task.Node, task.ID }, w.runPodTask, l.wake)
	l.hooks = newWorker(w, name+"'s hooks", func(run plan.HookRun) (string, any) { return run.Node, run }, w.runJob, l.wake)
	l.inspections = newWorker(w, name+"'s inspections", func(task plan.Inspection) (string, any) { return task.Pool, task.Digest }, w.inspect, l.wake)
	loop.Pods, loop.Hooks = l.pods, l.hooks
	for _, other := range w.leaders {
		other.hadRival, l.hadRival = true, true
	}
	w.leaders = append(w.leaders, l)
	w.logf("%s starts", name)
}

func feed[T object[T]](cache *rollout.Cache[T], from *table[T], name string, changed func()) *actor {
	cache.Replace(from.list(), strconv.Itoa(from.w.revision))
	return from.watch(name, "", func(e event[T]) {
		if e.deleted {
			cache.Delete(e.object)
		} else {
			cache.Update(e.object)
		}
		changed()
	})
}

func (l *leader) kill() {
	l.stop()
	l.w.removeActors(append(l.watches, l.actor, l.polls, l.pods.actor, l.hooks.actor, l.inspections.actor)...)
	l.w.leaders = slices.DeleteFunc(l.w.leaders, func(other *leader) bool { return other == l })
}

func (w *world) wakeLeaders() {
	for _, l := range w.leaders {
		l.wake()
	}
}

func (l *leader) plan(snapshot plan.Snapshot) plan.Plan {
	l.known, l.next = &snapshot, plan.Next(snapshot)
	l.w.checker.Planned(&l.next, snapshot.Now)
	return l.next
}

// Gather implements rollout.Sources.
func (l *leader) Gather(pools []*v1alpha1.BootcNodePool, resolveAfter map[string]time.Time) plan.Snapshot {
	l.setRequests(pools, resolveAfter)
	snapshot := l.w.settings
	snapshot.Nonce = l.w.unique("s")
	for _, pool := range pools {
		snapshot.Pools = append(snapshot.Pools, plan.Pool{Object: pool})
	}
	return snapshot
}

// Running implements rollout.Daemons.
func (l *leader) Running() map[string]bool {
	running := map[string]bool{}
	for _, m := range l.w.machines {
		running[m.name] = m.hasDaemonPod
	}
	return running
}

// RefreshMounts has nothing to do, since simulated volumes never lag.
func (*leader) RefreshMounts(context.Context, map[string]*v1alpha1.BootcNode) time.Time {
	return time.Time{}
}

// These implement rollout.Events, and send none.
func (*leader) Committed(*plan.Snapshot, *plan.Plan)                                   {}
func (*leader) NodesChanged(*plan.Snapshot, []plan.NodeChange, []plan.BootcNodeChange) {}
func (*leader) StatusChanged(_, _ *v1alpha1.BootcNodePool)                             {}
