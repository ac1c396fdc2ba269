package invariants

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func (c *Checker) grantIsInWindow(e granted) string {
	emergency, _ := e.pool().Expedite()
	expedited := emergency.Digest == e.slot.Digest && e.known.Now.Before(emergency.Until.Time)
	now := e.slot.Action == v1alpha1.ActionReboot && strings.Contains(e.known.Node(e.name).Object.Annotations[v1alpha1.RebootAnnotation], " now:")
	if !e.slot.Repair && !e.slot.Rollback && !e.slot.Outdated && !expedited && (!now || frozen(e.pool(), e.known.Now)) && !windowOpen(e.pool(), e.known.Now) {
		return "it got a slot outside its pool's windows"
	}
	return ""
}

// permitIsInWindow holds because a window that closes during a drain aborts it.
func (c *Checker) permitIsInWindow(e permitted) string {
	if write := c.change.Write; write != nil {
		slot := slotIn(&write.Known.Ledger, e.name)
		if slot != nil && c.grantIsInWindow(granted{e.node, *slot, write.Known}) != "" {
			return "it got a permit outside its pool's windows"
		}
	}
	return ""
}

// windowOpen reads the schedules that the simulation draws: in UTC, and ending by midnight.
func windowOpen(pool *v1alpha1.BootcNodePool, now time.Time) bool {
	rollout, day, clock := &pool.Spec.Rollout, now.UTC().Format("Mon"), now.UTC().Format("15:04")
	return !frozen(pool, now) && (len(rollout.Windows) == 0 || slices.ContainsFunc(rollout.Windows, func(w v1alpha1.Window) bool {
		return (len(w.Days) == 0 || slices.Contains(w.Days, v1alpha1.Weekday(day))) && w.Start <= clock && (clock < w.End || w.End == "00:00")
	}))
}

func frozen(pool *v1alpha1.BootcNodePool, now time.Time) bool {
	return slices.ContainsFunc(pool.Spec.Rollout.Freezes, func(f v1alpha1.Freeze) bool { return !now.Before(f.From.Time) && now.Before(f.Until.Time) })
}

func (c *Checker) earlierPoolsAreDone(e granted) string {
	if e.slot.Repair || e.slot.Rollback || e.slot.Action != "" {
		return ""
	}
	history := e.pool().Status.History
	for _, name := range e.pool().Spec.Rollout.After {
		switch earlier := e.known.Pool(name); {
		case earlier.Object == nil:
			return "there is no pool " + name
		case earlier.Object.Spec.Image == nil, sameReference(earlier.Object, e.pool()):
		case !earlier.Target.Pinned && (len(history) == 0 || earlier.Target.ResolvedAt.Before(history[0].StartedAt.Time)):
			return fmt.Sprintf("the tag of pool %s was not resolved during this rollout", name)
		case slices.ContainsFunc(e.known.Nodes, func(other plan.Node) bool { return behind(other, earlier) }):
			return fmt.Sprintf("pool %s is not up to date", name)
		}
	}
	return ""
}

// behind reports whether the node belongs to the pool, stays in it, and has yet to take its target.
func behind(other plan.Node, pool *plan.Pool) bool {
	if other.Object == nil || other.Bootc == nil || held(other.Object) || !selects(pool.Object, other.Object) {
		return false
	}
	spec := &other.Bootc.Spec
	return spec.Pool == pool.Object.Name && spec.NodeUID == other.Object.UID && spec.ReleaseRequestedAt == nil && !other.Bootc.Status.Booted.Is(pool.Target.Digest, pool.Object.Status.TargetDigest)
}

// pool is the slot's, as its leader knew it.
func (e granted) pool() *v1alpha1.BootcNodePool { return e.known.Pool(e.slot.Pool).Object }
