// Package ledger stores the planner's ledger in one ConfigMap. Every write is
// conflict-checked, so two controllers can never hand out the same slot.
package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"bootlace/controller/plan"
)

const (
	// Name is the ConfigMap's, in the controller's namespace.
	Name = "bootc-ledger"
	key  = "ledger.json"
)

// ErrOutdated means that someone else changed or deleted the ledger. Nothing was
// written, and the next Load reads it again.
var ErrOutdated = errors.New("the ledger changed since it was read")

// StorageError is any other failure to read or write the ledger.
type StorageError struct{ error }

// Storage is the API server, with no cache in between. Its errors are the API's.
type Storage interface {
	GetLedger(ctx context.Context) (*corev1.ConfigMap, error)
	// CreateLedger makes an empty ConfigMap, or returns the one that exists.
	CreateLedger(ctx context.Context) (*corev1.ConfigMap, error)
	UpdateLedger(ctx context.Context, object *corev1.ConfigMap) (*corev1.ConfigMap, error)
	ListNodes(ctx context.Context, visit func(*corev1.Node)) error
}

// Writer is the one writer of the ledger. It is not safe for concurrent use.
type Writer struct {
	storage   Storage
	namespace string
	// object is the ConfigMap as last seen; nil if it must be read again.
	object *corev1.ConfigMap
	ledger plan.Ledger
}

// NewWriter returns a Writer whose errors name that namespace.
func NewWriter(storage Storage, namespace string) *Writer {
	return &Writer{storage: storage, namespace: namespace}
}

func (w *Writer) failed(action string, err error) error {
	return StorageError{fmt.Errorf("%s ConfigMap %s/%s: %w", action, w.namespace, Name, err)}
}

// Load returns the ledger, from memory unless the last write failed. A ledger that
// is missing, unreadable or unsound is rebuilt. With an error comes the last one known.
func (w *Writer) Load(ctx context.Context) (plan.Ledger, error) {
	var err error
	if w.object == nil {
		err = w.read(ctx)
	}
	return w.ledger, err
}

// Commit stores a plan's ledger in place of the one that Load returned. Nothing of
// the plan may be carried out unless it succeeds.
func (w *Writer) Commit(ctx context.Context, next *plan.Plan) error {
	switch {
	case w.object == nil:
		return ErrOutdated
	case !next.Ledger.Equal(w.ledger):
		return w.write(ctx, w.object, next.Ledger)
	case next.Writes():
		return w.confirm(ctx)
	default:
		return nil
	}
}

// confirm stops a leader that was frozen past its lease, and has woken with fresh
// caches beside a ledger that another has changed since.
func (w *Writer) confirm(ctx context.Context) error {
	object, err := w.storage.GetLedger(ctx)
	switch {
	case apierrors.IsNotFound(err), err == nil && object.ResourceVersion != w.object.ResourceVersion:
		w.object = nil
		return ErrOutdated
	case err != nil:
		return w.failed("reading", err)
	}
	return nil
}

func (w *Writer) read(ctx context.Context) error {
	object, err := w.storage.GetLedger(ctx)
	if apierrors.IsNotFound(err) {
		object, err = w.storage.CreateLedger(ctx)
	}
	if err != nil {
		return w.failed("reading", err)
	}
	stored, err := Decode(object)
	if err != nil {
		return w.rebuild(ctx, object)
	}
	if sound := stored.Sound(); !sound.Equal(stored) {
		w.ledger = sound
		return w.rebuild(ctx, object)
	}
	w.object, w.ledger = object, stored
	return nil
}

// Decode returns the ledger that its ConfigMap holds.
func Decode(object *corev1.ConfigMap) (plan.Ledger, error) {
	var stored plan.Ledger
	err := json.Unmarshal([]byte(object.Data[key]), &stored)
	return stored, err
}

// Encode puts a ledger in its ConfigMap.
func Encode(object *corev1.ConfigMap, ledger plan.Ledger) {
	text, _ := json.Marshal(ledger) // Strings, numbers and times always encode.
	object.Data, object.BinaryData = map[string]string{key: string(text)}, nil
}

// rebuild adds, to what this process remembers, the slot in each Node's annotation.
// It asks the API server, since a cache may not have the latest cordons.
func (w *Writer) rebuild(ctx context.Context, object *corev1.ConfigMap) error {
	var annotated []plan.Slot
	err := w.storage.ListNodes(ctx, func(node *corev1.Node) {
		if slot, found := plan.MarkedSlot(node); found {
			annotated = append(annotated, slot)
		}
	})
	if err != nil {
		return StorageError{fmt.Errorf("rebuilding the ledger: %w", err)}
	}
	slots := merge(w.ledger.Slots, annotated)
	logr.FromContextOrDiscard(ctx).Info("Building the ledger from the annotations on Nodes", "slots", len(slots))
	// A soak is not kept, since a deposed leader has not watched all of it.
	passed := slices.DeleteFunc(slices.Clone(w.ledger.Canaries), func(canary plan.Canary) bool { return !canary.Passed })
	return w.write(ctx, object, plan.Ledger{Slots: slots, Failures: w.ledger.Failures, Canaries: passed, Debts: w.ledger.Debts, Vacancies: w.ledger.Vacancies})
}

// merge gives each node one slot. A remembered slot has more detail than the Node's
// annotation, but may be a deposed leader's. So an annotation of another slot wins, unless it
// is the older, as during a repair; and a slot with neither annotation nor permit is granted anew.
func merge(remembered, annotated []plan.Slot) []plan.Slot {
	byNode := map[string]plan.Slot{}
	for _, slot := range annotated {
		byNode[slot.Node] = slot
	}
	for _, slot := range remembered {
		onNode, found := byNode[slot.Node]
		if found && (slot.ID == onNode.ID || slot.GrantedAt.After(onNode.GrantedAt.Time)) || !found && !slot.Heartbeat.IsZero() {
			byNode[slot.Node] = slot
		}
	}
	return slices.SortedFunc(maps.Values(byNode), func(a, b plan.Slot) int { return cmp.Compare(a.Node, b.Node) })
}

func (w *Writer) write(ctx context.Context, object *corev1.ConfigMap, ledger plan.Ledger) error {
	object = object.DeepCopy()
	Encode(object, ledger)

	// A write that fails may still have happened.
	w.object = nil
	written, err := w.storage.UpdateLedger(ctx, object)
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return ErrOutdated
	case err != nil:
		return w.failed("writing", err)
	}
	w.object, w.ledger = written, ledger
	return nil
}
