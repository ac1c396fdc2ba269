// Package rollout is the loop around the planner: it takes a snapshot of the
// cluster, asks for a plan, and carries it out. All its I/O goes through
// interfaces, and a pass starts no goroutine, so a simulation can run the same code.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"bootlace/controller/plan"
	"bootlace/controller/rollout/ledger"
)

const (
	// minRest lets a burst of events share one pass.
	minRest = 10 * time.Millisecond
	// pacePerNode keeps passes apart. Each looks at every node, and a larger cluster
	// has more events too, so without it the cost would grow with the square of its size.
	pacePerNode = 100 * time.Microsecond
	// idlePacePerNode is for when no node is out, and the events are mere heartbeats.
	idlePacePerNode = 5 * pacePerNode
	// Passes that fail for this long are reported. A busy cluster may outdate plans for longer.
	toleratedFailing  = 5 * time.Second
	toleratedOutdated = time.Minute
	// wholePass is the backoff's key for a failed pass. No node has that name.
	wholePass = ""
)

// Loop plans and acts for all pools. Only the leader runs it.
type Loop struct {
	*Executor
	Plan    func(plan.Snapshot) plan.Plan
	Sources Sources
	Daemons Daemons
	Pods    Worker[plan.PodTask, *plan.PodReport]
	Hooks   Worker[plan.HookRun, plan.HookReport]
	// Metrics gets each plan whose ledger was stored or that is Failing, and its time.
	Metrics func(plan.Plan, time.Time)
	// Guard is told, before any node or finalizer changes, whether an uninstall would strand something.
	// It returns when to call it again at the latest; zero if there is no need.
	Guard func(ctx context.Context, inUse bool) time.Time

	// failingSince is zero unless the last pass failed.
	failingSince time.Time
	// nodeNames are those of the last pass's Nodes, in order.
	nodeNames []string
}

// Run makes passes until ctx ends. However many changes come during one, one more follows.
func (l *Loop) Run(ctx context.Context, changed <-chan struct{}) {
	for ctx.Err() == nil {
		rest, wakeAt := l.Pass(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(rest):
		}
		var alarm <-chan time.Time
		if !wakeAt.IsZero() && len(changed) == 0 { // A waiting notice is taken, or it would bring a second pass.
			alarm = time.After(wakeAt.Sub(l.now()))
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-alarm:
		}
	}
}

// Pass makes one plan and carries it out. The next pass must wait for rest, and is then
// due when a cache or a worker has changed, or at wakeAt unless that is zero.
func (l *Loop) Pass(ctx context.Context) (rest time.Duration, wakeAt time.Time) {
	l.wakeAt = time.Time{}
	began, view := l.now(), l.view()
	idle, err := l.pass(ctx, view)
	pace := pacePerNode
	if idle {
		pace = idlePacePerNode
	}
	rest = max(minRest, time.Duration(len(view.nodes))*pace-l.now().Sub(began))

	switch log := logr.FromContextOrDiscard(ctx); {
	case err == nil:
		l.backoff.Forget(wholePass)
		l.failingSince = time.Time{}
		return rest, l.wakeAt
	case isOutdated(err):
		log.V(1).Info("Planning again", "cause", err.Error())
		rest = max(rest, 5*minRest)
	case ctx.Err() == nil:
		log.Error(err, "A pass failed")
		rest = max(rest, l.backoff.When(wholePass))
	}
	return rest, l.now()
}

func (l *Loop) pass(ctx context.Context, view *view) (idle bool, err error) {
	stored, err := l.ledger.Load(ctx)
	snapshot := l.snapshot(view, stored)
	if err != nil {
		return false, l.reportFailure(ctx, snapshot, err)
	}
	next := l.Plan(snapshot)
	err = l.Execute(ctx, &snapshot, &next, func() {
		l.Metrics(next, snapshot.Now)
		l.Pods.Set(next.PodTasks)
		l.Hooks.Set(next.Hooks)
		l.Sources.Inspect(next.Inspections)
		l.wakeBy(l.Guard(ctx, len(view.bootcNodes) > 0 || slices.ContainsFunc(next.Pools, func(pool plan.PoolReport) bool { return pool.NeedsFinalizer })))
	})
	if err != nil {
		return false, l.reportFailure(ctx, snapshot, err)
	}
	if !next.Ledger.Equal(stored) {
		l.wakeBy(snapshot.Now) // The ledger is not watched, and more may follow from its change.
	}
	l.wakeBy(next.WakeAt)
	l.wakeBy(l.Daemons.RefreshMounts(ctx, view.bootcNodes))
	return !next.Writes() && len(next.Ledger.Slots) == 0, nil
}

// reportFailure has every pool say why nothing can move, unless that may be over at once. It returns err.
func (l *Loop) reportFailure(ctx context.Context, snapshot plan.Snapshot, err error) error {
	l.failingSince = cmp.Or(l.failingSince, snapshot.Now)
	switch failing := snapshot.Now.Sub(l.failingSince); {
	case ctx.Err() != nil:
		return err
	case errors.As(err, &ledger.StorageError{}):
		snapshot.LedgerProblem = err.Error()
	case failing >= toleratedOutdated, failing >= toleratedFailing && !isOutdated(err):
		snapshot.PassProblem = "every pass of the controller fails: " + err.Error()
	default:
		return err
	}
	failing := l.Plan(snapshot)
	l.reportPools(ctx, failing.Pools)
	l.Metrics(failing, snapshot.Now)
	return err
}

func isOutdated(err error) bool {
	return errors.Is(err, errOutdated) || errors.Is(err, ledger.ErrOutdated)
}
