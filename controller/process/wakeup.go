package process

// Wakeup tells the one loop that receives from it that there is something new. Any number of notices wake it once.
type Wakeup chan struct{}

// NewWakeup returns a Wakeup with no notice waiting.
func NewWakeup() Wakeup { return make(Wakeup, 1) }

// Notify never blocks.
func (w Wakeup) Notify() {
	select {
	case w <- struct{}{}:
	default:
	}
}
