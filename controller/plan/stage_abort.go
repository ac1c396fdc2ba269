package plan

import "bootlace/controller/api/v1alpha1"

// slotLapsed reports whether a slot that has no permit should get none.
func (n *node) slotLapsed() bool {
	if n.revoked(n.slot.ID) || !n.wantsReboot() || n.slot.Kind() == FirstUpdate && !n.outdated {
		return true
	}
	_, closed := n.closedAgain(SlotGates, n.slot.Kind(), UntilPermit)
	return closed || n.overbooked() || n.answered() && !n.hostIsReady()
}

// hostIsReady reports whether the daemon vouches that it could use the slot's permit. A BootcNode
// that is newer than the slot may have replaced one that had the permit already.
func (n *node) hostIsReady() bool {
	if n.slot.Kind() == Reboot {
		return n.answered() && n.host.NextBootDiffers == "" && n.Bootc.CreationTimestamp.Before(&n.slot.GrantedAt)
	}
	return n.hasStaged(n.slot.Digest)
}

// handleAbort ends a slot under which no permit was given. Revoking comes first:
// that write conflicts with a permit that this snapshot has not seen.
func handleAbort(n *node) outcome {
	n.spec.OverdueDrain = ""
	switch rebooting := n.activity() == v1alpha1.ReasonRebooting && n.takesPart(); {
	case !n.revoked(n.slot.ID):
		n.revoke()
		n.rememberEvicted()
		return waitFor(WaitReturn, "returning to service without a reboot")
	case rebooting && n.ready():
		return waitFor(WaitReboot, "rebooting, though not under a permit")
	case rebooting, n.staysDown():
		return n.downWithoutPermit()
	default:
		return n.releaseSlot()
	}
}

// downWithoutPermit stalls the pool as a stuck drain would, whatever its other nodes do.
func (n *node) downWithoutPermit() outcome {
	down := nodeDown("out of service and not Ready")
	if n.pass.reached(n.drainBegan().Add(stallTimeout)) {
		down.alarm = AlarmStalled
	}
	return down
}

// rememberEvicted keeps the census of an aborted drain, which would go with the Node's mark.
func (n *node) rememberEvicted() {
	if n.baseline() == &noBaseline && len(n.mark.Workloads) > 0 {
		n.spec.Baseline = &v1alpha1.Baseline{Slot: n.slot.ID, Boot: n.host.Boot, Workloads: n.mark.Workloads}
	}
}

// staysDown reports whether a node that is not Ready keeps a slot that has lost its
// purpose. One under repair has yet to return from an earlier permit. A rebuilt ledger
// may have forgotten that, so only an administrator cuts the wait short, and only
// for a slot that shows no sign of a permit.
func (n *node) staysDown() bool {
	repair, onlyDrained := n.slot.Kind().In(repairs), !n.slot.rebuilt() && !n.slot.permitPlanned()
	switch {
	case n.readyInThisBoot() && (!repair || n.bootDoubt() == ""), !repair && !n.marked():
		return false
	case !repair && onlyDrained:
		return !n.ready() && n.takesPart()
	case n.leaving && n.timedOut(n.slot.GrantedAt):
		return false
	default:
		return !n.holdTimedOut()
	}
}
