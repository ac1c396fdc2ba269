package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

func newRebootCommand(e *env) *cobra.Command {
	var reason string
	var now, cancel bool
	command := e.nodesVerb(&cobra.Command{
		Use: "reboot", Short: "Have nodes drained and rebooted once, within their pool's budget and windows",
		Long: "Have nodes drained and rebooted once, under their pool's budget, windows, hooks and health gate.\n" +
			"A node comes back on the image that it runs, unless an update is on its way: the two then share one reboot.",
		Example: "  kubectl bootlace reboot --pool workers --reason 'BIOS 2.19' && kubectl bootlace wait workers",
	}, func(node *corev1.Node) (edit, error) {
		if cancel {
			return cancelReboot(node), nil
		}
		return reboot(node, v1alpha1.RebootRequest{Now: now, Reason: reason}, e.now())
	})
	command.Flags().BoolVar(&now, "now", false, "Do not wait for a window. A freeze, and all else, still applies")
	command.Flags().BoolVar(&cancel, "cancel", false, "Withdraw the request, unless the reboot has begun")
	addReason(command, &reason)
	command.MarkFlagsMutuallyExclusive("cancel", "now")
	command.MarkFlagsMutuallyExclusive("cancel", "reason")
	return command
}

func reboot(node *corev1.Node, request v1alpha1.RebootRequest, now time.Time) (edit, error) {
	if !marks.Managed(node) {
		return edit{}, fmt.Errorf("node %s is in no pool, so nothing would reboot it. A pool needs no image for that", node.Name)
	}
	change := edit{fields: []field{annotation(v1alpha1.RebootAnnotation, request.Value(now)), byline(v1alpha1.VerbReboot)}, outcome: []string{"node " + node.Name + " will be rebooted"}}
	if marks.Held(node, now) {
		change.outcome[0] += ", once it is no longer held"
	}
	return change, nil
}

func cancelReboot(node *corev1.Node) edit {
	change := edit{
		fields:  []field{annotation(v1alpha1.RebootAnnotation, nil), annotation(v1alpha1.VerbReboot.BylineAnnotation(), nil)},
		outcome: []string{"node " + node.Name + ": the request is withdrawn"},
	}
	return change.unless(marks.Request(node).ID == "", "node "+node.Name+" awaits no reboot")
}
