package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// checkGates judges a new slot by the rules of "Whose turn it is" in docs/rollouts.md.
func (o *oracle) checkGates(granted plan.Slot, known *plan.Snapshot) {
	for _, node := range known.Nodes {
		out := slotOf(*o.ledger, node.Name) != nil ||
			!granted.Repair && node.Object != nil && readyStatus(node.Object) != corev1.ConditionTrue && !held(node.Object)
		if out && node.Name != granted.Node && node.Object != nil && o.w.machine(node.Name).controlPlane && o.w.machine(granted.Node).controlPlane {
			o.w.fail("P1", "control-plane node %s got a slot while %s is out", granted.Node, node.Name)
		}
	}
	if granted.Repair || granted.Rollback {
		return
	}
	pool := poolIn(known, granted.Pool).Object
	if !windowOpen(pool, known.Now) {
		o.w.fail("P1", "%s got a slot outside the windows of pool %s", granted.Node, pool.Name)
	}
	for _, name := range pool.Spec.Rollout.After {
		if granted.Action == "" && !finished(poolIn(known, name), known, pool.Status.History) {
			o.w.fail("P1", "%s got a slot before pool %s was up to date", granted.Node, name)
		}
	}
}

// checkWindowAtPermit judges a permit to reboot: a window that closes during the drain forbids it.
func (o *oracle) checkWindowAtPermit(change plan.BootcNodeChange, known *plan.Snapshot) {
	slot := slotOf(known.Ledger, change.Node)
	if slot != nil && !slot.Repair && !slot.Rollback && !windowOpen(poolIn(known, slot.Pool).Object, known.Now) {
		o.w.fail("P2", "%s got a permit outside the windows of pool %s", change.Node, slot.Pool)
	}
}

func poolIn(known *plan.Snapshot, name string) *plan.Pool {
	for i := range known.Pools {
		if known.Pools[i].Object.Name == name {
			return &known.Pools[i]
		}
	}
	return nil
}

// finished reports whether an earlier pool's nodes run its target, and its tag was resolved during the later pool's rollout.
func finished(earlier *plan.Pool, known *plan.Snapshot, later []v1alpha1.Rollout) bool {
	if earlier == nil || earlier.Object.Spec.Image == nil {
		return earlier != nil
	}
	if !earlier.Target.Pinned && (len(later) == 0 || earlier.Target.ResolvedAt.Before(later[0].StartedAt.Time)) {
		return false
	}
	return earlier.Object.DeletionTimestamp != nil || !slices.ContainsFunc(known.Nodes, func(node plan.Node) bool {
		return node.Object != nil && node.Bootc != nil && node.Object.Labels[poolLabel] == earlier.Object.Name && !held(node.Object) &&
			node.Bootc.Spec.Pool == earlier.Object.Name && node.Bootc.Spec.ReleaseRequestedAt == nil && node.Bootc.Spec.NodeUID == node.Object.UID &&
			!node.Bootc.Status.Booted.Is(earlier.Target.Digest)
	})
}

// windowOpen reads the schedules that the simulation draws: in UTC, and ending by midnight.
func windowOpen(pool *v1alpha1.BootcNodePool, now time.Time) bool {
	rollout, day, clock := &pool.Spec.Rollout, now.UTC().Format("Mon"), now.UTC().Format("15:04")
	frozen := slices.ContainsFunc(rollout.Freezes, func(f v1alpha1.Freeze) bool { return !now.Before(f.From.Time) && now.Before(f.Until.Time) })
	return !frozen && (len(rollout.Windows) == 0 || slices.ContainsFunc(rollout.Windows, func(w v1alpha1.Window) bool {
		return (len(w.Days) == 0 || slices.Contains(w.Days, v1alpha1.Weekday(day))) && w.Start <= clock && (clock < w.End || w.End == "00:00")
	}))
}

// checkTarget judges a change to the digest that a pool's status names.
func (o *oracle) checkTarget(before, after *v1alpha1.BootcNodePool) {
	image, digest := after.Spec.Image, after.Status.TargetDigest
	o.targets[[2]string{after.Name, digest}] = true
	switch {
	case image == nil || before == nil || before.Status.TargetDigest == digest:
	case digest == "":
		o.w.fail("P9", "pool %s lost its target", after.Name)
	case image.Approval == v1alpha1.ApprovalManual && v1alpha1.DigestOf(image.Ref) == "" && digest != image.ApprovedDigest:
		o.w.fail("P3", "pool %s took %s, which is not approved", after.Name, o.w.image(digest))
	}
}

// checkDesiredImage allows a node only a target that its pool has stored, or the image that it ran before.
func (o *oracle) checkDesiredImage(before, after *v1alpha1.BootcNodeSpec) {
	if image := after.DesiredImage; image != "" && image != before.DesiredImage && image != after.Previous.Image &&
		!o.targets[[2]string{after.Pool, v1alpha1.DigestOf(image)}] {
		o.w.fail("P3", "a node is to download %s, which was never the target of pool %s", o.w.image(image), after.Pool)
	}
}
