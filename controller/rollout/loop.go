// Package rollout is the loop around the planner: it takes a snapshot of the
// cluster, asks for a plan, and carries it out. Events only mark the loop dirty,
// so however many arrive during a pass, one more pass follows.
package rollout

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/internal/distribute"
	"bootlace/controller/internal/drain"
	"bootlace/controller/internal/hooks"
	"bootlace/controller/internal/metrics"
	"bootlace/controller/internal/registry"
	"bootlace/controller/internal/remount"
	"bootlace/controller/internal/tell"
	"bootlace/controller/plan"
	"bootlace/controller/process"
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
)

// Loop plans and acts for all pools. Only the leader runs it.
type Loop struct {
	Client         client.Client
	Events         *tell.Teller
	Metrics        *metrics.Recorder
	Trigger        process.Wakeup
	Cluster        *Cluster
	Ledger         *ledger.Store
	Drainer        *drain.Drainer
	Distributor    *distribute.Distributor
	Resolver       *registry.Resolver
	Hooks          *hooks.Runner
	HookNamespaces []string
	// MaxUnavailable is the budget that all pools share; nil for none.
	MaxUnavailable *intstr.IntOrString
	// NodeName is where this process runs.
	NodeName       string
	ReleaseTimeout time.Duration

	remounts remount.Schedule
	// refusals has, by node, the last write that the API server refused.
	refusals map[string]refusal
	// unblocked has the nodes that this process cordoned, and has not seen blocked since.
	unblocked map[string]bool
	// reportedAt is when each pool's status was last written.
	reportedAt map[string]time.Time
	// wakeAt is when the next pass is due even if nothing changes; zero for never.
	wakeAt time.Time
	// pace is how long after the start of this pass the next may begin, for each node.
	pace time.Duration
}

// Start runs passes until ctx ends.
func (l *Loop) Start(ctx context.Context) error {
	if !l.Cluster.waitForSync(ctx) {
		return nil
	}
	l.unblocked = map[string]bool{}
	failures := 0
	for ctx.Err() == nil {
		l.wakeAt, l.pace = time.Time{}, pacePerNode
		view, began := l.Cluster.view(), time.Now()
		err := l.pass(ctx, view)
		rest := max(minRest, time.Duration(len(view.nodes))*l.pace-time.Since(began))
		switch {
		case err == nil:
			failures = 0
		case errors.Is(err, errOutdated), errors.Is(err, ledger.ErrOutdated):
			log.FromContext(ctx).V(1).Info("Planning again", "cause", err.Error())
			rest = max(rest, 5*minRest)
			l.Trigger.Notify()
		case ctx.Err() == nil:
			log.FromContext(ctx).Error(err, "A pass failed")
			rest = max(rest, backoff(failures))
			failures++
			l.Trigger.Notify()
		}
		l.sleep(ctx, rest)
	}
	return nil
}

func (l *Loop) sleep(ctx context.Context, rest time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(rest):
	}
	var alarm <-chan time.Time
	if !l.wakeAt.IsZero() {
		alarm = time.After(time.Until(l.wakeAt))
	}
	select {
	case <-ctx.Done():
	case <-l.Trigger:
	case <-alarm:
	}
}

func (l *Loop) wakeBy(deadline time.Time) {
	if !deadline.IsZero() && (l.wakeAt.IsZero() || deadline.Before(l.wakeAt)) {
		l.wakeAt = deadline
	}
}

// pass keeps the order that plan.Plan asks for.
func (l *Loop) pass(ctx context.Context, view *view) error {
	stored, err := l.loadLedger(ctx)
	snapshot := l.snapshot(view, stored)
	if err != nil {
		return l.reportLedgerProblem(ctx, snapshot, err)
	}

	next := plan.Next(snapshot)
	l.wakeBy(next.WakeAt)
	if err := l.checkAssumptions(ctx, next.Assumptions); err != nil {
		return err
	}
	if err := l.storeNewTargets(ctx, next.Pools); err != nil {
		return err
	}
	if err := l.commitLedger(ctx, &next); err != nil {
		return l.reportLedgerProblem(ctx, snapshot, err)
	}
	if !next.Ledger.Equal(stored) {
		l.Trigger.Notify() // The ledger is not watched, and more may follow from its change.
	}

	l.Metrics.Observe(next, snapshot.Now)
	l.tellOfLedger(view, stored, &next)
	l.tellOfBlockedDrains(view, next.Pools)
	l.Drainer.Set(next.Drains)
	l.Hooks.Set(next.Hooks)
	l.applyChanges(ctx, view, &next)
	l.nudgeMounts(ctx, view)
	l.reportPools(ctx, next.Pools)
	if !next.Writes() && len(next.Ledger.Slots) == 0 {
		l.pace = idlePacePerNode
	}
	return nil
}

func (l *Loop) loadLedger(ctx context.Context) (plan.Ledger, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // A rebuild lists every Node.
	defer cancel()
	return l.Ledger.Load(ctx)
}

func (l *Loop) commitLedger(ctx context.Context, next *plan.Plan) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return l.Ledger.Commit(ctx, next)
}

// reportLedgerProblem tells every pool why nothing can move, and returns err.
func (l *Loop) reportLedgerProblem(ctx context.Context, snapshot plan.Snapshot, err error) error {
	if !errors.Is(err, ledger.ErrOutdated) && ctx.Err() == nil {
		snapshot.LedgerProblem = err.Error()
		l.reportPools(ctx, plan.Next(snapshot).Pools)
	}
	return err
}
