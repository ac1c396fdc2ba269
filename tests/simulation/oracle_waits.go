package simulation

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// checkExplained has the part of P7 that holds for every plan.
func (o *oracle) checkExplained(next *plan.Plan, now time.Time) {
	if !next.WakeAt.IsZero() && !next.WakeAt.After(now) {
		o.w.fail("P7", "a plan asks for a pass in the past")
	}
	for i := range next.Pools {
		for j := range next.Pools[i].Nodes {
			if node := &next.Pools[i].Nodes[j]; node.Phase.Behind() && (node.Wait == "" || node.Detail == "" && node.Wait != plan.WaitPool) {
				o.w.fail("P7", "%s is %q, and does not say what it waits for", node.Name, node.Phase)
			}
		}
	}
}

// checkReasons judges a cluster at rest: each pool has converged, or gives a reason
// that is true. It reports whether all have converged.
func (o *oracle) checkReasons() (converged bool) {
	converged = true
	for _, name := range o.w.pools.names() {
		pool := o.w.pools.get(name)
		state := conditionOf(pool.Status.Conditions, v1alpha1.ConditionUpToDate)
		switch {
		case pool.Status.ObservedGeneration != pool.Generation:
			o.w.fail("P7", "pool %s has not answered its spec", name)
		case state.Status == metav1.ConditionTrue:
			o.checkConverged(pool)
		case state.Message == "" || !o.hasCause(pool, state):
			o.w.fail("P7", "pool %s waits with no cause: %s: %s", name, state.Reason, state.Message)
		default:
			converged = false
		}
	}
	return converged
}

func (o *oracle) selected(pool *v1alpha1.BootcNodePool) []*machine {
	return slices.DeleteFunc(slices.Clone(o.w.machines), func(m *machine) bool {
		return m.node == nil || m.node.Labels[poolLabel] != pool.Name
	})
}

func (o *oracle) checkConverged(pool *v1alpha1.BootcNodePool) {
	for _, m := range o.selected(pool) {
		node := o.w.bootcNodes.get(m.name)
		switch {
		case held(m.node) || m.faulty():
		case node == nil || node.Spec.Pool != pool.Name || m.daemon == nil:
			o.w.fail("P7", "pool %s is up to date, but %s has not joined it", pool.Name, m.name)
		case pool.Spec.Image != nil && m.booted != o.target(pool):
			o.w.fail("P4", "pool %s is up to date, but %s runs %s", pool.Name, m.name, m.booted)
		case m.staged != nil || m.rollbackQueued:
			o.w.fail("P3", "pool %s is up to date, but %s has an abandoned image waiting", pool.Name, m.name)
		case m.truth.mark != nil:
			o.w.fail("P5", "pool %s is up to date, but %s is still marked", pool.Name, m.name)
		}
	}
}

// hasCause reports whether the world bears out the reason that a pool gives.
func (o *oracle) hasCause(pool *v1alpha1.BootcNodePool, state metav1.Condition) bool {
	switch state.Reason {
	case v1alpha1.ReasonPaused:
		return pool.Spec.Rollout.Paused
	case v1alpha1.ReasonRolloutHalted, v1alpha1.ReasonRolledBack:
		onHold := slices.ContainsFunc(o.selected(pool), func(m *machine) bool { return held(m.node) })
		return o.harmed && (!strings.Contains(state.Message, "being rolled back") || pool.Spec.Rollout.Paused || onHold || o.anyFault())
	case v1alpha1.ReasonTagResolutionError:
		return o.w.registryDown
	case v1alpha1.ReasonAwaitingApproval:
		spec := pool.Spec.Image
		return spec.Approval == v1alpha1.ApprovalManual && pool.Status.AvailableDigest != spec.ApprovedDigest &&
			(o.w.registryDown || pool.Status.AvailableDigest == o.w.image(spec.Ref).digest)
	case v1alpha1.ReasonWaitingForWindow:
		return !windowOpen(pool, o.w.now())
	case v1alpha1.ReasonInvalidSpec:
		return o.misordered(pool)
	case v1alpha1.ReasonWaitingForPool:
		return pool.Spec.Rollout.After != nil && (o.w.registryDown || !upToDate(o.w.pools.get(pool.Spec.Rollout.After[0])))
	case v1alpha1.ReasonDrainBlocked:
		return slices.ContainsFunc(o.w.machines, func(m *machine) bool { return m.drainBlocked })
	default:
		return o.anyFault() || o.harmed && o.failures || o.movedByHand(pool) ||
			state.Reason == v1alpha1.ReasonWaitingForBudget && o.harmed && slices.ContainsFunc(o.w.machines, o.awaitsPausedRepair)
	}
}

// target is the image that an up-to-date pool must run. While its tag cannot be resolved, that is the last one known.
func (o *oracle) target(pool *v1alpha1.BootcNodePool) *image {
	if o.w.registryDown && conditionOf(pool.Status.Conditions, v1alpha1.ConditionDegraded).Reason == v1alpha1.ReasonTagResolutionError {
		return o.w.image(pool.Status.TargetDigest)
	}
	return o.w.image(pool.Spec.Image.Ref)
}

// misordered reports whether a pool comes after one that is missing, or that comes after it.
func (o *oracle) misordered(pool *v1alpha1.BootcNodePool) bool {
	earlier := o.w.pools.get(otherPool(pool.Name))
	return pool.Spec.Rollout.After != nil && (earlier == nil || earlier.Spec.Rollout.After != nil)
}

// awaitsPausedRepair reports whether a node has a share of the common budget that its paused pool cannot give back.
func (o *oracle) awaitsPausedRepair(m *machine) bool {
	if m.truth.mark == nil || o.w.clusterBudget == nil {
		return false
	}
	pool := o.w.pools.get(m.truth.mark.Pool)
	return pool != nil && pool.Spec.Rollout.Paused
}

func (o *oracle) anyFault() bool {
	return o.w.hooksFail || slices.ContainsFunc(o.w.machines, (*machine).faulty)
}

// movedByHand reports whether a host has left its pool's target without a permit, which no retry undoes.
func (o *oracle) movedByHand(pool *v1alpha1.BootcNodePool) bool {
	return slices.ContainsFunc(o.selected(pool), func(m *machine) bool {
		return m.truth.strayed == m.booted && pool.Spec.Image != nil && m.rollback.digest == pool.Status.TargetDigest
	})
}
