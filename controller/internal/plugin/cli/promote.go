package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

func newPromoteCommand(e *env) *cobra.Command {
	var fromContext string
	var from *v1alpha1.BootcNodePool
	v := &verb[*v1alpha1.BootcNodePool]{env: e, kind: poolGVK, get: getPool}
	v.decide = needingImage(func(to *v1alpha1.BootcNodePool) (edit, error) { return promote(from, to) })
	v.choose = func(ctx context.Context, api client.Client, args []string) (_ []string, err error) {
		if fromContext != "" {
			if api, err = e.clientIn(fromContext); err != nil {
				return nil, fmt.Errorf("--from-context: %w", err)
			}
		}
		from, err = getPool(ctx, api, args[0])
		return args[1:], err
	}
	command := v.attach(&cobra.Command{
		Use:   "promote FROM TO",
		Short: "Give one pool the digest that another has completed",
		Long: "Give the pool TO the last digest that the pool FROM has completed. If TO follows a tag with\n" +
			"manual approval, and has seen that digest, it is approved. Otherwise TO is pinned to it.",
		Example: "  kubectl bootlace promote workers workers --from-context=staging --dry-run -o yaml",
		Args:    cobra.ExactArgs(2),
	})
	command.Flags().StringVar(&fromContext, "from-context", "", "The kubeconfig's context of the cluster that has FROM")
	utilruntime.Must(command.RegisterFlagCompletionFunc("from-context", e.completeContexts))
	return command
}

// lastCompleted prefers the target, which after a rollback is not the newest.
func lastCompleted(pool *v1alpha1.BootcNodePool) string {
	sound := slices.DeleteFunc(slices.Clone(pool.Status.CompletedDigests), func(digest string) bool {
		seen := pool.Status.Seen.Find(digest)
		return rejects(pool, digest) || seen != nil && seen.Withdrawn
	})
	switch {
	case slices.Contains(sound, pool.Status.TargetDigest):
		return pool.Status.TargetDigest
	case len(sound) > 0:
		return sound[len(sound)-1]
	default:
		return ""
	}
}

func promote(from, to *v1alpha1.BootcNodePool) (edit, error) {
	digest, spec, seen := lastCompleted(from), to.Steered().Spec.Image, to.Status.Seen.Images
	position := func(digest string) int {
		return slices.IndexFunc(seen, func(image v1alpha1.SeenImage) bool { return image.Digest == digest && !image.Withdrawn })
	}
	name, approves := nameImage(from, digest), spec.Approval == v1alpha1.ApprovalManual && v1alpha1.DigestOf(spec.Ref) == ""
	switch {
	case digest == "":
		return edit{}, fmt.Errorf("pool %s has completed no digest that it has not rejected; 'kubectl bootlace status %[1]s' says how far it is", from.Name)
	case rejects(to, digest):
		return edit{}, rejectedError(to, digest)
	case position(digest) >= 0 && position(digest) < position(targetOf(to)):
		return edit{}, fmt.Errorf("pool %s is past %s already. To go back: kubectl bootlace rollback %[1]s --to %[3]s", to.Name, name, digest)
	case approves && position(digest) >= 0:
		return setApproved(to, digest)
	case approves && from.Spec.Image != nil && from.Spec.Image.Ref == spec.Ref:
		return edit{}, fmt.Errorf("pool %s has not seen %s behind its tag; 'kubectl bootlace refresh %[1]s' checks that", to.Name, name)
	}
	image, err := byDigest(to, digest)
	change := pinTo(to, image)
	change.outcome[0] = "pool " + to.Name + " pinned to " + name
	return change.unless(v1alpha1.DigestOf(spec.Ref) == digest, "pool "+to.Name+" is pinned to "+name+" already"), err
}
