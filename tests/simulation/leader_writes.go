package simulation

import (
	"errors"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

const reportInterval = 500 * time.Millisecond

func (l *leader) checkAssumptions(assumptions []plan.Assumption) error {
	var errs []error
	for _, assumption := range assumptions {
		var node *corev1.Node
		err := l.w.request(l.process, func() error {
			if node = l.w.nodes.get(assumption.Node); node == nil && assumption.ResourceVersion == "" ||
				node != nil && node.ResourceVersion == assumption.ResourceVersion {
				return nil
			}
			return errConflict
		})
		if err != nil && node != nil {
			l.nodes.observe(node)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// applyChanges sends the writes in any order, as concurrent requests arrive.
func (l *leader) applyChanges(next *plan.Plan) {
	for _, i := range l.w.rand.Perm(len(next.Nodes) + len(next.BootcNodes)) {
		var err error
		if i < len(next.Nodes) {
			err = l.changeNode(next.Nodes[i])
		} else {
			err = l.changeBootcNode(next.BootcNodes[i-len(next.Nodes)])
		}
		if err != nil {
			l.wakeBy(l.w.clock + retryPause)
		}
	}
}

func (l *leader) changeNode(change plan.NodeChange) error {
	w := l.w
	err := w.request(l.process, func() error {
		if !w.nodes.current(change.Before) {
			w.logf("%s %s: conflict", change.Step, change.Before.Name)
			return errConflict
		}
		w.logNodeChange(change)
		w.storm.delicate = change.Step != plan.StepLabel
		w.oracle.checkNodeChange(change, l)
		w.nodes.put(change.After)
		return nil
	})
	if err == nil {
		l.nodes.observe(change.After)
	}
	return err
}

func (l *leader) changeBootcNode(change plan.BootcNodeChange) error {
	w, before, after := l.w, change.Before, change.After
	err := w.request(l.process, func() error {
		if before == nil && w.bootcNodes.get(change.Node) != nil || before != nil && !w.bootcNodes.current(before) {
			w.logf("%s %s: conflict", change.Step, change.Node)
			return errConflict
		}
		w.logBootcNodeChange(change)
		w.storm.delicate = change.Step == plan.StepPermit || change.Step == plan.StepPermitRestart || change.Step == plan.StepRevoke
		if change.Step == plan.StepPermit {
			w.oracle.checkWindowAtPermit(change, l.planned)
		}
		if after == nil {
			w.bootcNodes.remove(change.Node)
			return nil
		}
		after.Generation++
		w.bootcNodes.put(after)
		return nil
	})
	switch {
	case err != nil:
	case after == nil:
		l.bootcNodes.observeDeletion(before)
	default:
		l.bootcNodes.observe(after)
	}
	return err
}

func (l *leader) storeNewTargets(pools []plan.PoolReport) error {
	for i := range pools {
		if pool := &pools[i]; status.NewTarget(pool) {
			if err := l.writeStatus(pool, status.Of(pool, l.w.second())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *leader) reportPools(pools []plan.PoolReport) {
	for i := range pools {
		if err := l.reportPool(&pools[i]); err != nil {
			l.wakeBy(l.w.clock + retryPause)
		}
	}
}

func (l *leader) reportPool(pool *plan.PoolReport) error {
	before := pool.Object
	if slices.Contains(before.Finalizers, v1alpha1.PoolFinalizer) != pool.NeedsFinalizer {
		after := before.DeepCopy()
		if after.Finalizers = nil; pool.NeedsFinalizer {
			after.Finalizers = []string{v1alpha1.PoolFinalizer}
		}
		return l.writePool(after)
	}
	if next := l.reportedAt[before.Name] + reportInterval; before.Status.ObservedGeneration == before.Generation && l.w.clock < next {
		l.wakeBy(next)
		return nil
	}
	status := status.Of(pool, l.w.second())
	if reflect.DeepEqual(&status, &before.Status) {
		return nil
	}
	l.reportedAt[before.Name] = l.w.clock
	return l.writeStatus(pool, status)
}

func (l *leader) writeStatus(pool *plan.PoolReport, status v1alpha1.BootcNodePoolStatus) error {
	after := *pool.Object
	after.Status = status
	pool.Object = &after
	return l.writePool(&after)
}

func (l *leader) writePool(pool *v1alpha1.BootcNodePool) error {
	w, ends := l.w, pool.DeletionTimestamp != nil && len(pool.Finalizers) == 0
	err := w.request(l.process, func() error {
		switch {
		case !w.pools.current(pool):
			return errConflict
		case ends:
			w.logf("lets pool %s go", pool.Name)
			w.pools.remove(pool.Name)
		default:
			w.logPoolStatus(w.pools.get(pool.Name), pool)
			w.pools.put(pool)
		}
		return nil
	})
	switch {
	case err != nil:
	case ends:
		l.pools.observeDeletion(pool)
	default:
		l.pools.observe(pool)
	}
	return err
}
