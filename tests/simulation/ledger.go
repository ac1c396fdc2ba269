package simulation

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"bootlace/controller/plan"
)

// These serve the requests that the real ledger.Store makes. Any other panics.
type (
	ledgerClient struct {
		kubernetes.Interface
		l *leader
	}
	coreClient struct {
		corev1client.CoreV1Interface
		l *leader
	}
	configMapClient struct {
		corev1client.ConfigMapInterface
		l *leader
	}
	nodeClient struct {
		corev1client.NodeInterface
		l *leader
	}
)

func (c ledgerClient) CoreV1() corev1client.CoreV1Interface { return coreClient{l: c.l} }

func (c coreClient) ConfigMaps(string) corev1client.ConfigMapInterface {
	return configMapClient{l: c.l}
}

func (c coreClient) Nodes() corev1client.NodeInterface { return nodeClient{l: c.l} }

// answer serves a request whose answer is the ledger.
func (c configMapClient) answer(serve func(w *world) error) (*corev1.ConfigMap, error) {
	w := c.l.w
	if err := w.request(c.l.process, func() error { return serve(w) }); err != nil {
		return nil, err
	}
	return w.ledger, nil
}

func (c configMapClient) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ConfigMap, error) {
	return c.answer(func(w *world) error {
		if w.ledger == nil {
			return apierrors.NewNotFound(corev1.Resource("configmaps"), name)
		}
		return nil
	})
}

func (c configMapClient) Apply(context.Context, *corev1apply.ConfigMapApplyConfiguration, metav1.ApplyOptions) (*corev1.ConfigMap, error) {
	return c.answer(func(w *world) error {
		if w.ledger == nil {
			w.storeLedger(&corev1.ConfigMap{}, c.l)
		}
		return nil
	})
}

func (c configMapClient) Update(_ context.Context, update *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	return c.answer(func(w *world) error {
		if w.ledger == nil || w.ledger.ResourceVersion != update.ResourceVersion {
			w.logf("finds that the ledger has changed")
			return errConflict
		}
		w.storeLedger(update, c.l)
		return nil
	})
}

func (c nodeClient) List(context.Context, metav1.ListOptions) (*corev1.NodeList, error) {
	w, list := c.l.w, &corev1.NodeList{}
	return list, w.request(c.l.process, func() error {
		w.logf("lists the Nodes, to rebuild the ledger")
		for _, name := range w.nodes.names() {
			list.Items = append(list.Items, *w.nodes.get(name))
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
