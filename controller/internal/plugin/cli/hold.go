package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

func newHoldCommand(e *env) *cobra.Command {
	var reason string
	var length time.Duration
	var until time.Time
	command := e.nodesVerb(&cobra.Command{
		Use: "hold", Short: "Keep rollouts away from nodes",
		Example: "  kubectl bootlace hold worker-3 worker-7 --for 48h --reason 'disk swap'",
		PreRunE: func(command *cobra.Command, _ []string) error {
			if !command.Flags().Changed("for") {
				return nil
			}
			if until = e.now().Add(length); length <= 0 {
				return fmt.Errorf("--for is %s, and must be more than 0", length)
			}
			return nil
		},
	}, func(node *corev1.Node) (edit, error) {
		return hold(node, v1alpha1.Hold{Until: until, Reason: reason}, e.now()), nil
	})
	command.Flags().DurationVar(&length, "for", 0, "How long the hold lasts, such as 48h; unset, until it is lifted")
	addReason(command, &reason)
	return command
}

// hold keeps an earlier hold's reason, unless it is given one, and never shortens that hold.
func hold(node *corev1.Node, wanted v1alpha1.Hold, now time.Time) edit {
	earlier, held := marks.HoldOf(node, now)
	if held {
		wanted.Reason = cmp.Or(wanted.Reason, earlier.Reason)
		if !wanted.Until.IsZero() && (earlier.Until.IsZero() || earlier.Until.After(wanted.Until)) {
			wanted.Until = earlier.Until
		}
	}
	wanted.Reason = v1alpha1.Fit(wanted.Reason, v1alpha1.MaxWord)
	outcome := ""
	if !wanted.Until.IsZero() {
		outcome = " until " + wanted.Until.In(now.Location()).Format("2006-01-02 15:04 MST")
	}
	change := edit{fields: []field{annotation(v1alpha1.HoldAnnotation, wanted.String()), byline(v1alpha1.VerbHold)}, outcome: []string{"node " + node.Name + " held" + outcome}}
	return change.unless(held && wanted.String() == earlier.String(), "node "+node.Name+" is held already"+outcome)
}

func newUnholdCommand(e *env) *cobra.Command {
	var reason string
	command := e.nodesVerb(&cobra.Command{Use: "unhold", Short: "Let held nodes take part in rollouts again"},
		func(node *corev1.Node) (edit, error) { return unhold(node, reason, e.now()), nil })
	addReason(command, &reason)
	return command
}

func unhold(node *corev1.Node, reason string, now time.Time) edit {
	signed := annotation(v1alpha1.VerbUnhold.BylineAnnotation(), signature{reason})
	change := edit{fields: []field{annotation(v1alpha1.HoldAnnotation, nil), signed}, outcome: []string{"node " + node.Name + " is no longer held"}}
	return change.unless(!marks.Held(node, now), "node "+node.Name+" is not held")
}
