package simulation

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/rollout/ledger"
	"bootlace/tests/framework/invariants"
)

// The methods in this file make a leader the rollout.Store and the ledger.Storage of its loop.

// Batch sends the requests in any order, as concurrent ones arrive.
func (l *leader) Batch(count int, request func(index int)) {
	for _, i := range l.w.rand.Perm(count) {
		request(i)
	}
}

// update serves a conflict-checked write, and tells the checker what lay behind it.
func update[T object[T]](l *leader, t *table[T], base T, step plan.Step, write func()) error {
	return l.w.request(func() error {
		err := t.check(base)
		if err == nil {
			l.w.write = &invariants.Write{Known: l.known, Step: step, HadRival: l.hadRival}
			write()
			l.w.write = nil
		}
		return err
	})
}

func (l *leader) GetNode(_ context.Context, name string) (*corev1.Node, error) {
	err := l.w.request(func() error { return nil })
	return l.w.nodes.get(name), err
}

func (l *leader) ListNodes(_ context.Context, visit func(*corev1.Node)) error {
	return l.w.request(func() error {
		l.w.logf("lists the Nodes, to rebuild the ledger")
		for _, node := range l.w.nodes.list() {
			visit(node)
		}
		return nil
	})
}

func (l *leader) PatchNode(_ context.Context, change plan.NodeChange) (*corev1.Node, error) {
	w := l.w
	return change.After, update(l, w.nodes, change.Before, change.Step, func() {
		w.tally[stepsOf+Count(change.Step)]++
		w.storm.critical = change.Step != plan.StepLabel
		w.nodes.put(change.After)
	})
}

func (l *leader) WriteBootcNode(_ context.Context, change plan.BootcNodeChange) (*v1alpha1.BootcNode, error) {
	w, after := l.w, change.After
	write := func() {
		w.storm.critical = change.Step == plan.StepPermit || change.Step == plan.StepPermitRestart || change.Step == plan.StepRevoke
		if after == nil {
			w.bootcNodes.remove(change.Node)
			return
		}
		after.Generation++
		w.bootcNodes.put(after)
	}
	if change.Before != nil {
		return after, update(l, w.bootcNodes, change.Before, change.Step, write)
	}
	return after, w.request(func() error {
		if w.bootcNodes.get(change.Node) != nil {
			return errConflict
		}
		write()
		return nil
	})
}

func (l *leader) PatchPool(_ context.Context, before, after *v1alpha1.BootcNodePool) (*v1alpha1.BootcNodePool, error) {
	return after, update(l, l.w.pools, before, "", func() {
		if after.DeletionTimestamp != nil && len(after.Finalizers) == 0 {
			l.w.pools.remove(after.Name)
		} else {
			l.w.pools.put(after)
		}
	})
}

func (l *leader) UpdatePoolStatus(_ context.Context, pool *v1alpha1.BootcNodePool) (*v1alpha1.BootcNodePool, error) {
	w := l.w
	return pool, update(l, w.pools, pool, "", func() {
		if state := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionUpToDate); state != nil {
			w.tally[statusesThatSay+Count(state.Reason)]++
		}
		w.tally.addIf(len(pool.Status.RejectedDigests) > len(w.pools.get(pool.Name).Status.RejectedDigests), rejections)
		for i := range pool.Status.History { // The API stores whole seconds, and the planner reads this time back.
			pool.Status.History[i].StartedAt.Time = pool.Status.History[i].StartedAt.Truncate(time.Second)
		}
		w.pools.put(pool)
	})
}

func (l *leader) GetLedger(context.Context) (*corev1.ConfigMap, error) {
	err := l.w.request(func() error {
		if l.w.configMaps.get(ledger.Name) == nil {
			return apierrors.NewNotFound(corev1.Resource("configmaps"), ledger.Name)
		}
		return nil
	})
	return l.w.configMaps.get(ledger.Name), err
}

func (l *leader) CreateLedger(context.Context) (*corev1.ConfigMap, error) {
	err := l.w.request(func() error {
		if l.w.configMaps.get(ledger.Name) == nil {
			l.w.emptyLedger()
		}
		return nil
	})
	return l.w.configMaps.get(ledger.Name), err
}

func (w *world) emptyLedger() {
	w.storm.critical = true
	w.configMaps.put(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: ledger.Name}})
}

func (l *leader) UpdateLedger(_ context.Context, object *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	w := l.w
	return object, update(l, w.configMaps, object, "", func() {
		w.storm.critical = true
		w.configMaps.put(object)
		// A slot that has just recorded a heartbeat may wait for a later one.
		for _, slot := range l.next.Ledger.Slots {
			if m := w.machine(slot.Node); !slot.Heartbeat.IsZero() && !slices.Contains(l.known.Ledger.Slots, slot) {
				m.heartbeatAt = min(m.heartbeatAt, clock()+heartbeatPeriod)
			}
		}
	})
}
