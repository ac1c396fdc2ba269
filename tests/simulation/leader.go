package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/rollout/ledger"
)

const (
	releaseTimeout = 5 * time.Minute
	hookNamespace  = "hooks"
	retryPause     = time.Second
)

var quiet = logr.NewContext(context.Background(), logr.Discard())

// leader is a controller that believes that it holds the lease. It makes the
// requests of package rollout's loop, in the same order.
type leader struct {
	*process
	w          *world
	pools      *cache[*v1alpha1.BootcNodePool]
	nodes      *cache[*corev1.Node]
	bootcNodes *cache[*v1alpha1.BootcNode]
	ledger     *ledger.Writer
	workers    *workers
	// planned is what the plan that is being carried out came from; nil before there is one.
	planned    *plan.Snapshot
	reportedAt map[string]instant
	// rivalled means that there has been another leader in this one's time.
	rivalled bool
}

func (w *world) startLeader() {
	name := w.unique("leader")
	l := &leader{w: w, reportedAt: map[string]instant{}}
	l.process = w.startProcess(name, func() {
		if err := l.pass(); err != nil {
			l.wakeBy(w.clock + retryPause)
		}
	})
	l.pools = newCache(w.pools, name+"'s watch of pools", "", l.wake)
	l.nodes = newCache(w.nodes, name+"'s watch of Nodes", "", l.wake)
	l.bootcNodes = newCache(w.bootcNodes, name+"'s watch of BootcNodes", "", l.wake)
	l.ledger = ledger.NewWriter(ledgerClient{l: l}, "bootlace")
	l.workers = newWorkers(l)
	for _, other := range w.leaders {
		other.rivalled, l.rivalled = true, true
	}
	w.leaders = append(w.leaders, l)
	w.logf("%s starts", name)
}

func (l *leader) die() {
	l.stop()
	l.w.removeActors(l.actor, l.pools.watch, l.nodes.watch, l.bootcNodes.watch, l.workers.actor)
	l.w.leaders = slices.DeleteFunc(l.w.leaders, func(other *leader) bool { return other == l })
}

func (w *world) wakeLeaders() {
	for _, l := range w.leaders {
		l.wake()
	}
}

func (l *leader) pass() error {
	l.planned = nil
	snapshot := l.view()
	stored, err := l.ledger.Load(quiet)
	if err != nil {
		return err
	}
	l.complete(&snapshot, stored)
	next := plan.Next(snapshot)
	l.planned = &snapshot
	l.w.oracle.checkExplained(&next, snapshot.Now)
	l.wakeBy(instantOf(next.WakeAt))

	if err := l.checkAssumptions(next.Assumptions); err != nil {
		return err
	}
	if err := l.storeNewTargets(next.Pools); err != nil {
		return err
	}
	if err := l.ledger.Commit(quiet, &next); err != nil {
		return err
	}
	l.workers.set(next.Drains, next.Hooks)
	l.applyChanges(&next)
	l.reportPools(next.Pools)
	return nil
}

// view is the part of a snapshot that comes from the caches, and is taken before the ledger is read.
func (l *leader) view() plan.Snapshot {
	snapshot := plan.Snapshot{Nodes: make([]plan.Node, 0, len(l.w.machines))}
	for _, name := range poolNames {
		if pool := l.pools.objects[name]; pool != nil {
			snapshot.Pools = append(snapshot.Pools, plan.Pool{Object: pool})
		}
	}
	for _, m := range l.w.machines {
		snapshot.Nodes = append(snapshot.Nodes, plan.Node{
			Name: m.name, Object: l.nodes.objects[m.name], Bootc: l.bootcNodes.objects[m.name], DaemonRunning: m.hasPod,
		})
	}
	return snapshot
}

func (l *leader) complete(snapshot *plan.Snapshot, stored plan.Ledger) {
	w := l.w
	snapshot.Now, snapshot.Nonce, snapshot.Ledger = w.now(), w.unique("s"), stored
	snapshot.MaxUnavailable, snapshot.LeaderNode, snapshot.ReleaseTimeout = w.clusterBudget, w.leaderNode, releaseTimeout
	snapshot.MaxRoutine = w.maxRoutine
	snapshot.HookNamespaces = []string{hookNamespace}
	snapshot.GlobalSecret = plan.GlobalSecret{Configured: true, Delivery: plan.Delivery{Hash: w.secretHash}}
	snapshot.Nodes = slices.DeleteFunc(snapshot.Nodes, func(node plan.Node) bool {
		return node.Object == nil && node.Bootc == nil && slotOf(stored, node.Name) == nil
	})
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		node.Drain, node.Hook = l.workers.reports(node.Name)
	}
	for i, pool := range snapshot.Pools {
		snapshot.Pools[i].Target = l.workers.target(pool.Object, awaitedSince(pool.Object.Name, snapshot.Pools))
	}
}

func slotOf(stored plan.Ledger, node string) *plan.Slot {
	for i := range stored.Slots {
		if stored.Slots[i].Node == node {
			return &stored.Slots[i]
		}
	}
	return nil
}
