// Package mirror keeps a watched copy of one kind of object that also shows this
// process's own writes at once. A pass therefore never undoes or repeats the
// last one's work while it waits for a watch to catch up.
package mirror

import (
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Mirror holds the newest known version of each object, by name, as a T that is
// trimmed from the Full one. The objects that it hands out are shared, and must not be changed.
type Mirror[Full, T client.Object] struct {
	trim    func(Full) T
	changed func()
	synced  chan struct{}
	once    sync.Once

	mu      sync.Mutex
	objects map[string]T
	// deleted has what we deleted, until the watch says so too.
	deleted map[types.UID]bool
	// watched is the resourceVersion that the watch has reached.
	watched string
}

// New returns an empty mirror. Only what trim returns is kept of an object, and
// changed is called after each change.
func New[Full, T client.Object](trim func(Full) T, changed func()) *Mirror[Full, T] {
	return &Mirror[Full, T]{
		trim: trim, changed: changed, synced: make(chan struct{}),
		objects: map[string]T{}, deleted: map[types.UID]bool{},
	}
}

// Synced is closed once the mirror has been filled.
func (m *Mirror[Full, T]) Synced() <-chan struct{} { return m.synced }

// Objects returns all objects by name.
func (m *Mirror[Full, T]) Objects() map[string]T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.objects)
}

// Observe takes in an object that the API server has just returned.
func (m *Mirror[Full, T]) Observe(object Full) {
	m.update(func() {
		// A watch that is past this version has seen it, and perhaps its deletion too.
		if newer(object.GetResourceVersion(), m.watched) {
			m.put(m.trim(object))
		}
	})
}

// ObserveDeletion takes in that the object has just been deleted.
func (m *Mirror[Full, T]) ObserveDeletion(object T) {
	m.update(func() {
		if current, found := m.objects[object.GetName()]; found && current.GetUID() == object.GetUID() {
			delete(m.objects, object.GetName())
			m.deleted[object.GetUID()] = true
		}
	})
}

func (m *Mirror[Full, T]) update(change func()) {
	m.mu.Lock()
	change()
	m.mu.Unlock()
	m.changed()
}

func (m *Mirror[Full, T]) put(object T) {
	if !m.deleted[object.GetUID()] && !m.hasNewer(object.GetName(), object.GetResourceVersion()) {
		m.objects[object.GetName()] = object
	}
}

func (m *Mirror[Full, T]) hasNewer(name, version string) bool {
	current, found := m.objects[name]
	return found && newer(current.GetResourceVersion(), version)
}

// newer is false for versions that cannot be compared, which leaves the last word
// to the watch.
func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}
