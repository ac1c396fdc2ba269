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
	target, status := inspect.Target(pool.Steered(), now).Digest, &pool.Status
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
	pin, pinned := pool.Pin()
	if pin.Image = previous.Image; !pinned {
		pin.Over = pool.Spec.Image.Ref
	}
	outcome := []string{"pool " + pool.Name + " pinned to " + name, "To follow " + pin.Over + " again: kubectl bootlace unpin " + pool.Name}
	if pool.Steered().Spec.Rollout.Paused {
		outcome = append(outcome, "The pool is paused: no node goes back until you resume it")
	}
	return edit{fields: setPin(pin.Image, pin.String()), guarded: true, outcome: outcome}, nil
}

func unpin(pool *v1alpha1.BootcNodePool) (edit, error) {
	pin, pinned := pool.Pin()
	if !pinned {
		lapsed := edit{fields: []field{annotation(v1alpha1.PinAnnotation, nil)}, outcome: []string{"pool " + pool.Name + " is not pinned by a rollback"}}
		return lapsed.unless(pool.Annotations[v1alpha1.PinAnnotation] == "", lapsed.outcome[0]), nil
	}
	return edit{fields: setPin(pin.Over, nil), guarded: true, outcome: []string{"pool " + pool.Name + " follows " + pin.Over + " again"}}, nil
}

func setPin(ref string, mark any) []field {
	return []field{{[]string{"spec", "image", "ref"}, ref}, annotation(v1alpha1.PinAnnotation, mark)}
}
