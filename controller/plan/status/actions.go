package status

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// This file keeps the record of what people have done to a pool.

// sameSitting is how close holds that nobody has signed must be, to share an entry.
const sameSitting = time.Minute

// opposites have the verb for each ending that is worth an entry.
var opposites = map[v1alpha1.Verb]v1alpha1.Verb{
	v1alpha1.VerbPause: v1alpha1.VerbResume, v1alpha1.VerbReject: v1alpha1.VerbUnreject,
	v1alpha1.VerbExpedite: v1alpha1.VerbUnexpedite, v1alpha1.VerbPin: v1alpha1.VerbUnpin,
}

// inForce returns the actions whose effect the pool has now, each under a key that a repetition would change.
func inForce(pool *plan.PoolReport) (keys []string, actions []v1alpha1.Action) {
	object := pool.Object
	add := func(verb v1alpha1.Verb, digest, reason string, distinction ...string) {
		digest = v1alpha1.Fit(digest, v1alpha1.MaxWord)
		keys = append(keys, strings.TrimSpace(strings.Join(append([]string{string(verb), digest}, distinction...), " ")))
		actions = append(actions, v1alpha1.Action{Verb: verb, Digest: digest, Reason: reason})
	}
	if object.Spec.Rollout.Paused {
		add(v1alpha1.VerbPause, "", object.PauseReason())
	}
	if image := object.Spec.Image; image != nil && image.ApprovedDigest != "" {
		add(v1alpha1.VerbApprove, image.ApprovedDigest, "")
	}
	for _, rejection := range object.Rejections() {
		add(v1alpha1.VerbReject, rejection.Digest, rejection.Reason)
	}
	if pin, pinned := object.Pin(); pinned {
		add(v1alpha1.VerbPin, v1alpha1.DigestOf(pin.Image), "")
	}
	if emergency := pool.Expedite; emergency.Digest != "" {
		add(v1alpha1.VerbExpedite, emergency.Digest, emergency.Reason, emergency.Until.UTC().Format(time.RFC3339))
	}
	if pool.Retry != "" {
		add(v1alpha1.VerbRetry, "", "", pool.Retry)
	}
	return keys, actions
}

// updateActions enters what has come into force, and what has ceased to be.
func updateActions(status *v1alpha1.BootcNodePoolStatus, pool *plan.PoolReport, now time.Time) {
	if pool.Object.Unreadable != "" {
		return // What was left out has not been undone.
	}
	keys, actions := inForce(pool)
	earlier := status.Actions
	enter := func(action v1alpha1.Action) {
		action.At = metav1.NewTime(now.Truncate(time.Second))
		status.Actions = prepend(status.Actions, signed(action, v1alpha1.BylineOf(pool.Object, action.Verb), earlier))
	}
	for _, key := range status.InForce {
		verb, rest, _ := strings.Cut(key, " ")
		digest, _, _ := strings.Cut(rest, " ")
		renewed := slices.ContainsFunc(actions, func(action v1alpha1.Action) bool { return string(action.Verb) == verb && action.Digest == digest })
		if opposite := opposites[v1alpha1.Verb(verb)]; opposite != "" && !renewed {
			enter(v1alpha1.Action{Verb: opposite, Digest: digest})
		}
	}
	for i, key := range keys {
		if !slices.Contains(status.InForce, key) {
			enter(actions[i])
		}
	}
	status.InForce, status.Actions = keys, withHolds(status.Actions, pool.Holds)
}

// signed gives an action its byline, unless an earlier entry has that, or may have had.
func signed(action v1alpha1.Action, byline v1alpha1.Byline, earlier []v1alpha1.Action) v1alpha1.Action {
	used := slices.ContainsFunc(earlier, func(entry v1alpha1.Action) bool {
		return entry.Verb == action.Verb && entry.By == byline.By && entry.At.Time.Equal(byline.At)
	})
	forgotten := len(earlier) == v1alpha1.MaxActions && byline.At.Before(earlier[len(earlier)-1].At.Time)
	if byline.By != "" && !used && !forgotten {
		action.At, action.By, action.Reason = metav1.NewTime(byline.At), byline.By, cmp.Or(action.Reason, byline.Reason)
	}
	return action
}

// withHolds gives all nodes of one command one entry. A change is reported until its BootcNode has it, and is entered once.
func withHolds(actions []v1alpha1.Action, changes []plan.HoldChange) []v1alpha1.Action {
	for _, change := range changes {
		action, node := change.Action, change.Action.Nodes[0]
		last := slices.IndexFunc(actions, func(entry v1alpha1.Action) bool { return slices.Contains(entry.Nodes, node) })
		if last >= 0 && actions[last].Verb == action.Verb {
			continue
		}
		later := actions
		if last >= 0 {
			later = actions[:last]
		}
		i := slices.IndexFunc(later, func(entry v1alpha1.Action) bool { return sameCommand(&entry, &change) })
		switch {
		case i < 0:
			actions = prepend(actions, signed(action, change.Byline, actions))
		case len(actions[i].Nodes) < v1alpha1.MaxActionNodes:
			actions = slices.Clone(actions)
			actions[i].Nodes = append(slices.Clip(actions[i].Nodes), node)
		case !actions[i].MoreNodes:
			actions = slices.Clone(actions)
			actions[i].MoreNodes = true
		}
	}
	return actions
}

func sameCommand(entry *v1alpha1.Action, change *plan.HoldChange) bool {
	switch action, byline := &change.Action, &change.Byline; {
	case entry.Verb != action.Verb:
		return false
	case entry.By == "":
		return entry.Reason == action.Reason && byline.At.Before(entry.At.Time) && action.At.Sub(entry.At.Time) < sameSitting
	default:
		return entry.Reason == cmp.Or(action.Reason, byline.Reason) && entry.By == byline.By && entry.At.Time.Equal(byline.At)
	}
}

func prepend(actions []v1alpha1.Action, action v1alpha1.Action) []v1alpha1.Action {
	return append([]v1alpha1.Action{action}, actions[:min(len(actions), v1alpha1.MaxActions-1)]...)
}

// newHolds reports whether the record lacks a change that is about to leave no other trace.
func newHolds(pool *plan.PoolReport) bool {
	stored := pool.Object.Status.Actions
	return len(pool.Holds) > 0 && pool.WriteError == "" && pool.Object.Unreadable == "" && !reflect.DeepEqual(withHolds(stored, pool.Holds), stored)
}
