// Package wake tells a loop that it has something new to look at.
package wake

// Signal wakes the one loop that receives from it. Any number of notices make one wake-up.
type Signal chan struct{}

// New returns a Signal with no notice waiting.
func New() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
