package simulation

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"bootlace/controller/plan"
	"bootlace/controller/rollout/ledger"
)

// ledgerClient implements ledger.Storage.
type ledgerClient struct{ l *leader }

// answer serves a request whose answer is the ledger.
func (c ledgerClient) answer(serve func(w *world) error) (*corev1.ConfigMap, error) {
	w := c.l.w
	if err := w.request(c.l.process, func() error { return serve(w) }); err != nil {
		return nil, err
	}
	return w.ledger, nil
}

func (c ledgerClient) GetLedger(context.Context) (*corev1.ConfigMap, error) {
	return c.answer(func(w *world) error {
		if w.ledger == nil {
			return apierrors.NewNotFound(corev1.Resource("configmaps"), ledger.Name)
		}
		return nil
	})
}

func (c ledgerClient) CreateLedger(context.Context) (*corev1.ConfigMap, error) {
	return c.answer(func(w *world) error {
		if w.ledger == nil {
			w.storeLedger(&corev1.ConfigMap{}, c.l)
		}
		return nil
	})
}

func (c ledgerClient) UpdateLedger(_ context.Context, update *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	return c.answer(func(w *world) error {
		if w.ledger == nil || w.ledger.ResourceVersion != update.ResourceVersion {
			w.logf("finds that the ledger has changed")
			return errConflict
		}
		w.storeLedger(update, c.l)
		return nil
	})
}

func (c ledgerClient) ListNodes(_ context.Context, visit func(*corev1.Node)) error {
	w := c.l.w
	return w.request(c.l.process, func() error {
		w.logf("lists the Nodes, to rebuild the ledger")
		for _, name := range w.nodes.names() {
			visit(w.nodes.get(name))
		}
		return nil
	})
}

// storeLedger deletes the ledger if object is nil. writer is nil for an administrator.
func (w *world) storeLedger(object *corev1.ConfigMap, writer *leader) {
	if revision := w.nextRevision(); object != nil {
		object.ResourceVersion = revision
	}
	w.ledger, w.storm.delicate = object, true
	before := w.oracle.ledger
	w.oracle.ledgerChanged(writer)
	w.expectBeats(before, w.oracle.ledger)
}

// expectBeats has a kubelet report again once a slot has recorded its heartbeat, and so may wait for a later one.
func (w *world) expectBeats(before, after *plan.Ledger) {
	if after == nil {
		return
	}
	for _, slot := range after.Slots {
		known := before != nil && slices.ContainsFunc(before.Slots, func(old plan.Slot) bool {
			return old.Node == slot.Node && old.Heartbeat.Equal(&slot.Heartbeat)
		})
		if m := w.machine(slot.Node); !known && !slot.Heartbeat.IsZero() {
			m.beatAt = min(m.beatAt, w.clock+beatPeriod)
		}
	}
}
