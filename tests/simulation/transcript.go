package simulation

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func (w *world) heading(text string) {
	if w.acting = admin; w.transcript != nil {
		fmt.Fprintf(w.transcript, "== %s\n", text)
	}
}

// logf adds a line with the step, the time, and who acts.
func (w *world) logf(format string, args ...any) {
	if w.transcript != nil {
		fmt.Fprintf(w.transcript, "%4d %s %-11s %s\n", w.steps, w.now().UTC().Format(time.TimeOnly), w.acting, fmt.Sprintf(format, args...))
	}
}

func bootName(boot v1alpha1.Boot) string {
	if boot.SoftReboots == 0 {
		return boot.ID
	}
	return fmt.Sprintf("%s+%d", boot.ID, boot.SoftReboots)
}

// words joins the phrases whose condition holds.
type words []string

func (p *words) addIf(holds bool, format string, args ...any) {
	if holds {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

func (p *words) String() string { return cmp.Or(strings.Join(*p, ", "), "nothing") }

func describeSpec(spec *v1alpha1.BootcNodePoolSpec) string {
	rollout, text := &spec.Rollout, &words{}
	text.addIf(true, "budget %s, %s after %d, %s if blocked", rollout.MaxUnavailable, rollout.OnFailure, rollout.MaxFailures, spec.Disruption.Drain.OnBlocked)
	text.addIf(spec.Image == nil, "no image")
	if spec.Image != nil {
		text.addIf(v1alpha1.DigestOf(spec.Image.Ref) == "", "following %s", spec.Image.Ref)
		text.addIf(spec.Image.Approval == v1alpha1.ApprovalManual, "manual approval")
	}
	text.addIf(rollout.After != nil, "after %s", rollout.After)
	text.addIf(rollout.Windows != nil, "%d windows", len(rollout.Windows))
	text.addIf(rollout.Paused, "paused")
	text.addIf(rollout.Freezes != nil, "a freeze")
	text.addIf(rollout.Canary != nil, "a canary")
	text.addIf(rollout.MinReadySeconds > 0, "minReadySeconds")
	text.addIf(rollout.TopologyKey != "", "zones")
	text.addIf(spec.Hooks.PreDrain != nil, "hooks")
	text.addIf(spec.Disruption.RebootPolicy == v1alpha1.AllowSoftReboot, "soft reboots")
	text.addIf(spec.GlobalPullSecret.Enabled, "the global pull secret")
	return text.String()
}

func (w *world) describeLedger(stored *plan.Ledger) string {
	if stored == nil {
		return "no content"
	}
	text := &words{}
	for _, slot := range stored.Slots {
		purpose := cmp.Or(string(slot.Action), w.image(slot.Digest).String())
		if slot.Repair {
			purpose += " as a repair"
		}
		text.addIf(true, "slot %s of %s for %s", slot.ID, slot.Node, purpose)
	}
	for _, failure := range stored.Failures {
		text.addIf(true, "%s %s", failure.Node, failure.Cause)
	}
	for _, canary := range stored.Canaries {
		text.addIf(true, "canary %s (passed: %t)", canary.Node, canary.Passed)
	}
	for _, skip := range stored.Skips {
		text.addIf(true, "%s skipped", skip.Node)
	}
	return text.String()
}

func (w *world) logLedger(before, after *plan.Ledger) {
	if w.transcript != nil && w.describeLedger(before) != w.describeLedger(after) {
		w.logf("the ledger has %s", w.describeLedger(after))
	}
}

func (w *world) logNodeChange(change plan.NodeChange) {
	if w.transcript == nil {
		return
	}
	if made := markOf(change.After); made != nil {
		w.logf("%s %s under %s", change.Step, change.After.Name, made.ID)
	} else {
		w.logf("%s %s", change.Step, change.After.Name)
	}
}

func (w *world) logBootcNodeChange(change plan.BootcNodeChange) {
	if w.transcript == nil {
		return
	}
	text := &words{}
	if change.After != nil {
		spec := &change.After.Spec
		text.addIf(change.Before == nil, "pool %s", spec.Pool)
		text.addIf(spec.DesiredImage != "", "%s %s", w.image(spec.DesiredImage), spec.DesiredImageState)
		text.addIf(spec.UseRollback, "from the rollback")
		for _, given := range []*v1alpha1.Permit{spec.Permit, spec.RestartPermit} {
			if given != nil {
				text.addIf(true, "permit %s to %s in %s", given.ID, given.Action, bootName(given.Boot))
			}
		}
		text.addIf(spec.RevokedPermit != "", "%s revoked", spec.RevokedPermit)
	}
	w.logf("%s %s: %s", change.Step, change.Node, text)
}

func describeHost(status *v1alpha1.BootcNodeStatus) string {
	text, kubelet := &words{}, &status.KubeletCredentials
	if status.Booted != nil {
		text.addIf(true, "%s on %s in %s", conditionOf(status.Conditions, v1alpha1.ConditionIdle).Reason, status.Booted.Version, bootName(status.Boot))
	}
	degraded := conditionOf(status.Conditions, v1alpha1.ConditionDegraded)
	text.addIf(degraded.Status == metav1.ConditionTrue, "%s", degraded.Reason)
	text.addIf(kubelet.State != "", "kubelet's file %s", kubelet.State)
	text.addIf(kubelet.Restarting != "", "restarting under %s", kubelet.Restarting)
	text.addIf(kubelet.HandledPermit != "", "done with %s", kubelet.HandledPermit)
	text.addIf(true, "generation %d", status.ObservedGeneration)
	return text.String()
}

func (w *world) logHostStatus(before, after *v1alpha1.BootcNodeStatus) {
	if w.transcript != nil && describeHost(before) != describeHost(after) {
		w.logf("reports %s", describeHost(after))
	}
}

func (w *world) logPoolStatus(before, after *v1alpha1.BootcNodePool) {
	was, is := conditionOf(before.Status.Conditions, v1alpha1.ConditionUpToDate), conditionOf(after.Status.Conditions, v1alpha1.ConditionUpToDate)
	if w.transcript != nil && (was.Reason != is.Reason || was.Message != is.Message) {
		w.logf("pool %s is %s: %s", after.Name, is.Reason, is.Message)
	}
}
