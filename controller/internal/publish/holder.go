package publish

import (
	"reflect"
	"sync"
)

// Holder stands between the goroutines around a Publisher: watches put in the
// Source, each pass turns that into a State, and anyone may read the State.
type Holder[Source, State any] struct {
	wake, changed func()

	mu     sync.Mutex
	source Source
	state  State
}

// NewHolder returns a Holder that wakes the publisher after each Observe, and
// calls changed, which must not block, after its State changes.
func NewHolder[Source, State any](publisher *Publisher, source Source, state State, changed func()) *Holder[Source, State] {
	return &Holder[Source, State]{wake: publisher.Wake, changed: changed, source: source, state: state}
}

// Observe edits the Source, and asks for a pass.
func (h *Holder[Source, State]) Observe(edit func(*Source)) {
	h.mu.Lock()
	edit(&h.source)
	h.mu.Unlock()
	h.wake()
}

// Source returns the latest Source.
func (h *Holder[Source, State]) Source() Source {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.source
}

// SetState replaces the State.
func (h *Holder[Source, State]) SetState(state State) {
	h.mu.Lock()
	same := reflect.DeepEqual(h.state, state)
	h.state = state
	h.mu.Unlock()
	if !same {
		h.changed()
	}
}

// State returns the latest State.
func (h *Holder[Source, State]) State() State {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state
}
