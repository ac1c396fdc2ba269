package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"bootlace/controller/api/v1alpha1"
)

func newRollbackCommand(e *env) *cobra.Command {
	var to, reason string
	command := e.poolVerb(&cobra.Command{
		Use:   "rollback POOL",
		Short: "Reject a pool's target, and pin the pool to the image that it ran before",
		Long: "Reject the pool's target, and pin image.ref to the last digest that completed. Nodes go back at once,\n" +
			"whatever the windows say. After a pool's first rollout there is no pin: each goes back to what it ran.\n" +
			"The pin outlasts a sync from Git, until unpin or until image.ref names another image.",
		PreRunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("to") {
				return checkImageName(to)
			}
			return nil
		},
	}, needingImage(func(pool *v1alpha1.BootcNodePool) (edit, error) { return rollBack(pool, to, reason) }))
	command.Flags().StringVar(&to, "to", "", "The digest or version to go back to")
	addReason(command, &reason)
	return command
}

func rollBack(pool *v1alpha1.BootcNodePool, to, reason string) (change edit, _ error) {
	// A reference that never resolved has no target, so the way back is to what still runs.
	target := targetOf(pool)
	image, err := wayBack(pool, target, to)
	if err != nil {
		return change, err
	}
	if target != "" {
		if change, err = addRejection(pool, target, cmp.Or(reason, "rolled back by hand")); err != nil {
			return change, err
		}
	}
	if image == "" {
		change.outcome = append(change.outcome, "Each node that took it goes back to the image that it ran before")
		return change, nil
	}
	pinned := pinTo(pool, image)
	return edit{fields: append(change.fields, pinned.fields...), guarded: true, outcome: append(change.outcome, pinned.outcome...)}, nil
}

// wayBack is empty if the pool has completed no other digest.
func wayBack(pool *v1alpha1.BootcNodePool, target, to string) (image string, err error) {
	if to != "" {
		switch to, err = findDigest(pool, to); {
		case err != nil:
			return "", err
		case to == target:
			return "", fmt.Errorf("%s is the target of pool %s already", nameImage(pool, to), pool.Name)
		case rejects(pool, to):
			return "", rejectedError(pool, to)
		}
	}
	for _, rollout := range pool.Status.History {
		digest := v1alpha1.DigestOf(rollout.Image)
		if digest == to || to == "" && rollout.Outcome == v1alpha1.OutcomeCompleted && digest != target && !rejects(pool, digest) {
			return rollout.Image, nil
		}
	}
	switch {
	case to != "":
		return byDigest(pool, to)
	case target == "":
		return "", fmt.Errorf("pool %s has no target to leave, and no earlier image to go back to. Set spec.image.ref yourself", pool.Name)
	default:
		return "", nil
	}
}

func pinTo(pool *v1alpha1.BootcNodePool, image string) edit {
	pin, pinned := pool.Pin()
	if pin.Image = image; !pinned {
		pin.Over = pool.Spec.Image.Ref
	}
	return edit{fields: append(setPin(pin.Image, pin.String()), byline(v1alpha1.VerbPin)), guarded: true, outcome: []string{
		"pool " + pool.Name + " pinned to " + nameImage(pool, v1alpha1.DigestOf(image)), "To follow " + pin.Over + " again: kubectl bootlace unpin " + pool.Name,
	}}
}

func unpin(pool *v1alpha1.BootcNodePool) (edit, error) {
	pin, pinned := pool.Pin()
	if !pinned {
		lapsed := edit{fields: []field{annotation(v1alpha1.PinAnnotation, nil)}, outcome: []string{"pool " + pool.Name + " is not pinned by a rollback or a promotion"}}
		return lapsed.unless(pool.Annotations[v1alpha1.PinAnnotation] == "", lapsed.outcome[0]), nil
	}
	return edit{fields: append(setPin(pin.Over, nil), byline(v1alpha1.VerbUnpin)), guarded: true, outcome: []string{"pool " + pool.Name + " follows " + pin.Over + " again"}}, nil
}

func setPin(ref string, mark any) []field {
	return []field{{[]string{"spec", "image", "ref"}, ref}, annotation(v1alpha1.PinAnnotation, mark)}
}
