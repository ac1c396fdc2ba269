package invariants

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// The rule of this file: a drain ends or says why not, and one that cannot end does not start.

// StallTime is how long a drain may go without progress before its pool must say so. Half a minute of it is for the saying.
const StallTime = 10*time.Minute + 30*time.Second

// undisturbed is emitted for every node, once nothing has held up the controller for StallTime.
type undisturbed struct {
	*node
	now time.Time
}

// Undisturbed checks the drains of a cluster in which nothing has held up the controller for StallTime.
func (c *Checker) Undisturbed(now time.Time) {
	for _, n := range c.nodes {
		c.emit(undisturbed{n, now})
	}
}

// draining reports whether the node is cordoned, has pods to lose, and has had no permit under its slot.
func (c *Checker) draining(n *node) bool {
	slot := c.slotOf(n.name)
	return slot != nil && n.inSlot(forReboot) && n.mark.ID == slot.ID && n.object.Spec.Unschedulable && len(c.evictablePods(n)) > 0 &&
		!slices.ContainsFunc(n.permits, func(p *permit) bool { return p.ID == slot.ID })
}

func (c *Checker) stuckDrainStallsItsPool(e undisturbed) string {
	if !c.draining(e.node) || e.now.Sub(e.mark.CordonedAt) < StallTime || e.now.Sub(e.podsChangedAt) < StallTime {
		return ""
	}
	pool := c.pool(e.mark.Pool)
	switch {
	case !pool.exists() || pool.object.DeletionTimestamp != nil:
	case pool.object.Spec.Rollout.Paused:
		if isReady(e.object) && !c.slotOf(e.name).Repair && !c.truth.Host(e.name).Unfit {
			return "it is still cordoned for a drain, though its pool is paused"
		}
	case condition(pool.object.Status.Conditions, v1alpha1.ConditionStalled).Status != metav1.ConditionTrue:
		return fmt.Sprintf("it has lost no pod for %s, and its pool is not Stalled", StallTime)
	}
	return ""
}

// drainCouldEnd knows one thing that never moves: a pod with no owner.
func (c *Checker) drainCouldEnd(e marked) string {
	pool, slot := c.pool(e.mark.Pool), c.slotOf(e.name)
	if e.renewed || !e.inSlot(forReboot) || slot == nil || slot.Repair || len(e.permits) > 0 || !pool.exists() {
		return ""
	}
	drain := &pool.object.Spec.Disruption.Drain
	for _, key := range c.evictablePods(e.node) {
		if len(c.pods[key].OwnerReferences) == 0 && !drain.DeleteUnmanagedPods && drain.OnBlocked != v1alpha1.BlockedForce {
			return "it is cordoned, though nothing may evict " + key
		}
	}
	return ""
}

func (c *Checker) podIsEvictedOnce(e evicted) string {
	if e.again && tolerant(e.pod) && e.pod.CreationTimestamp.After(e.mark.CordonedAt) && !c.change.Deleted && !c.hadRivals {
		return keyOf(e.pod) + " is evicted, though it replaced one that was, and tolerates the cordon"
	}
	return ""
}

func (c *Checker) pauseGivesNoPermit(e permitted) string {
	if write := c.change.Write; write != nil {
		if pool := write.Known.Pool(e.permit.pool).Object; pool != nil && pool.Spec.Rollout.Paused {
			return "it got a permit while its pool is paused"
		}
	}
	return ""
}
