package plan

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// detachTimeout bounds the wait for volumes, since those of DaemonSets never detach.
const detachTimeout = 2 * time.Minute

// Drain asks for a cordoned node's pods to be evicted.
type Drain struct {
	Node   string
	SlotID string
	// KeepEmptyDirs makes pods that have one block the drain.
	KeepEmptyDirs bool
	// EvictUnmanaged keeps pods with no owner from blocking it.
	EvictUnmanaged bool
	// Force deletes the pods that would block it.
	Force bool
}

// NewDrain returns a node's drain as the pool's options have it, with no slot and no force.
func NewDrain(node string, pool *v1alpha1.BootcNodePoolSpec) Drain {
	options := &pool.Disruption.Drain
	return Drain{Node: node, EvictUnmanaged: options.DeleteUnmanagedPods, KeepEmptyDirs: options.DeleteEmptyDirData != nil && !*options.DeleteEmptyDirData}
}

// handleDrain cordons the node, has its pods evicted, and then gives the permit.
func handleDrain(n *node) outcome {
	slot, repair := n.slot, n.slot.Kind().In(repairs)
	if !marks.Cordoned(n.Object, slot.ID) {
		n.changeNode(StepCordon, func(node *corev1.Node) { marks.Cordon(node, slot.mark()) })
		if (slot.PreDrainPassed > 0 || repair) && slot.CordonedAt.IsZero() {
			slot.CordonedAt = n.pass.now
		}
		return waitFor(WaitDrain, "draining")
	}

	timeout, options := seconds(n.pool.spec.Rollout.DrainTimeoutSeconds), n.pool.spec.Disruption.Drain
	overdue := timeout > 0 && n.pass.reached(cmp.Or(slot.CordonedAt, slot.GrantedAt).Add(timeout+time.Second))
	drain := NewDrain(n.Name, n.pool.spec)
	drain.SlotID, drain.Force = slot.ID, overdue && options.OnBlocked == v1alpha1.BlockedForce
	n.pass.plan.Drains = append(n.pass.plan.Drains, drain)
	switch {
	case n.Drain.SlotID != slot.ID:
		return waitFor(WaitDrain, "draining")
	case n.Drain.Done:
		return n.finishDrain()
	case overdue && options.OnBlocked == v1alpha1.BlockedSkip && !repair && n.maySkip():
		n.skipDrain(timeout)
		return moveTo(stageAbort)
	default:
		return n.awaitPods(overdue, timeout)
	}
}

func (n *node) awaitPods(overdue bool, timeout time.Duration) outcome {
	waiting := waitFor(WaitDrain, "draining: "+n.Drain.Detail)
	if n.Drain.Blocked {
		waiting.wait = WaitDrainBlocked
	}
	n.spec.OverdueDrain = ""
	if overdue {
		n.spec.OverdueDrain = n.Drain.Detail
		waiting.problem = "not drained within " + timeout.String() + ": " + n.Drain.Detail
	}
	return waiting
}

// finishDrain gives the permit to a node whose pods are gone.
func (n *node) finishDrain() outcome {
	n.spec.OverdueDrain = ""
	attached := len(n.Object.Status.VolumesAttached) > 0
	if attached && n.slot.DrainedAt.IsZero() {
		n.slot.DrainedAt = n.pass.now
	}
	switch detachedBy := n.slot.DrainedAt.Add(detachTimeout); {
	case attached && !n.pass.reached(detachedBy):
		return waitUntil(WaitDrain, "drained, waiting for its volumes to detach", detachedBy)
	case n.pool.resolving():
		return waitFor(WaitPool, "")
	case !n.hasStaged(n.slot.Digest):
		return waitFor(WaitDaemon, "drained, waiting for its daemon to report")
	case !n.slot.Kind().In(repairs) && !n.readyInThisBoot():
		return waitFor(WaitNotReady, "drained, but not Ready")
	default:
		n.givePermit()
		return moveTo(stageReboot)
	}
}
