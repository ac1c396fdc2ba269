// Package window says when a pool may disrupt its nodes.
package window

import (
	"fmt"
	"slices"
	"time"

	"bootlace/controller/api/v1alpha1"
)

// State is a schedule at one moment.
type State struct {
	Open bool
	// Until is when a closed schedule opens, in the zone of the window that opens
	// it, or the earliest that an open one may close. It is zero for never.
	Until time.Time
	// Freeze is the one in force, if any.
	Freeze *v1alpha1.Freeze
	// Problem names a window that cannot be read, and so never opens.
	Problem string
}

// At returns the state of a pool's windows and freezes.
func At(windows []v1alpha1.Window, freezes []v1alpha1.Freeze, now time.Time) State {
	s := schedule{always: len(windows) == 0, freezes: freezes}
	var state State
	for i, spec := range windows {
		if parsed, err := parse(spec); err == nil {
			s.windows = append(s.windows, parsed)
		} else if state.Problem == "" {
			state.Problem = fmt.Sprintf("spec.rollout.windows[%d] stays shut: %v", i, err)
		}
	}
	state.Freeze, state.Until = s.freezeAt(now), s.opening(now)
	if state.Open = state.Until.Equal(now); state.Open {
		state.Until = s.closing(now)
	}
	return state
}

type schedule struct {
	always  bool
	windows []window
	freezes []v1alpha1.Freeze
}

func (s schedule) freezeAt(t time.Time) *v1alpha1.Freeze {
	for i := range s.freezes {
		if freeze := &s.freezes[i]; !t.Before(freeze.From.Time) && t.Before(freeze.Until.Time) {
			return freeze
		}
	}
	return nil
}

// opening returns the first open moment from t on. Windows are consulted only in the gaps between freezes.
func (s schedule) opening(t time.Time) time.Time {
	byStart := func(a, b v1alpha1.Freeze) int { return a.From.Compare(b.From.Time) }
	for _, freeze := range slices.SortedFunc(slices.Values(s.freezes), byStart) {
		if freeze.From.After(t) {
			if t = s.unfrozenOpening(t); t.IsZero() || freeze.From.After(t) {
				return t
			}
		}
		if freeze.Until.After(t) {
			t = freeze.Until.UTC()
		}
	}
	return s.unfrozenOpening(t)
}

// unfrozenOpening is opening as it would be without any freeze.
func (s schedule) unfrozenOpening(t time.Time) time.Time {
	if s.always {
		return t
	}
	start, _ := s.nextSpan(t)
	if start.IsZero() || start.After(t) {
		return start
	}
	return t.In(start.Location())
}

func (s schedule) closing(now time.Time) time.Time {
	_, end := s.nextSpan(now)
	for _, freeze := range s.freezes {
		if freeze.From.After(now) && (end.IsZero() || freeze.From.Time.Before(end)) {
			end = freeze.From.Time
		}
	}
	return end
}

// nextSpan returns the earliest opening of any window that has not ended by t.
func (s schedule) nextSpan(t time.Time) (start, end time.Time) {
	for _, w := range s.windows {
		if from, until := w.nextSpan(t); !from.IsZero() && (start.IsZero() || from.Before(start)) {
			start, end = from, until
		}
	}
	return start, end
}
