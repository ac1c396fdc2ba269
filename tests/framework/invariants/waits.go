package invariants

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

type (
	// planned is a plan, and its time.
	planned struct {
		*plan.Plan
		now time.Time
	}
	// atRest is emitted for every pool of a cluster in which nothing is under way.
	atRest struct {
		*pool
		upToDate metav1.Condition
		now      time.Time
	}
	// uninstalled is a cluster at rest whose pools were all deleted.
	uninstalled struct{}
)

func (planned) subject() string     { return "a plan" }
func (uninstalled) subject() string { return "the cluster" }

// Planned takes a leader's plan.
func (c *Checker) Planned(next *plan.Plan, now time.Time) { c.emit(planned{next, now}) }

// AtRest checks that each pool is up to date, or reports a cause that is really present.
func (c *Checker) AtRest(now time.Time) {
	for _, p := range slices.Clone(c.pools) {
		if p.exists() {
			c.emit(atRest{p, p.upToDate(), now})
		}
	}
}

// Uninstalled checks a cluster that has come to rest after its pools were deleted.
func (c *Checker) Uninstalled() { c.emit(uninstalled{}) }

func (p *pool) upToDate() metav1.Condition {
	return condition(p.object.Status.Conditions, v1alpha1.ConditionUpToDate)
}

func (c *Checker) planExplainsWaits(e planned) string {
	if !e.WakeAt.IsZero() && !e.WakeAt.After(e.now) {
		return "it asks for a pass in the past"
	}
	for i := range e.Pools {
		for _, n := range e.Pools[i].Nodes {
			if (n.Behind || n.Request) && (n.Wait == "" || n.Detail == "" && n.Wait != plan.WaitPool) {
				return fmt.Sprintf("%s is %q, and does not say what it waits for", n.Name, n.Phase)
			}
		}
	}
	return ""
}

func (c *Checker) upToDateIsTrue(e atRest) string {
	if e.upToDate.Status != metav1.ConditionTrue {
		return ""
	}
	for _, n := range c.selectedBy(e.pool) {
		switch host := c.truth.Host(n.name); {
		case held(n.object) || host.Faulty:
		case n.bootc == nil || n.bootc.Spec.Pool != e.name || !host.HasDaemon:
			return fmt.Sprintf("it is up to date, but %s has not joined it", n.name)
		case e.object.Spec.Image != nil && !runs(n.boot(), c.dueTarget(e.object)):
			return fmt.Sprintf("it is up to date, but %s runs %s", n.name, n.boot().Image)
		case host.Staged != "" || !runs(n.boot(), host.Next):
			return fmt.Sprintf("it is up to date, but %s has an abandoned image waiting", n.name)
		case n.mark != nil:
			return fmt.Sprintf("it is up to date, but %s is still marked", n.name)
		}
	}
	return ""
}

// dueTarget is what is behind the pool's reference or, while it says that it cannot resolve that, its last target.
func (c *Checker) dueTarget(object *v1alpha1.BootcNodePool) string {
	if c.truth.Faults().RegistryDown && condition(object.Status.Conditions, v1alpha1.ConditionDegraded).Reason == v1alpha1.ReasonTagResolutionError {
		return object.Status.TargetDigest
	}
	return c.truth.Resolve(object.Spec.Image.Ref)
}

func (c *Checker) selectedBy(p *pool) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.object == nil || !selects(p.object, n.object) })
}

func (c *Checker) reasonHasCause(e atRest) string {
	switch state := e.upToDate; {
	case e.object.Status.ObservedGeneration != e.object.Generation:
		return "it has not answered its spec"
	case state.Status != metav1.ConditionTrue && (state.Message == "" || !c.hasCause(e)):
		return fmt.Sprintf("no cause is present for %s: %s", state.Reason, state.Message)
	}
	return ""
}

