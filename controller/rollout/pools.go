package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

// reportInterval is the least time between two reports of mere progress.
const reportInterval = 500 * time.Millisecond

// storeNewTargets writes the status of each pool whose target has changed. If one is
// refused, the next plan leaves that pool's target as it is, and serves the others.
func (e *Executor) storeNewTargets(ctx context.Context, pools []plan.PoolReport) error {
	for i := range pools {
		pool := &pools[i]
		if !status.NewTarget(pool) {
			continue
		}
		switch err := e.writeStatus(ctx, pool, status.Of(pool, e.now())); {
		case outdated(err):
			return fmt.Errorf("%w: pool %s has changed", errOutdated, pool.Object.Name)
		case err != nil:
			e.notePoolRefusal(ctx, pool.Object.Name, err)
			return fmt.Errorf("%w: the target of pool %s cannot be stored", errOutdated, pool.Object.Name)
		}
		logr.FromContextOrDiscard(ctx).Info("A pool has a new target", "pool", pool.Object.Name, "digest", pool.Object.Status.TargetDigest)
	}
	return nil
}

// reportPools keeps each pool's metadata and status current.
func (e *Executor) reportPools(ctx context.Context, pools []plan.PoolReport) {
	reportedAt := make(map[string]time.Time, len(pools))
	for i := range pools {
		pool := &pools[i]
		name := pool.Object.Name
		reportedAt[name] = e.reportedAt[name]

		refused, wasRefused := e.poolRefusals[name]
		if e.now().Before(refused.retryAt) {
			e.wakeBy(refused.retryAt)
			continue
		}
		var err error
		if slices.Contains(pool.Object.Finalizers, v1alpha1.PoolFinalizer) != pool.NeedsFinalizer || verdictsToKeep(pool.Object) != pool.Object.Annotations[v1alpha1.VerdictsAnnotation] {
			err = e.writeMetadata(ctx, pool)
		} else if status, due := e.statusDue(pool); due || wasRefused {
			reportedAt[name] = e.now()
			err = e.writeStatus(ctx, pool, status)
		}
		switch {
		case err == nil:
			delete(e.poolRefusals, name)
			if !wasRefused { // A policy may refuse the target alone.
				e.poolBackoff.Forget(name)
			}
		case outdated(err), ctx.Err() != nil:
			e.wakeBy(e.now().Add(time.Second))
		default:
			e.notePoolRefusal(ctx, name, err)
		}
	}
	e.reportedAt = reportedAt
	maps.DeleteFunc(e.poolRefusals, func(name string, _ refusal) bool { _, exists := reportedAt[name]; return !exists })
}

// notePoolRefusal backs off from a pool, so that a webhook which is slow to refuse it holds up few passes.
func (e *Executor) notePoolRefusal(ctx context.Context, name string, err error) {
	logr.FromContextOrDiscard(ctx).Error(err, "Could not update a pool", "pool", name)
	// The first cause stays, since a new one would cost a write to the ledger.
	e.poolRefusals[name] = refusal{cmp.Or(e.poolRefusals[name].message, err.Error()), e.now().Add(e.poolBackoff.When(name))}
	e.wakeBy(e.now())
}

func (e *Executor) statusDue(pool *plan.PoolReport) (v1alpha1.BootcNodePoolStatus, bool) {
	stored := &pool.Object.Status
	sameSpec := stored.ObservedGeneration == pool.Object.Generation
	if sameSpec && pool.Pending && pool.Fault == nil {
		return *stored, false // A new leader has yet to read the Secrets, so the stored status is the better one.
	}
	// The end of a success is no mere progress.
	succeeded := meta.IsStatusConditionTrue(stored.Conditions, v1alpha1.ConditionUpToDate)
	if next := e.reportedAt[pool.Object.Name].Add(reportInterval); sameSpec && !succeeded && e.now().Before(next) {
		e.wakeBy(next)
		return *stored, false
	}
	status := status.Of(pool, e.now())
	return status, !equality.Semantic.DeepEqual(&status, stored)
}

func (e *Executor) writeStatus(ctx context.Context, pool *plan.PoolReport, status v1alpha1.BootcNodePoolStatus) error {
	after := *pool.Object
	after.Status = status
	stored, err := e.store.UpdatePoolStatus(ctx, &after)
	if err != nil {
		return err
	}
	e.Caches.Pools.observe(stored)
	e.wakeBy(e.now())
	e.events.StatusChanged(pool.Object, stored)
	pool.Object = stored
	return nil
}

func verdictsToKeep(pool *v1alpha1.BootcNodePool) string { return pool.Verdicts().String() }

func (e *Executor) writeMetadata(ctx context.Context, pool *plan.PoolReport) error {
	after := pool.Object.DeepCopy()
	if delete(after.Annotations, v1alpha1.VerdictsAnnotation); verdictsToKeep(pool.Object) != "" {
		metav1.SetMetaDataAnnotation(&after.ObjectMeta, v1alpha1.VerdictsAnnotation, verdictsToKeep(pool.Object))
	}
	after.Finalizers = slices.DeleteFunc(after.Finalizers, func(name string) bool { return name == v1alpha1.PoolFinalizer })
	if pool.NeedsFinalizer {
		after.Finalizers = append(after.Finalizers, v1alpha1.PoolFinalizer)
	}
	stored, err := e.store.PatchPool(ctx, pool.Object, after)
	switch {
	case err != nil:
		return err
	case stored.DeletionTimestamp != nil && len(stored.Finalizers) == 0:
		e.Caches.Pools.observeDeletion(pool.Object)
	default:
		e.Caches.Pools.observe(stored)
	}
	e.wakeBy(e.now())
	return nil
}
