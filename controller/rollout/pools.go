package rollout

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

// reportInterval is the least time between two reports of mere progress.
const reportInterval = 500 * time.Millisecond

// storeNewTargets writes the status of each pool whose target has changed.
func (l *Loop) storeNewTargets(ctx context.Context, pools []plan.PoolReport) error {
	for i := range pools {
		pool := &pools[i]
		if !status.NewTarget(pool) {
			continue
		}
		switch err := l.writeStatus(ctx, pool, status.Of(pool, time.Now())); {
		case outdated(err):
			return fmt.Errorf("%w: pool %s has changed", errOutdated, pool.Object.Name)
		case err != nil:
			return fmt.Errorf("storing the target of pool %s: %w", pool.Object.Name, err)
		}
		log.FromContext(ctx).Info("A pool has a new target", "pool", pool.Object.Name, "digest", pool.Object.Status.TargetDigest)
	}
	return nil
}

// reportPools keeps each pool's finalizer and status current.
func (l *Loop) reportPools(ctx context.Context, pools []plan.PoolReport) {
	reportedAt := make(map[string]time.Time, len(pools))
	for i := range pools {
		pool := &pools[i]
		name := pool.Object.Name
		reportedAt[name] = l.reportedAt[name]

		var err error
		if controllerutil.ContainsFinalizer(pool.Object, v1alpha1.PoolFinalizer) != pool.NeedsFinalizer {
			err = l.toggleFinalizer(ctx, pool.Object)
		} else if status, due := l.statusDue(pool); due {
			reportedAt[name] = time.Now()
			err = l.writeStatus(ctx, pool, status)
		}
		if err != nil && ctx.Err() == nil {
			l.wakeBy(time.Now().Add(time.Second))
			if !outdated(err) {
				log.FromContext(ctx).Error(err, "Could not update a pool", "pool", name)
			}
		}
	}
	l.reportedAt = reportedAt
}

func (l *Loop) statusDue(pool *plan.PoolReport) (v1alpha1.BootcNodePoolStatus, bool) {
	stored := &pool.Object.Status
	sameSpec := stored.ObservedGeneration == pool.Object.Generation
	if sameSpec && pool.Pending && pool.Fault == nil {
		return *stored, false // A new leader knows less, for a moment, than the status does.
	}
	if next := l.reportedAt[pool.Object.Name].Add(reportInterval); sameSpec && time.Now().Before(next) {
		l.wakeBy(next)
		return *stored, false
	}
	status := status.Of(pool, time.Now())
	return status, !equality.Semantic.DeepEqual(&status, stored)
}

func (l *Loop) writeStatus(ctx context.Context, pool *plan.PoolReport, next v1alpha1.BootcNodePoolStatus) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object := pool.Object.DeepCopy()
	object.Status = next
	if err := l.Client.Status().Update(ctx, object); err != nil {
		return err
	}
	l.Cluster.pools.Observe(object)
	l.tell(object, nil, status.PoolEvents(&pool.Object.Status, &object.Status)...)
	pool.Object = object
	return nil
}

func (l *Loop) toggleFinalizer(ctx context.Context, before *v1alpha1.BootcNodePool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object := before.DeepCopy()
	if !controllerutil.RemoveFinalizer(object, v1alpha1.PoolFinalizer) {
		controllerutil.AddFinalizer(object, v1alpha1.PoolFinalizer)
	}
	if err := l.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	if object.DeletionTimestamp != nil && len(object.Finalizers) == 0 {
		l.Cluster.pools.ObserveDeletion(before)
	} else {
		l.Cluster.pools.Observe(object)
	}
	return nil
}
