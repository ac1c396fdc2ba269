package invariants

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// The rules of this file: each request gives exactly one reboot, and every preDrain hook is followed by its finally hook.

// steering are the annotations by which people ask things of a Node, and the answer to one.
var steering = regexp.MustCompile(`^bootc\.dev/(hold|reboot|rebooted|\w+-by)$`)

func requestOn(object *corev1.Node) string {
	if value := object.Annotations[v1alpha1.RebootAnnotation]; value != object.Annotations[v1alpha1.RebootedAnnotation] {
		return value
	}
	return ""
}

func (n *node) noteRequest(seen time.Time) {
	if value := n.object.Annotations[v1alpha1.RebootAnnotation]; value != n.request {
		n.request, n.requestedAt = value, seen
	}
}

// requestHasNoRebootYet excuses one of which all word was lost: with a BootcNode, or with a slot that a person cut short.
func (c *Checker) requestHasNoRebootYet(e permitted) string {
	if e.permit.Request == "" && e.permit.Action == v1alpha1.ActionReboot {
		return "permit " + e.permit.ID + " answers no request"
	}
	for _, p := range e.permits {
		if p.Request != "" && p.Request == e.permit.Request && !p.downFrom.IsZero() && p.Boot.ID != e.permit.Boot.ID && !p.erased && !p.abandoned {
			return fmt.Sprintf("permits %s and %s are both for request %q", p.ID, e.permit.ID, p.Request)
		}
	}
	return ""
}

func (c *Checker) answerFollowsReboot(e nodeWritten) string {
	answer := e.object.Annotations[v1alpha1.RebootedAnnotation]
	if answer != "" && answer != e.before.Annotations[v1alpha1.RebootedAnnotation] && (e.boot().Began.Before(e.requestedAt) || answer != e.request) {
		return fmt.Sprintf("request %q is answered, and the host has not booted since it was made", answer)
	}
	return ""
}

func (c *Checker) requestsAreMet(e atRest) string {
	for _, n := range c.selectedBy(e.pool) {
		if e.upToDate.Status == metav1.ConditionTrue && !held(n.object) && (requestOn(n.object) != "" || outdated(n.object)) {
			return "it is up to date, but " + n.name + " awaits a reboot, or is still tainted"
		}
	}
	return ""
}

func outdated(object *corev1.Node) bool {
	return slices.ContainsFunc(object.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == v1alpha1.OutdatedTaint })
}

func (c *Checker) onlyAnOutdatedNodeIsExempt(e granted) string {
	if e.slot.Outdated && !outdated(e.known.Node(e.name).Object) {
		return "it got a slot outside the budget, and has no taint"
	}
	return ""
}

// preDrain is a hook's run that no finally hook has followed.
type preDrain struct {
	pool string
	at   time.Time
	// tried means that one has, and has failed.
	tried bool
}

// HookRan takes the end of a hook's Job.
func (c *Checker) HookRan(run plan.HookRun, passed bool, at time.Time) {
	switch n := c.node(run.Node); {
	case run.Point == plan.PreDrain:
		n.preDrains = append(n.preDrains, preDrain{pool: run.Pool, at: at})
	case run.Point == plan.Finally && passed:
		n.preDrains = slices.DeleteFunc(n.preDrains, func(earlier preDrain) bool { return earlier.pool == run.Pool })
	case run.Point == plan.Finally:
		c.finallyFailed[run.Pool] = true
		for i := range n.preDrains {
			n.preDrains[i].tried = n.preDrains[i].tried || n.preDrains[i].pool == run.Pool
		}
	}
}

// finallyHasRun allows for a node that is still on its way, and for a hook that fails.
func (c *Checker) finallyHasRun(e atRest) string {
	return c.missedFinally(func(n *node, run preDrain) bool {
		return run.pool == e.name && (e.upToDate.Status == metav1.ConditionTrue || n.mark == nil && c.slotOf(n.name) == nil && !run.tried) &&
			run.at.After(e.object.CreationTimestamp.Time)
	})
}

func (c *Checker) finallyOutlastsThePool(uninstalled) string {
	return c.missedFinally(func(_ *node, run preDrain) bool { return !run.tried })
}

// missedFinally excuses a debt that went with the ledger, and a deposed leader's late hook.
func (c *Checker) missedFinally(due func(*node, preDrain) bool) string {
	for _, n := range c.nodes {
		for _, run := range n.preDrains {
			if due(n, run) && !c.hadRivals && c.ledgerLostAt.Before(run.at.Add(-time.Minute)) {
				return "no finally hook has followed the preDrain hook of " + n.name
			}
		}
	}
	return ""
}

// putOff reports whether a request waits for its next attempt, which may come long after its cause has gone.
func (c *Checker) putOff() bool {
	return c.ledger != nil && slices.ContainsFunc(c.ledger.Skips, func(skip plan.Skip) bool { return skip.Request != "" })
}

// awaitsRetry reports whether a hook has failed after a requested reboot, which keeps the node cordoned.
func (c *Checker) awaitsRetry() bool {
	return c.ledger != nil && slices.ContainsFunc(c.ledger.Slots, func(slot plan.Slot) bool { return slot.HookFailure != "" })
}
