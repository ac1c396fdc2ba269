package cli

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/plan/marks"
)

// newVerbs returns the commands that make one edit to a pool or a Node.
func newVerbs(e *env) []*cobra.Command {
	return []*cobra.Command{
		e.poolVerb(&cobra.Command{Use: "pause POOL", Short: "Undo drains and start no reboot; downloads go on, and a reboot that has begun finishes"}, pause),
		e.poolVerb(&cobra.Command{Use: "resume POOL", Short: "Let a paused pool go on"}, resume),
		e.poolVerb(&cobra.Command{Use: "retry POOL", Short: "Forget a pool's failed nodes and rejected digests, and try again"}, e.retry),
		e.poolVerb(&cobra.Command{Use: "refresh POOL", Short: "Check a pool's tag for a new digest now"}, e.refresh),
		e.poolVerb(&cobra.Command{
			Use:   "rollback POOL",
			Short: "Pin a pool to the image that it ran before",
			Long: "Pin image.ref to the last digest in the history that completed, and is neither\n" +
				"the target nor rejected. That starts a rollout like any other: it keeps to the\n" +
				"pool's windows, budget and hooks. A second rollback may undo the first.\n" +
				"The pin outlasts a sync from Git, until unpin or until image.ref names another image.",
		}, func(pool *v1alpha1.BootcNodePool) (edit, error) { return rollBack(pool, e.now()) }),
		e.poolVerb(&cobra.Command{Use: "unpin POOL", Short: "Follow the reference again that a rollback has overridden"}, unpin),
		newApproveCommand(e),
		e.nodeVerb(&cobra.Command{Use: "hold NODE", Short: "Keep rollouts away from a node"}, hold),
		e.nodeVerb(&cobra.Command{Use: "unhold NODE", Short: "Let a held node take part in rollouts again"}, unhold),
	}
}

// setPaused changes the spec, as any release of the controller reads it, and the annotation, which no sync from Git undoes.
func setPaused(paused bool, mark any) []field {
	return []field{{[]string{"spec", "rollout", "paused"}, paused}, annotation(v1alpha1.PausedAnnotation, mark)}
}

func pause(pool *v1alpha1.BootcNodePool) (edit, error) {
	change := edit{fields: setPaused(true, "true"), outcome: []string{"pool " + pool.Name + " paused"}}
	return change.unless(pool.Annotations[v1alpha1.PausedAnnotation] == "true", "pool "+pool.Name+" is paused already"), nil
}

func resume(pool *v1alpha1.BootcNodePool) (edit, error) {
	change := edit{fields: setPaused(false, nil), outcome: []string{"pool " + pool.Name + " resumed"}}
	return change.unless(!pool.Steered().Spec.Rollout.Paused, "pool "+pool.Name+" is not paused"), nil
}

func (e *env) retry(pool *v1alpha1.BootcNodePool) (edit, error) {
	return request(v1alpha1.RetryAnnotation, e.now(), "pool "+pool.Name+" will try again"), nil
}

func (e *env) refresh(pool *v1alpha1.BootcNodePool) (edit, error) {
	if pool.Spec.Image == nil {
		return edit{}, noImageError(pool)
	}
	return request(v1alpha1.RefreshAnnotation, e.now(), "pool "+pool.Name+" will check its image now"), nil
}

// request gives an annotation a value that it has not had.
func request(key string, now time.Time, outcome string) edit {
	return edit{fields: []field{annotation(key, now.UTC().Format(time.RFC3339Nano))}, outcome: []string{outcome}}
}

func noImageError(pool *v1alpha1.BootcNodePool) error {
	return fmt.Errorf("pool %s has no spec.image", pool.Name)
}

// digestPrefix is a digest in full, or as short as status shows it.
var digestPrefix = regexp.MustCompile(`^sha256:[0-9a-f]{12,64}$`)

func newApproveCommand(e *env) *cobra.Command {
	var expected string
	return e.poolVerb(&cobra.Command{
		Use:   "approve POOL [DIGEST]",
		Short: "Roll out the digest that waits for approval",
		Long: "Roll out the digest that waits for approval. Give DIGEST, in full or as status\n" +
			"shows it, to make sure that the tag has not moved since you looked.",
		Args: cobra.MatchAll(cobra.RangeArgs(1, 2), func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return nil
			}
			if expected = args[1]; !digestPrefix.MatchString(expected) {
				return fmt.Errorf("%q is no digest: give sha256: and 12 to 64 lower-case hex digits", expected)
			}
			return nil
		}),
	}, func(pool *v1alpha1.BootcNodePool) (edit, error) { return approve(pool, expected) })
}

// approve takes the digest that waits, if it begins with expected.
func approve(pool *v1alpha1.BootcNodePool, expected string) (edit, error) {
	image, digest := pool.Steered().Spec.Image, pool.Status.AvailableDigest
	switch {
	case image == nil:
		return edit{}, noImageError(pool)
	case image.Approval != v1alpha1.ApprovalManual:
		return edit{}, fmt.Errorf("pool %s needs no approval: its image.approval is not Manual", pool.Name)
	case v1alpha1.DigestOf(image.Ref) != "":
		return edit{}, fmt.Errorf("pool %s needs no approval: its image.ref is pinned to a digest", pool.Name)
	case expected != "" && strings.HasPrefix(image.ApprovedDigest, expected):
		digest = image.ApprovedDigest
	case digest == "":
		return edit{}, fmt.Errorf("no digest of pool %s waits for approval; 'kubectl bootlace refresh %[1]s' checks its tag", pool.Name)
	case !strings.HasPrefix(digest, expected):
		return edit{}, fmt.Errorf("pool %s waits for approval of %s, not of %s", pool.Name, digest, expected)
	}
	subject := "pool " + pool.Name + ": " + view.Short(digest)
	change := edit{fields: []field{{[]string{"spec", "image", "approvedDigest"}, digest}}, guarded: true, outcome: []string{subject + " approved"}}
	return change.unless(digest == image.ApprovedDigest, subject+" is approved already"), nil
}

func hold(node *corev1.Node) (edit, error) {
	value := "true"
	if marks.Held(node) {
		value = node.Annotations[v1alpha1.HoldAnnotation] // It may be someone's reason for the hold.
	}
	change := edit{fields: []field{annotation(v1alpha1.HoldAnnotation, value)}, outcome: []string{"node " + node.Name + " held"}}
	return change.unless(marks.Held(node), "node "+node.Name+" is held already"), nil
}

func unhold(node *corev1.Node) (edit, error) {
	change := edit{fields: []field{annotation(v1alpha1.HoldAnnotation, nil)}, outcome: []string{"node " + node.Name + " is no longer held"}}
	return change.unless(!marks.Held(node), "node "+node.Name+" is not held"), nil
}
