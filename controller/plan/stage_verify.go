package plan

import (
	"slices"

	"bootlace/controller/api/v1alpha1"
)

// handleVerify takes a node that is Ready after its reboot through the return gates,
// and frees its slot.
func handleVerify(n *node) outcome {
	permit := n.permit()
	if !n.takesPart() || n.reinstalled(permit) {
		if why, armed := watchdogArmed(n); armed && !n.pass.reached(permit.Deadline.Time) {
			return outcome{wait: WaitReboot, explanation: why}
		}
		if why, pending := uncordoning(n); pending {
			return outcome{wait: WaitReturn, explanation: why}
		}
		return n.freeVerifiedSlot()
	}
	if n.onTrial(permit) {
		if n.failure == nil && n.runsDesired() {
			n.slot.UnhealthyBoot = v1alpha1.Boot{} // The pool was told to retry.
		}
		switch {
		case n.unhealthy() && n.canBeRepaired():
			return n.renewForRepair()
		case n.unhealthy():
			n.keepOut()
			return waitFor(WaitNodeDown, "failed its checks, and stays cordoned")
		}
	}
	if !n.marked() && !n.stillReady(n.slot.Ready) {
		n.slot.Ready = n.readiness()
	}
	if wait, closed := n.firstClosed(ReturnGates, n.slot.Kind()); closed {
		return wait
	}
	n.becomeCanaryIfNeeded(permit)
	return n.freeVerifiedSlot()
}

// freeVerifiedSlot mostly needs no look at the latest Node: one that shows the new boot cannot be older than the drain's cordon.
func (n *node) freeVerifiedSlot() outcome {
	if n.slot.CordonedAgain {
		n.assumeCurrent()
	}
	return n.freeSlot()
}

// onTrial reports whether the node runs a new image, which its checks can fail. Any other node only waits for them.
func (n *node) onTrial(permit *v1alpha1.Permit) bool {
	return n.takesPart() && n.pool.hasImage() && n.updating() && n.runsPermitted(permit) && !n.slot.Kind().In(rollbacks)
}

// keepOut cordons a node that has failed its checks in service. It does not fight a person who undoes that.
func (n *node) keepOut() {
	if n.unhealthy() && !n.marked() {
		n.cordon()
	}
}

func trialHooksRunning(n *node) (explanation, bool) {
	if !n.onTrial(n.permit()) {
		return explanation{}, false
	}
	return postRebootHooksRunning(n)
}

func postRebootHooksRunning(n *node) (why explanation, running bool) {
	why, running = n.runHooks(PostReboot)
	n.slot.Checking = running
	return why, running
}

func readyTooBriefly(n *node) (explanation, bool) {
	length, detail := seconds(n.pool.spec.Rollout.MinReadySeconds), "in service, and keeps its slot for minReadySeconds"
	if n.slot.Members > 1 && length < memberWarmUp && !slices.ContainsFunc(n.baseline().Pods, isStatic) {
		length, detail = memberWarmUp, "in service, and keeps its slot for a minute, as a control-plane node with no static pods"
	}
	end := lasted(n.slot.Ready.Since, length)
	return explanation{detail: detail, until: end}, !n.pass.reached(end)
}
