package rollout

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const (
	requestTimeout     = 15 * time.Second
	concurrentRequests = 32
	firstBackoff       = 250 * time.Millisecond
	maxBackoff         = 30 * time.Second
)

// errOutdated means that the plan came from a snapshot that no longer holds.
var errOutdated = errors.New("the snapshot is outdated")

// refusal is a write that failed for a reason that planning again will not mend.
type refusal struct {
	message string
	count   int
	retryAt time.Time
}

// write is one request about one node.
type write struct {
	node string
	step plan.Step
	send func(context.Context) error
	// tell is called once it has succeeded.
	tell func()
}

func backoff(failures int) time.Duration { return min(firstBackoff<<min(failures, 10), maxBackoff) }

func outdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// concurrently makes a request for each item, and returns the error of each.
func concurrently[T any](ctx context.Context, items []T, request func(context.Context, T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(concurrentRequests)
	for i, item := range items {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			errs[i] = request(ctx, item)
			return nil
		})
	}
	_ = group.Wait()
	return errs
}

func (l *Loop) checkAssumptions(ctx context.Context, assumptions []plan.Assumption) error {
	return errors.Join(concurrently(ctx, assumptions, func(ctx context.Context, assumption plan.Assumption) error {
		node, err := l.Cluster.core.Nodes().Get(ctx, assumption.Node, metav1.GetOptions{})
		switch {
		case client.IgnoreNotFound(err) != nil:
			return fmt.Errorf("reading Node %s: %w", assumption.Node, err)
		case node.ResourceVersion == assumption.ResourceVersion:
			return nil
		case err == nil:
			l.Cluster.nodes.Observe(node)
		}
		return fmt.Errorf("%w: Node %s has changed", errOutdated, assumption.Node)
	})...)
}

// applyChanges writes to Nodes and BootcNodes. A node whose writes are refused
// backs off by itself, and holds up no other.
func (l *Loop) applyChanges(ctx context.Context, view *view, next *plan.Plan) {
	var writes []write
	refusals := map[string]refusal{}
	add := func(w write) {
		if earlier := l.refusals[w.node]; time.Now().Before(earlier.retryAt) {
			refusals[w.node] = earlier
			return
		}
		writes = append(writes, w)
	}
	for _, change := range next.Nodes {
		add(write{
			node: change.Before.Name, step: change.Step,
			send: func(ctx context.Context) error { return l.Cluster.changeNode(ctx, change) },
			tell: func() { l.tellOfNode(view, change) },
		})
	}
	for _, change := range next.BootcNodes {
		add(write{
			node: change.Node, step: change.Step,
			send: func(ctx context.Context) error { return l.Cluster.changeBootcNode(ctx, change) },
			tell: func() { l.tellOfBootcNode(view, change) },
		})
	}

	for i, err := range concurrently(ctx, writes, func(ctx context.Context, w write) error { return w.send(ctx) }) {
		w := writes[i]
		switch logger := log.FromContext(ctx); {
		case err == nil:
			logger.Info("Advanced a node", "node", w.node, "step", w.step)
			w.tell()
		case outdated(err) || ctx.Err() != nil:
			// The change that was missed brings the next pass; this is for a watch that lags.
			l.wakeBy(time.Now().Add(time.Second))
		default:
			logger.Error(err, "Could not advance a node", "node", w.node, "step", w.step)
			count := l.refusals[w.node].count
			refusals[w.node] = refusal{fmt.Sprintf("the step %s failed: %v", w.step, err), count + 1, time.Now().Add(backoff(count))}
			l.Trigger.Notify()
		}
	}
	for _, refusal := range refusals {
		l.wakeBy(refusal.retryAt)
	}
	if len(refusals) < len(l.refusals) {
		l.Trigger.Notify()
	}
	l.refusals = refusals
}

// nudgeMounts only saves time, so its failures are logged and no more.
func (l *Loop) nudgeMounts(ctx context.Context, view *view) {
	now := time.Now()
	due, again := l.remounts.Due(now, view.bootcNodes, func(node string) types.UID { return view.daemons[node].uid() })
	l.wakeBy(again)
	errs := concurrently(ctx, due, func(ctx context.Context, node string) error {
		return client.IgnoreNotFound(l.Cluster.annotatePod(ctx, view.daemons[node], v1alpha1.RemountAnnotation, strconv.FormatInt(now.UnixMilli(), 10)))
	})
	if err := errors.Join(errs...); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not ask the kubelet to refresh a daemon's mounts")
	}
}
