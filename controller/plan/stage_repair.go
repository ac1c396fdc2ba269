package plan

import "bootlace/controller/api/v1alpha1"

// handleRepair stages the desired image on a node that is out of service already. If
// that is the image that failed its checks there, those are run again instead.
func handleRepair(n *node) outcome {
	n.keepOut()
	switch recheck := n.unhealthy() && n.runsDesired() && n.mayStart(); {
	case !recheck && !n.canBeRepaired():
		return nodeDown("unfit since its reboot")
	case n.revoked(n.slot.ID):
		return n.renewForRepair()
	case n.slot.Digest != n.desired.digest:
		// As in handleAbort, this conflicts with a permit that the snapshot has not seen.
		n.revoke()
	case recheck:
		if why, running := n.runHooks(PostReboot); running {
			return outcome{wait: WaitHook, explanation: why}
		}
		n.slot.UnhealthyBoot = v1alpha1.Boot{}
		return moveTo(stageAbort)
	case n.hasStaged(n.slot.Digest):
		return moveTo(stageDrain)
	default:
		if spent := n.spec.Permit; spent != nil {
			// The Node's mark still names that slot, which a rebuilt ledger must not take for unused.
			n.spec.RevokedPermit = spent.ID
		}
		n.setDesired(v1alpha1.ImageStaged)
		if wait, faulty := n.hostFault(); faulty {
			return wait
		}
	}
	return waitFor(WaitDownload, "out of service, and getting another image ready")
}

// renewForRepair hands a broken node's slot on to its next attempt, so that a fix
// reaches it even when it alone uses up the budget.
func (n *node) renewForRepair() outcome {
	renewed := n.newSlot(n.desired.repairKind())
	renewed.UnhealthyBoot, renewed.Members = n.slot.UnhealthyBoot, n.slot.Members
	renewed.Outdated, renewed.Indebted = n.slot.Outdated, n.slot.Indebted
	n.slot = renewed
	return moveTo(stageRepair)
}

// underRepair reports whether the node has a slot for a repair, and still needs one.
func (n *node) underRepair() bool {
	return n.slot.Kind().In(repairs) && n.takesPart() && n.pool.hasImage() && n.needsRepair()
}

// needsRepair reports whether a node that is out should stay out until it runs another image.
func (n *node) needsRepair() bool {
	return n.unhealthy() || !n.ready() || n.bootDoubt() != "" || n.desired.back && !n.failedOnTarget() && !n.pool.paused()
}

// canBeRepaired reports whether a node that is not fit for service could take its desired image.
func (n *node) canBeRepaired() bool {
	return n.takesPart() && n.mayStart() && !n.pool.paused() && n.needsRepair() && n.host.Booted != nil && !n.runsDesired()
}

// lostReadyAsCanary reports whether the node went down in its soak, and so needs a slot to take a fix.
func (n *node) lostReadyAsCanary() bool {
	return n.failure != nil && n.failure.Cause == LostReady && !n.ready() && n.takesPart()
}
