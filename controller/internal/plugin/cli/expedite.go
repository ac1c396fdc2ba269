package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// maxEmergency keeps a slip from turning the windows off for good.
const maxEmergency = 7 * 24 * time.Hour

func newExpediteCommand(e *env) *cobra.Command {
	var name, reason string
	var length time.Duration
	var cancel bool
	command := e.poolVerb(&cobra.Command{
		Use:   "expedite POOL [DIGEST|VERSION]",
		Short: "Roll out one image now, whatever the windows, freezes and minimum age say",
		Long: "For one image, by default the newest, and for a time, windows, freezes and the minimum age do not\n" +
			"apply. Budgets, drains, health gates, approval, promotion and signatures still do.",
		Example: "  kubectl bootlace expedite workers --for 4h --reason CVE-2027-1234",
		Args:    withImageArg(&name),
		PreRunE: func(*cobra.Command, []string) error {
			if length <= 0 || length > maxEmergency {
				return fmt.Errorf("--for is %s, and must be more than 0 and at most %.0fh", length, maxEmergency.Hours())
			}
			return nil
		},
	}, needingImage(func(pool *v1alpha1.BootcNodePool) (edit, error) {
		if cancel {
			change := edit{fields: []field{annotation(v1alpha1.ExpediteAnnotation, nil), byline(v1alpha1.VerbUnexpedite)}, outcome: []string{"pool " + pool.Name + " has no emergency"}}
			return change.unless(pool.Annotations[v1alpha1.ExpediteAnnotation] == "", change.outcome[0]), nil
		}
		return expedite(pool, name, e.now().Add(length), reason)
	}))
	command.Flags().DurationVar(&length, "for", 4*time.Hour, "How long the emergency lasts")
	command.Flags().BoolVar(&cancel, "cancel", false, "End the emergency now")
	addReason(command, &reason)
	return command
}

func expedite(pool *v1alpha1.BootcNodePool, name string, until time.Time, reason string) (edit, error) {
	if name = cmp.Or(name, waitingIn(pool)); name == "" && pool.Status.UpdateAvailable {
		name = targetOf(pool)
	}
	if name == "" {
		return edit{}, fmt.Errorf("pool %s has nothing to roll out. If you have just pushed, give the digest, or run 'kubectl bootlace refresh %[1]s' first", pool.Name)
	}
	digest, err := findDigest(pool, name)
	if err != nil {
		return edit{}, err
	}
	if rejects(pool, digest) {
		return edit{}, rejectedError(pool, digest)
	}
	value := v1alpha1.Expedite{Digest: digest, Until: metav1.NewTime(until), Reason: v1alpha1.Fit(reason, v1alpha1.MaxWord)}
	change := edit{fields: []field{annotation(v1alpha1.ExpediteAnnotation, value.String()), byline(v1alpha1.VerbExpedite)}}
	change.outcome = []string{"pool " + pool.Name + ": " + nameImage(pool, digest) + " is expedited until " + until.Format("2006-01-02 15:04 MST")}
	if spec := pool.Steered().Spec; spec.Rollout.Paused {
		change.outcome = append(change.outcome, "The pool is paused: no node takes it until you resume that")
	}
	return change, nil
}
