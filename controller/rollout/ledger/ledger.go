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

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/plan"
)

const (
	// Name is the ConfigMap's, in the controller's namespace.
	Name = "bootc-ledger"
	key  = "ledger.json"
	// nodePage bounds the memory that a rebuild takes.
	nodePage = 200
)

// ErrOutdated means that someone else changed or deleted the ledger. Nothing was
// written, and the next Load reads it again.
var ErrOutdated = errors.New("the ledger changed since it was read")

// Store is the one writer of the ledger. It is not safe for concurrent use.
type Store struct {
	client    kubernetes.Interface
	namespace string
	// object is the ConfigMap as last seen; nil if it must be read again.
	object *corev1.ConfigMap
	ledger plan.Ledger
}

// NewStore returns the store for a namespace.
func NewStore(client kubernetes.Interface, namespace string) *Store {
	return &Store{client: client, namespace: namespace}
}

// Load returns the ledger, from memory unless the last write failed. A ledger that
// is missing or unreadable is rebuilt. With an error comes the last one known.
func (s *Store) Load(ctx context.Context) (plan.Ledger, error) {
	var err error
	if s.object == nil {
		err = s.read(ctx)
	}
	return s.ledger, err
}

// Commit stores a plan's ledger in place of the one that Load returned. Nothing of
// the plan may be carried out unless it succeeds.
func (s *Store) Commit(ctx context.Context, next *plan.Plan) error {
	switch {
	case s.object == nil:
		return ErrOutdated
	case !next.Ledger.Equal(s.ledger):
		return s.write(ctx, s.object, next.Ledger)
	case next.Writes():
		return s.confirm(ctx)
	default:
		return nil
	}
}

// confirm stops a leader that was frozen past its lease, and has woken with fresh
// caches beside a ledger that another has changed since.
func (s *Store) confirm(ctx context.Context) error {
	object, err := s.client.CoreV1().ConfigMaps(s.namespace).Get(ctx, Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && object.ResourceVersion != s.object.ResourceVersion:
		s.object = nil
		return ErrOutdated
	case err != nil:
		return fmt.Errorf("reading ConfigMap %s/%s: %w", s.namespace, Name, err)
	}
	return nil
}

func (s *Store) read(ctx context.Context) error {
	configMaps := s.client.CoreV1().ConfigMaps(s.namespace)
	object, err := configMaps.Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// Only an apply can create under a Role that is limited by name. It is not
		// conflict-checked, so it carries no data.
		object, err = configMaps.Apply(ctx, corev1apply.ConfigMap(Name, s.namespace), metav1.ApplyOptions{FieldManager: "bootlace"})
	}
	if err != nil {
		return fmt.Errorf("reading ConfigMap %s/%s: %w", s.namespace, Name, err)
	}
	stored, err := Decode(object)
	if err != nil {
		return s.rebuild(ctx, object)
	}
	s.object, s.ledger = object, stored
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
	object.Data = map[string]string{key: string(text)}
}

// rebuild adds, to what this process remembers, the slot of each marked Node. It
// asks the API server, since a cache may not have the latest marks.
func (s *Store) rebuild(ctx context.Context, object *corev1.ConfigMap) error {
	var marked []plan.Slot
	for page := (metav1.ListOptions{Limit: nodePage}); ; {
		nodes, err := s.client.CoreV1().Nodes().List(ctx, page)
		if err != nil {
			return fmt.Errorf("rebuilding the ledger: %w", err)
		}
		for i := range nodes.Items {
			if slot, found := plan.MarkedSlot(&nodes.Items[i]); found {
				marked = append(marked, slot)
			}
		}
		if page.Continue = nodes.Continue; page.Continue == "" {
			break
		}
	}
	slots := merge(s.ledger.Slots, marked)
	log.FromContext(ctx).Info("Building the ledger from the marks on Nodes", "slots", len(slots))
	return s.write(ctx, object, plan.Ledger{Slots: slots, Failures: s.ledger.Failures})
}

// merge gives each node one slot. Memory has more of a slot than its mark has, but may
// be a deposed leader's. So a mark of another slot counts, unless it is the older, as
// during a repair; and a slot that has led to neither mark nor permit is granted anew.
func merge(remembered, marked []plan.Slot) []plan.Slot {
	byNode := map[string]plan.Slot{}
	for _, slot := range marked {
		byNode[slot.Node] = slot
	}
	for _, slot := range remembered {
		mark, found := byNode[slot.Node]
		if found && (slot.ID == mark.ID || slot.GrantedAt.After(mark.GrantedAt.Time)) || !found && !slot.Heartbeat.IsZero() {
			byNode[slot.Node] = slot
		}
	}
	return slices.SortedFunc(maps.Values(byNode), func(a, b plan.Slot) int { return cmp.Compare(a.Node, b.Node) })
}

func (s *Store) write(ctx context.Context, object *corev1.ConfigMap, ledger plan.Ledger) error {
	object = object.DeepCopy()
	Encode(object, ledger)

	// A write that fails may still have happened.
	s.object = nil
	written, err := s.client.CoreV1().ConfigMaps(s.namespace).Update(ctx, object, metav1.UpdateOptions{})
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return ErrOutdated
	case err != nil:
		return fmt.Errorf("writing ConfigMap %s/%s: %w", s.namespace, Name, err)
	}
	s.object, s.ledger = written, ledger
	return nil
}
