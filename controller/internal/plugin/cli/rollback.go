package cli

import (
	"fmt"
	"slices"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
)

// rollBack pins a pool to the last digest that completed, and is neither the target nor rejected.
func rollBack(pool *v1alpha1.BootcNodePool, now time.Time) (edit, error) {
	if pool.Spec.Image == nil {
		return edit{}, noImageError(pool)
	}
	// A reference that never resolved has no target, so the way back is to what still runs.
	target, status := inspect.Target(pool, now).Digest, &pool.Status
	i := slices.IndexFunc(status.History, func(rollout v1alpha1.Rollout) bool {
		digest := v1alpha1.DigestOf(rollout.Image)
		return rollout.Outcome == v1alpha1.OutcomeCompleted && digest != target && !slices.Contains(status.RejectedDigests, digest)
	})
	if i < 0 {
		return edit{}, fmt.Errorf("pool %s has no earlier image to go back to: its history has no completed rollout "+
			"of a digest that is neither the target nor rejected. Set spec.image.ref yourself", pool.Name)
	}
	previous := status.History[i]
	name := view.Short(v1alpha1.DigestOf(previous.Image))
	if previous.Version != "" {
		name += " (" + previous.Version + ")"
	}
	outcome := []string{"pool " + pool.Name + " pinned to " + name, "Its image.ref was " + pool.Spec.Image.Ref}
	if pool.Spec.Rollout.Paused {
		outcome = append(outcome, "The pool is paused: no node goes back until you resume it")
	}
	return edit{path: []string{"spec", "image", "ref"}, value: previous.Image, guarded: true, outcome: outcome}, nil
}
