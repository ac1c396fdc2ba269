package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

// reportInterval is the least time between two reports of mere progress.
const reportInterval = 500 * time.Millisecond

// storeNewTargets writes the status of each pool whose target has changed.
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
			return fmt.Errorf("storing the target of pool %s: %w", pool.Object.Name, err)
		}
		logr.FromContextOrDiscard(ctx).Info("A pool has a new target", "pool", pool.Object.Name, "digest", pool.Object.Status.TargetDigest)
	}
	return nil
}

// reportPools keeps each pool's finalizer and status current.
func (e *Executor) reportPools(ctx context.Context, pools []plan.PoolReport) {
	reportedAt := make(map[string]time.Time, len(pools))
	for i := range pools {
		pool := &pools[i]
		name := pool.Object.Name
		reportedAt[name] = e.reportedAt[name]

		var err error
		if slices.Contains(pool.Object.Finalizers, v1alpha1.PoolFinalizer) != pool.NeedsFinalizer {
			err = e.writeFinalizer(ctx, pool)
		} else if status, due := e.statusDue(pool); due {
			reportedAt[name] = e.now()
			err = e.writeStatus(ctx, pool, status)
		}
		if err != nil && ctx.Err() == nil {
			e.wakeBy(e.now().Add(time.Second))
			if !outdated(err) {
				logr.FromContextOrDiscard(ctx).Error(err, "Could not update a pool", "pool", name)
			}
		}
	}
	e.reportedAt = reportedAt
}

func (e *Executor) statusDue(pool *plan.PoolReport) (v1alpha1.BootcNodePoolStatus, bool) {
	stored := &pool.Object.Status
	sameSpec := stored.ObservedGeneration == pool.Object.Generation
	if sameSpec && pool.Pending && pool.Fault == nil {
		return *stored, false // A new leader has yet to read the Secrets, so the stored status is the better one.
	}
	if next := e.reportedAt[pool.Object.Name].Add(reportInterval); sameSpec && e.now().Before(next) {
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

func (e *Executor) writeFinalizer(ctx context.Context, pool *plan.PoolReport) error {
	after := pool.Object.DeepCopy()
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