func (c *Checker) hasCause(e atRest) bool {
	faults, rollout, image := c.truth.Faults(), &e.object.Spec.Rollout, e.object.Spec.Image
	anyFault := faults.HooksFail || faults.Harmed && (c.putOff() || c.awaitsRetry()) || slices.ContainsFunc(c.nodes, func(n *node) bool { return c.truth.Host(n.name).Faulty })
	switch e.upToDate.Reason {
	case v1alpha1.ReasonPaused:
		return rollout.Paused
	case v1alpha1.ReasonRolloutHalted, v1alpha1.ReasonRolledBack:
		onHold := slices.ContainsFunc(c.selectedBy(e.pool), func(n *node) bool { return held(n.object) })
		return (faults.Harmed || len(image.RejectedDigests) > 0) && (!strings.Contains(e.upToDate.Message, "being rolled back") || rollout.Paused || onHold || anyFault || c.rollbackFailed(e.name))
	case v1alpha1.ReasonHookError:
		return c.finallyFailed[e.name]
	case v1alpha1.ReasonTagResolutionError:
		return faults.RegistryDown
	case v1alpha1.ReasonAwaitingApproval:
		available := e.object.Status.AvailableDigest
		return image.Approval == v1alpha1.ApprovalManual && available != image.ApprovedDigest && available != "" && !rejectedBy(e.object, available)
	case v1alpha1.ReasonWaitingForWindow:
		return !windowOpen(e.object, e.now)
	case v1alpha1.ReasonInvalidSpec:
		return c.Misordered(e.name)
	case v1alpha1.ReasonWaitingForPool:
		return len(rollout.After) > 0 && (faults.RegistryDown || !c.promotionIsDue(e.pool, c.truth.Resolve(image.Ref)))
	case v1alpha1.ReasonDigestRejected:
		return faults.RegistryDown || c.barred(e.pool, c.truth.Resolve(image.Ref)) || e.object.Status.TargetDigest != c.truth.Resolve(image.Ref) && strings.Contains(e.upToDate.Message, "withdrawn")
	case v1alpha1.ReasonWaitingForSignature:
		return image.Verify != nil && (faults.RegistryDown || !c.truth.Signed(c.truth.Resolve(image.Ref)) || !c.truth.Signed(cmp.Or(e.object.Status.TargetDigest, c.truth.Resolve(image.Ref))))
	case v1alpha1.ReasonWaitingForAge:
		return false // Every age is shorter than the time that a cluster gets to come to rest.
	case v1alpha1.ReasonWaitingForQuorum:
		return slices.ContainsFunc(c.nodes, func(n *node) bool {
			host := c.truth.Host(n.name)
			return host.Member && (host.Faulty || n.object == nil)
		})
	case v1alpha1.ReasonDrainBlocked:
		return slices.ContainsFunc(c.nodes, func(n *node) bool { return c.truth.Host(n.name).DrainBlocked })
	default:
		// A paused pool cannot give back the share of the common budget that a repair holds.
		pausedRepair := c.allowed.MaxUnavailable < plan.MaxSlots && slices.ContainsFunc(c.nodes, func(n *node) bool {
			return n.mark != nil && c.pool(n.mark.Pool).exists() && c.pool(n.mark.Pool).object.Spec.Rollout.Paused
		})
		owedByEarlierPool := slices.ContainsFunc(c.pools, func(p *pool) bool {
			return c.finallyFailed[p.name] && strings.Contains(e.upToDate.Message, "the finally hooks of pool "+p.name)
		})
		return anyFault || owedByEarlierPool || c.MovedByHand(e.name) || faults.Harmed && (c.hadFailures || e.upToDate.Reason == v1alpha1.ReasonWaitingForBudget && pausedRepair)
	}
}

// rollbackFailed reports whether a node that could not go back still has its slot, and so may keep others from going.
func (c *Checker) rollbackFailed(pool string) bool {
	return c.ledger != nil && slices.ContainsFunc(c.ledger.Failures, func(f plan.Failure) bool {
		return f.Pool == pool && f.Cause == plan.RollbackFailed && c.slotOf(f.Node) != nil
	})
}

// Misordered reports whether a pool comes after one that is missing, or that comes after it.
func (c *Checker) Misordered(name string) bool {
	return slices.ContainsFunc(c.pool(name).object.Spec.Rollout.After, func(earlier string) bool {
		return !c.pool(earlier).exists() || slices.Contains(c.pool(earlier).object.Spec.Rollout.After, name)
	})
}

// MovedByHand reports whether a host has left the pool's target without a permit, which no retry undoes.
func (c *Checker) MovedByHand(name string) bool {
	p := c.pool(name)
	return p.object.Spec.Image != nil && slices.ContainsFunc(c.selectedBy(p), func(n *node) bool {
		return n.strayed() && c.truth.Host(n.name).Rollback == p.object.Status.TargetDigest
	})
}

func (c *Checker) nothingIsLeft(uninstalled) string {
	var left []string
	if slices.ContainsFunc(c.pools, (*pool).exists) {
		left = append(left, "a pool")
	}
	if c.ledger != nil && !c.ledger.Equal(plan.Ledger{}) {
		left = append(left, fmt.Sprintf("the ledger's %+v", *c.ledger))
	}
	for _, n := range c.nodes {
		if n.bootc != nil {
			left = append(left, "BootcNode "+n.name)
		}
		if n.object != nil && (managed(n.object) || n.mark != nil || n.object.Annotations[v1alpha1.RebootedAnnotation] != "") { // All other marks were checked at each write.
			left = append(left, fmt.Sprintf("on Node %s: %q", n.name, marksOn(n.object)))
		}
		if marks, next := c.truth.HostMarks(n.name), c.truth.Host(n.name).Next; !n.outOfReach && (len(marks) > 0 || !runs(n.boot(), next)) {
			left = append(left, fmt.Sprintf("on host %s, which would boot %s: %q", n.name, next, marks))
		}
	}
	return strings.Join(left, "; ")
}
