package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"bootlace/controller/plan"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// errOutdated means that the plan came from a snapshot that no longer holds.
var errOutdated = errors.New("the snapshot is outdated")

// Executor carries out plans, one at a time.
type Executor struct {
	// Caches are given every object that the Store returns.
	Caches Caches

	store  Store
	ledger Ledger
	events Events
	now    func() time.Time
	// backoff counts failures in a row, by node.
	backoff workqueue.TypedRateLimiter[string]
	// refusals has, by node, the last write that the API server refused.
	refusals map[string]refusal
	// poolRefusals has the same by pool, until a write to it succeeds.
	poolRefusals map[string]refusal
	poolBackoff  workqueue.TypedRateLimiter[string]
	// reportedAt is when each pool's status was last written.
	reportedAt map[string]time.Time
	// wakeAt is when the next pass is due even if nothing changes; zero for never.
	wakeAt time.Time
}

// refusal is a write that failed for a reason that planning again will not fix.
type refusal struct {
	message string
	retryAt time.Time
}

// NewExecutor returns an Executor with empty caches. now is its only clock.
func NewExecutor(store Store, ledger Ledger, events Events, now func() time.Time) *Executor {
	return &Executor{
		store: store, ledger: ledger, events: events, now: now, poolRefusals: map[string]refusal{},
		backoff:     workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstBackoff, maxBackoff),
		poolBackoff: workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstBackoff, maxBackoff),
	}
}

// Execute keeps the order that plan.Plan asks for. It calls committed once the ledger
// is stored, from when the plan's pod tasks and hooks may run. With an error, no node was changed.
func (e *Executor) Execute(ctx context.Context, snapshot *plan.Snapshot, next *plan.Plan, committed func()) error {
	errs := make([]error, len(next.Assumptions))
	e.store.Batch(len(errs), func(i int) { errs[i] = e.checkAssumption(ctx, next.Assumptions[i]) })
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := e.storeNewTargets(ctx, next.Pools); err != nil {
		return err
	}
	if err := e.ledger.Commit(ctx, next); err != nil {
		return err
	}
	committed()
	e.events.Committed(snapshot, next)
	e.changeNodes(ctx, snapshot, next)
	e.reportPools(ctx, next.Pools)
	return nil
}

func (e *Executor) wakeBy(deadline time.Time) {
	if !deadline.IsZero() && (e.wakeAt.IsZero() || deadline.Before(e.wakeAt)) {
		e.wakeAt = deadline
	}
}

func outdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

func (e *Executor) checkAssumption(ctx context.Context, assumed plan.Assumption) error {
	node, err := e.store.GetNode(ctx, assumed.Node)
	switch {
	case err != nil:
		return fmt.Errorf("reading Node %s: %w", assumed.Node, err)
	case node == nil && assumed.ResourceVersion == "", node != nil && node.ResourceVersion == assumed.ResourceVersion:
		return nil
	case node != nil:
		e.Caches.Nodes.observe(node)
	}
	return fmt.Errorf("%w: Node %s has changed", errOutdated, assumed.Node)
}

// write is one request about one node.
type write struct {
	node string
	step plan.Step
	send func() error
	// succeeded is not called concurrently, as send may be.
	succeeded func()
}

func (e *Executor) changeNodes(ctx context.Context, snapshot *plan.Snapshot, next *plan.Plan) {
	var writes []write
	var done plan.Plan
	for _, change := range next.Nodes {
		writes = append(writes, write{
			node: change.Before.Name, step: change.Step,
			send:      func() error { return e.patchNode(ctx, change) },
			succeeded: func() { done.Nodes = append(done.Nodes, change) },
		})
	}
	for _, change := range next.BootcNodes {
		writes = append(writes, write{
			node: change.Node, step: change.Step,
			send:      func() error { return e.writeBootcNode(ctx, change) },
			succeeded: func() { done.BootcNodes = append(done.BootcNodes, change) },
		})
	}
	e.sendAll(ctx, writes)
	e.events.NodesChanged(snapshot, done.Nodes, done.BootcNodes)
}

func (e *Executor) patchNode(ctx context.Context, change plan.NodeChange) error {
	stored, err := e.store.PatchNode(ctx, change)
	if err == nil {
		e.Caches.Nodes.observe(stored)
	}
	return err
}

func (e *Executor) writeBootcNode(ctx context.Context, change plan.BootcNodeChange) error {
	stored, err := e.store.WriteBootcNode(ctx, change)
	switch {
	case err != nil:
	case change.After == nil:
		e.Caches.BootcNodes.observeDeletion(change.Before)
	default:
		e.Caches.BootcNodes.observe(stored)
	}
	return err
}

// sendAll backs off from each node whose writes are refused, so that it holds up no other.
func (e *Executor) sendAll(ctx context.Context, writes []write) {
	refusals := map[string]refusal{}
	var due []write
	for _, w := range writes {
		if earlier := e.refusals[w.node]; e.now().Before(earlier.retryAt) {
			refusals[w.node] = earlier
		} else {
			due = append(due, w)
		}
	}
	errs := make([]error, len(due))
	e.store.Batch(len(due), func(i int) { errs[i] = due[i].send() })

	log, now := logr.FromContextOrDiscard(ctx), e.now()
	for i, w := range due {
		switch err := errs[i]; {
		case err == nil:
			log.Info("Advanced a node", "node", w.node, "step", w.step)
			w.succeeded()
			e.wakeBy(now)
		case outdated(err) || ctx.Err() != nil:
			// The change that was missed brings the next pass; this is for a watch that lags.
			e.wakeBy(now.Add(time.Second))
		default:
			log.Error(err, "Could not advance a node", "node", w.node, "step", w.step)
			retryAt := refusals[w.node].retryAt
			if retryAt.IsZero() { // A node's two writes count as one attempt.
				retryAt = now.Add(e.backoff.When(w.node))
			}
			refusals[w.node] = refusal{fmt.Sprintf("the step %s failed: %v", w.step, err), retryAt}
			e.wakeBy(now) // The next pass puts the refusal in the pool's status.
		}
	}
	for _, refusal := range refusals {
		e.wakeBy(refusal.retryAt)
	}
	for node := range e.refusals {
		if _, still := refusals[node]; !still {
			e.backoff.Forget(node)
			e.wakeBy(now)
		}
	}
	e.refusals = refusals
}
