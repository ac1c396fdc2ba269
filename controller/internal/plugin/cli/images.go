package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/internal/registry"
	"bootlace/controller/plan"
)

// digestPrefix is a digest in full, or as short as status shows it.
var digestPrefix = regexp.MustCompile(`^sha256:[0-9a-f]{12,64}$`)

// withImageArg checks the arguments POOL [DIGEST|VERSION], and keeps the second.
func withImageArg(name *string) cobra.PositionalArgs {
	return cobra.MatchAll(cobra.RangeArgs(1, 2), func(_ *cobra.Command, args []string) error {
		if len(args) < 2 {
			return nil
		}
		*name = args[1]
		return checkImageName(*name)
	})
}

func checkImageName(name string) error {
	if name == "" || strings.HasPrefix(strings.ToLower(name), "sha256:") && !digestPrefix.MatchString(name) {
		return fmt.Errorf("%q is no digest: give sha256: and 12 to 64 lower-case hex digits, or a version", name)
	}
	return nil
}

// versionsOf has every digest that the pool knows of, with its version if that is known too.
func versionsOf(pool *v1alpha1.BootcNodePool) map[string]string {
	versions := map[string]string{}
	for _, rejection := range pool.Rejections() {
		versions[rejection.Digest] = ""
	}
	for _, digest := range append([]string{pool.Status.AvailableDigest}, pool.Status.RejectedDigests...) {
		versions[digest] = ""
	}
	for _, image := range pool.Status.Seen.Images {
		versions[image.Digest] = image.Version()
	}
	for _, rollout := range pool.Status.History {
		digest := v1alpha1.DigestOf(rollout.Image)
		versions[digest] = cmp.Or(versions[digest], rollout.Version)
	}
	delete(versions, "")
	return versions
}

// findDigest takes a whole digest at its word. A short one, or a version, must be of one image that the pool knows.
func findDigest(pool *v1alpha1.BootcNodePool, name string) (string, error) {
	if v1alpha1.IsDigest(name) {
		return name, nil
	}
	var found []string
	for digest, version := range versionsOf(pool) {
		if version == name || digestPrefix.MatchString(name) && strings.HasPrefix(digest, name) {
			found = append(found, digest)
		}
	}
	switch slices.Sort(found); len(found) {
	case 0:
		return "", fmt.Errorf("pool %s knows no image %s; give its whole digest, or one that status or history shows", pool.Name, name)
	case 1:
		return found[0], nil
	default:
		return "", fmt.Errorf("pool %s knows %d images %s; give one of %s", pool.Name, len(found), name, strings.Join(found, ", "))
	}
}

func nameImage(pool *v1alpha1.BootcNodePool, digest string) string {
	return plan.NameImage(digest, versionsOf(pool)[digest])
}

// targetOf is empty for a reference that has not been resolved.
func targetOf(pool *v1alpha1.BootcNodePool) string {
	ref := pool.Steered().Spec.Image.Ref
	if pool.Status.TargetRef != ref {
		return v1alpha1.DigestOf(ref)
	}
	return pool.Status.TargetDigest
}

// waitingIn returns a digest that is newer than the pool's target, and not rejected; empty if there is none.
func waitingIn(pool *v1alpha1.BootcNodePool) string {
	seen := &pool.Status.Seen
	if newest := seen.Newest(); newest != nil && seen.Ref == pool.Steered().Spec.Image.Ref && newest.Digest != targetOf(pool) && !rejects(pool, newest.Digest) {
		return newest.Digest
	}
	return pool.Status.AvailableDigest
}

func rejects(pool *v1alpha1.BootcNodePool, digest string) bool {
	return slices.Contains(pool.Status.RejectedDigests, digest) || slices.ContainsFunc(pool.Rejections(), isFor(digest))
}

func isFor(digest string) func(v1alpha1.Rejection) bool {
	return func(rejection v1alpha1.Rejection) bool { return rejection.Digest == digest }
}

func rejectedError(pool *v1alpha1.BootcNodePool, digest string) error {
	return fmt.Errorf("pool %s has rejected %s. To lift that: kubectl bootlace unreject %[1]s %[3]s", pool.Name, nameImage(pool, digest), view.Short(digest))
}

// byDigest names that image in the pool's own repository.
func byDigest(pool *v1alpha1.BootcNodePool, digest string) (string, error) {
	ref, err := registry.ParseReference(pool.Steered().Spec.Image.Ref)
	return ref.Repository + "@" + digest, err
}

// needingImage refuses a pool that has none.
func needingImage(decide func(*v1alpha1.BootcNodePool) (edit, error)) func(*v1alpha1.BootcNodePool) (edit, error) {
	return func(pool *v1alpha1.BootcNodePool) (edit, error) {
		if pool.Spec.Image == nil {
			return edit{}, noImageError(pool)
		}
		return decide(pool)
	}
}
