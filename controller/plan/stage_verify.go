package plan

import "bootlace/controller/api/v1alpha1"

// handleVerify takes a node that is Ready after its reboot through the return gates,
// and frees its slot. Its Node shows the new boot, so it cannot be older than the cordon.
func handleVerify(n *node) outcome {
	permit := n.permit()
	if !n.takesPart() || !n.runsPermitted(permit) {
		if why, pending := uncordoning(n); pending {
			return outcome{wait: WaitReturn, explanation: why}
		}
		return n.freeSlot()
	}
	if n.pool.hasImage() && !n.slot.Kind().In(rollbacks) {
		if n.failure == nil && n.runsDesired() {
			n.slot.UnhealthyBoot = v1alpha1.Boot{} // The pool was told to retry.
		}
		switch {
		case n.unhealthy() && n.canBeRepaired():
			return n.renewForRepair()
		case n.unhealthy():
			return waitFor(WaitNodeDown, "failed its postReboot hook, and stays cordoned")
		}
	}
	if wait, closed := n.firstClosed(ReturnGates, n.slot.Kind()); closed {
		return wait
	}
	n.becomeCanaryIfNeeded(permit)
	return n.freeSlot()
}

func postRebootHooksRunning(n *node) (why explanation, running bool) {
	if n.pool.hasImage() {
		why, running = n.runHooks(PostReboot)
		n.slot.Checking = running
	}
	return why, running
}

func readyTooBriefly(n *node) (explanation, bool) {
	if !n.stillReady(n.slot.Ready) {
		n.slot.Ready = n.readiness()
	}
	end := n.slot.Ready.lasts(seconds(n.pool.spec.Rollout.MinReadySeconds))
	return explanation{detail: "in service, and keeps its slot for minReadySeconds", until: end}, !n.pass.reached(end)
}
