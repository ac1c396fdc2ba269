package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bootlace/controller/api/v1alpha1"
)

func newRejectCommand(e *env) *cobra.Command {
	var name, reason string
	command := e.poolVerb(&cobra.Command{
		Use:   "reject POOL [DIGEST|VERSION]",
		Short: "Never boot an image, and take the nodes that run it back",
		Long: "Never boot an image, by default the pool's target. Its rollout stops, and the nodes that\n" +
			"took it go back at once, whatever the windows say. Pools that come after this one leave it too.",
		Args: withImageArg(&name),
	}, needingImage(func(pool *v1alpha1.BootcNodePool) (edit, error) { return reject(pool, name, reason) }))
	addReason(command, &reason)
	return command
}

func addReason(command *cobra.Command, reason *string) {
	command.Flags().StringVar(reason, "reason", "", "Why, for status and history")
}

func reject(pool *v1alpha1.BootcNodePool, name, reason string) (edit, error) {
	target, waiting := targetOf(pool), waitingIn(pool)
	digest, err := findDigest(pool, cmp.Or(name, target, waiting))
	switch {
	case name == "" && target != "" && waiting != "":
		return edit{}, fmt.Errorf("name the image: the target of pool %s is %s, and %s waits", pool.Name, nameImage(pool, target), nameImage(pool, waiting))
	case name == "" && err != nil:
		return edit{}, fmt.Errorf("pool %s has no target yet; name a digest", pool.Name)
	case err != nil:
		return edit{}, err
	}
	change, err := addRejection(pool, digest, reason)
	return change.unless(reason == "" && slices.ContainsFunc(pool.Rejections(), isFor(digest)), "pool "+pool.Name+" has rejected "+nameImage(pool, digest)+" already"), err
}

func addRejection(pool *v1alpha1.BootcNodePool, digest, reason string) (edit, error) {
	rejections := append(slices.DeleteFunc(pool.Rejections(), isFor(digest)), v1alpha1.Rejection{Digest: digest, Reason: v1alpha1.Fit(reason, v1alpha1.MaxWord)})
	if len(rejections) > v1alpha1.MaxRejections {
		return edit{}, fmt.Errorf("pool %s has %d rejections, which is the limit. Lift an old one first: kubectl bootlace unreject %[1]s %[3]s", pool.Name, len(rejections)-1, rejections[0].Digest)
	}
	outcome := []string{"pool " + pool.Name + ": " + nameImage(pool, digest) + " rejected"}
	if pool.Steered().Spec.Rollout.Paused {
		outcome = append(outcome, "The pool is paused: no node goes back until you resume it")
	}
	return edit{fields: append(setRejections(pool, rejections), byline(v1alpha1.VerbReject)), guarded: true, outcome: outcome}, nil
}

// setRejections changes the spec, and the annotation, which has the reasons and which no sync from Git undoes.
// One that the spec alone has stays that way, so that Git can still lift it.
func setRejections(pool *v1alpha1.BootcNodePool, rejections []v1alpha1.Rejection) []field {
	var digests []any
	var lines []string
	for _, rejection := range rejections {
		fromGit := rejection.Reason == "" && slices.Contains(pool.Spec.Image.RejectedDigests, rejection.Digest) &&
			!strings.Contains(pool.Annotations[v1alpha1.RejectedAnnotation], rejection.Digest)
		if v1alpha1.IsDigest(rejection.Digest) {
			if digests = append(digests, rejection.Digest); !fromGit {
				lines = append(lines, rejection.String())
			}
		}
	}
	inSpec, annotated := field{path: []string{"spec", "image", "rejectedDigests"}}, annotation(v1alpha1.RejectedAnnotation, nil)
	if len(digests) > 0 {
		inSpec.value = digests
	}
	if len(lines) > 0 {
		annotated.value = strings.Join(lines, "\n")
	}
	return []field{inSpec, annotated}
}

func newUnrejectCommand(e *env) *cobra.Command {
	var name string
	return e.poolVerb(&cobra.Command{
		Use:   "unreject POOL [DIGEST|VERSION]",
		Short: "Lift a rejection",
		Long:  "Lift a rejection. If the pool has rejected the image by itself, this is also a retry.",
		Args:  withImageArg(&name),
	}, needingImage(func(pool *v1alpha1.BootcNodePool) (edit, error) { return unreject(pool, name, e.now()) }))
}

func unreject(pool *v1alpha1.BootcNodePool, name string, now time.Time) (edit, error) {
	rejected := slices.DeleteFunc(slices.Sorted(maps.Keys(versionsOf(pool))), func(digest string) bool { return !rejects(pool, digest) })
	switch {
	case len(rejected) == 0:
		return edit{}.unless(true, "pool "+pool.Name+" has rejected no image"), nil
	case name == "" && len(rejected) > 1:
		for i, digest := range rejected {
			rejected[i] = nameImage(pool, digest)
		}
		return edit{}, fmt.Errorf("name the image: pool %s has rejected %s", pool.Name, strings.Join(rejected, ", "))
	}
	digest, err := findDigest(pool, cmp.Or(name, rejected[0]))
	if err != nil {
		return edit{}, err
	}
	subject := "pool " + pool.Name + ": " + nameImage(pool, digest)
	change := edit{fields: setRejections(pool, slices.DeleteFunc(pool.Rejections(), isFor(digest))), guarded: true, outcome: []string{subject + " is no longer rejected"}}
	change.fields = append(change.fields, byline(v1alpha1.VerbUnreject))
	if slices.Contains(pool.Status.RejectedDigests, digest) || slices.Contains(pool.Status.FailedDigests, digest) {
		change.fields = append(change.fields, retryFields(now)...)
	}
	if pin, pinned := pool.Pin(); pinned {
		change.outcome = append(change.outcome, "To follow "+pin.Over+" again: kubectl bootlace unpin "+pool.Name)
	}
	return change.unless(!rejects(pool, digest), subject+" is not rejected"), nil
}
