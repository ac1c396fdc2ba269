package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/plan/status"
)

func newApproveCommand(e *env) *cobra.Command {
	var expected string
	return e.poolVerb(&cobra.Command{
		Use:   "approve POOL [DIGEST|VERSION]",
		Short: "Roll out the digest that waits for approval",
		Long: "Roll out the digest that waits for approval. Name it, as status does or in\n" +
			"full, to make sure that the tag has not moved since you looked.",
		Args: withImageArg(&expected),
	}, needingImage(func(pool *v1alpha1.BootcNodePool) (edit, error) { return approve(pool, expected) }))
}

// approve takes the digest that waits, if that is the expected one.
func approve(pool *v1alpha1.BootcNodePool, expected string) (edit, error) {
	image, digest := pool.Steered().Spec.Image, pool.Status.AvailableDigest
	if expected != "" && !digestPrefix.MatchString(expected) {
		var err error
		if expected, err = findDigest(pool, expected); err != nil {
			return edit{}, err
		}
	}
	switch {
	case image.Approval != v1alpha1.ApprovalManual:
		return edit{}, fmt.Errorf("pool %s needs no approval: its image.approval is not Manual", pool.Name)
	case v1alpha1.DigestOf(image.Ref) != "":
		return edit{}, fmt.Errorf("pool %s needs no approval: its image.ref is pinned to a digest", pool.Name)
	case expected != "" && strings.HasPrefix(image.ApprovedDigest, expected):
		digest = image.ApprovedDigest
	case digest == "" && waitingIn(pool) != "":
		return edit{}, fmt.Errorf("%s is not offered for approval yet; 'kubectl bootlace status %s' says what it waits for", nameImage(pool, waitingIn(pool)), pool.Name)
	case digest == "":
		return edit{}, fmt.Errorf("no digest of pool %s waits for approval; 'kubectl bootlace refresh %[1]s' checks its tag", pool.Name)
	case !strings.HasPrefix(digest, expected):
		return edit{}, fmt.Errorf("pool %s waits for approval of %s, not of %s", pool.Name, digest, expected)
	}
	return setApproved(pool, digest)
}

func setApproved(pool *v1alpha1.BootcNodePool, digest string) (edit, error) {
	if rejects(pool, digest) {
		return edit{}, rejectedError(pool, digest)
	}
	subject := "pool " + pool.Name + ": " + view.Short(digest)
	change := edit{fields: []field{{[]string{"spec", "image", "approvedDigest"}, digest}, byline(v1alpha1.VerbApprove)}, guarded: true, outcome: []string{subject + " approved"}}
	if image := pool.Status.Seen.Find(digest); image != nil && (image.Build != nil || image.Signature.Signer != "") {
		change.outcome = append(change.outcome, "It is "+status.DescribeImage(image))
	}
	return change.unless(digest == pool.Spec.Image.ApprovedDigest, subject+" is approved already"), nil
}
