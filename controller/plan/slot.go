package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/plan/marks"
)

// loadSlot takes the node's slot from the ledger, or else from its Node's mark.
func (n *node) loadSlot(ledger map[string]Slot) {
	slot, found := ledger[n.Name]
	n.inLedger = found
	if n.Object != nil {
		n.mark, _ = marks.SlotOf(n.Object)
	}
	if !found && n.marked() {
		slot, found = MarkedSlot(n.Object)
		n.assumeCurrent()
	}
	if found {
		n.slot = new(slot)
		n.pass.slots++
	}
}

// advanceSlot takes a node that has a slot toward its release.
func (n *node) advanceSlot() {
	if !n.restarting() {
		n.spec.RestartPermit = nil
	}
	if n.permit() != n.spec.RebootPermit {
		n.spec.RebootPermit = nil
	}
	if n.slot == nil {
		return
	}
	if n.Object == nil || n.Object.UID != n.slot.NodeUID {
		n.assumeCurrent()
		n.pass.plan.Orphaned = append(n.pass.plan.Orphaned, *n.slot)
		n.recordVacancy()
		n.freeSlot()
		return
	}
	n.noteMembers()
	switch {
	case !n.held:
		n.slot.HeldSince = metav1.Time{}
	case n.slot.HeldSince.IsZero():
		n.slot.HeldSince = n.pass.now
	}
	n.noteFailedCheck()
	if n.restarting() {
		n.advanceRestart()
	} else {
		n.run(n.classifyInSlot())
	}
}

func (n *node) noteMembers() {
	if n.controlPlane && n.slot.Members == 0 {
		n.slot.Members = len(n.pass.controlPlane)
	}
}

// wantsReboot reports whether the reason for the node's slot still stands.
func (n *node) wantsReboot() bool {
	pool := n.pool
	if n.slot.Kind() == Reboot {
		return n.takesPart() && pool.name == n.slot.Pool && n.request.ID != ""
	}
	if !n.takesPart() || n.failedOnTarget() || pool.name != n.slot.Pool || (pool.halted() || pool.withheld != Hold{}) && !n.desired.back || pool.rejectsDigest(n.slot.Digest) {
		return false
	}
	return pool.resolving() || n.desired.digest == n.slot.Digest && !n.runsDesired()
}

// releaseSlot undoes the node's marks, and frees its slot once they are seen to be gone.
func (n *node) releaseSlot() outcome {
	if why, pending := uncordoning(n); pending {
		return outcome{wait: WaitReturn, explanation: why}
	}
	if n.disrupted() && n.takesPart() && n.ready() {
		if wait, closed := n.firstClosed(AbortGates, n.slot.Kind()); closed {
			return wait
		}
	}
	// A cache that has yet to show the cordon has no marks either.
	n.assumeCurrent()
	return n.freeSlot()
}

// uncordoning plans the write that undoes the node's marks, for as long as it has them.
func uncordoning(n *node) (explanation, bool) {
	if n.marked() {
		n.changeNode(StepUncordon, marks.Uncordon)
	}
	return because("returning to service"), n.marked()
}

func (n *node) freeSlot() outcome {
	n.slot = nil
	n.pass.slots--
	return outcome{}
}

func (n *node) holdTimedOut() bool { return n.held && n.timedOut(n.slot.HeldSince) }

// timedOut reports whether a whole reboot timeout has passed since a time in whole seconds.
func (n *node) timedOut(since metav1.Time) bool {
	return n.pass.reached(since.Add(n.pool.rebootTimeout() + time.Second))
}
