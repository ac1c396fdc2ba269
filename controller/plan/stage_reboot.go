package plan

import (
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// handleReboot follows a node from its permit until it is Ready again. Time alone
// never frees the slot: only the node does, or an administrator who holds it or
// takes it out of the pool.
func handleReboot(n *node) outcome {
	defer n.keepPostRebootJob()
	permit := n.permit()
	rebooted, overdue := n.rebootedSince(permit), n.pass.reached(permit.Deadline.Time)
	if !rebooted && (overdue || !n.wantsReboot() || n.rebootIsUnsafe()) {
		n.revoke()
	}
	if !rebooted && overdue && n.slot.Kind() == Reboot && n.maySkip() {
		n.skipDrain(requestPause, "it did not reboot in time")
	}
	if !rebooted && !n.cordoned() && n.takesPart() && !n.revocationConfirmed(permit) {
		n.cordon()
	}
	if !n.ready() {
		n.slot.Ready, n.slot.Health = Readiness{}, Health{}
	}
	switch {
	case n.answersRequest(permit):
		// The permit is the only evidence until then.
		n.changeNode(StepAnswer, marks.Answer)
		return waitFor(WaitReboot, "rebooted")
	case n.fellBack(permit) && n.spec.DesiredImageState == v1alpha1.ImageBooted:
		// Without a slot, Booted would mean that it ran the image and was moved by hand.
		n.spec.DesiredImageState = v1alpha1.ImageStaged
		return waitFor(WaitReboot, "rebooted")
	case rebooted && n.updating() && n.canBeRepaired() && (n.desired.digest != permit.ImageDigest || n.pool.retry != permit.Retry):
		return n.renewForRepair()
	case n.returned(permit):
		return moveTo(stageVerify)
	case n.revocationConfirmed(permit) && n.takesPart() && (n.unhealthy() || n.slot.Kind().In(repairs) && n.bootDoubt() != ""):
		return n.renewForRepair()
	case n.revocationConfirmed(permit), (rebooted || n.revoked(permit.ID)) && (n.leaving && overdue || n.holdTimedOut()):
		return n.releaseSlot()
	case overdue:
		return nodeDown("still out after its reboot deadline")
	case rebooted && n.bootDoubt() != "":
		return waitUntil(WaitReboot, "rebooted, but "+n.bootDoubt(), permit.Deadline.Time)
	case rebooted:
		return waitUntil(WaitReboot, "rebooted, waiting to be Ready", permit.Deadline.Time)
	default:
		return waitUntil(WaitReboot, "rebooting", permit.Deadline.Time)
	}
}

// rebootIsUnsafe reports whether something that the permit rested on has changed, while the
// host may still be stopped. Pods may have arrived on a node that someone has uncordoned.
func (n *node) rebootIsUnsafe() bool {
	_, closed := n.closedAgain(SlotGates, n.slot.Kind(), UntilReboot)
	return n.ready() && (closed || !n.cordoned())
}

func nodeDown(how string) outcome {
	return waitForPerson(WaitNodeDown, how+": repair it, hold it or delete its Node")
}
