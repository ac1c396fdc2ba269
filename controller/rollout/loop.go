// Package rollout is the loop around the planner: it takes a snapshot of the
// cluster, asks for a plan, and carries it out. All its I/O goes through
// interfaces, and a pass starts no goroutine, so a simulation can run the same code.
package rollout

import (
	"context"
	"errors"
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
	// Metrics gets each plan whose ledger was stored, and its time.
	Metrics func(plan.Plan, time.Time)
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
		return rest, l.wakeAt
	case errors.Is(err, errOutdated), errors.Is(err, ledger.ErrOutdated):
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
		return false, l.reportLedgerProblem(ctx, snapshot, err)
	}
	next := l.Plan(snapshot)
	err = l.Execute(ctx, &snapshot, &next, func() {
		l.Metrics(next, snapshot.Now)
		l.Pods.Set(next.PodTasks)
		l.Hooks.Set(next.Hooks)
	})
	if err != nil {
		return false, l.reportLedgerProblem(ctx, snapshot, err)
	}
	if !next.Ledger.Equal(stored) {
		l.wakeBy(snapshot.Now) // The ledger is not watched, and more may follow from its change.
	}
	l.wakeBy(next.WakeAt)
	l.wakeBy(l.Daemons.RefreshMounts(ctx, view.bootcNodes))
	return !next.Writes() && len(next.Ledger.Slots) == 0, nil
}

// reportLedgerProblem has every pool say why nothing can move, if err is the ledger's. It returns err.
func (l *Loop) reportLedgerProblem(ctx context.Context, snapshot plan.Snapshot, err error) error {
	if errors.As(err, &ledger.StorageError{}) && ctx.Err() == nil {
		snapshot.LedgerProblem = err.Error()
		l.reportPools(ctx, l.Plan(snapshot).Pools)
	}
	return err
}
