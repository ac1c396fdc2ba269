//go:build e2e && linux

package chaos

import (
	"math/rand/v2"
	"slices"
)

// deck deals each of its cards, in random order, before it deals any again.
type deck[T any] struct {
	cards []T
	dice  *rand.Rand
	dealt int
}

// newDeck has dice of its own, so that its order depends on the seed and not on timing.
func newDeck[T any](cards []T, seed, stream uint64) *deck[T] {
	return &deck[T]{cards: slices.Clone(cards), dice: rand.New(rand.NewPCG(seed, stream))}
}

func (d *deck[T]) draw() T {
	next := d.dealt % len(d.cards)
	if next == 0 {
		d.dice.Shuffle(len(d.cards), func(i, j int) { d.cards[i], d.cards[j] = d.cards[j], d.cards[i] })
	}
	d.dealt++
	return d.cards[next]
}

func (d *deck[T]) dealtOnce() bool { return d.dealt >= len(d.cards) }
