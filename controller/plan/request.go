package plan

import (
	"time"

	"bootlace/controller/api/v1alpha1"
)

// This file has the reboots that people ask for.

// requestPause, doubled, is how long a reboot that could not be made waits for its second attempt.
const requestPause = 5 * time.Minute

// wantsPlainReboot is false for a node whose update is on its way, since the two share one reboot.
func (n *node) wantsPlainReboot() bool {
	if n.request.ID == "" || !n.takesPart() || n.disrupted() {
		return false
	}
	updateIsNear := n.inLine() || n.outcome.wait == WaitPodsToFinish
	return !updateIsNear || n.request.Now && !n.pool.window.Open && n.outcome.wait == WaitDownload
}

// takeRequestedTurn leaves a node the wait of its image, if that says anything.
func (n *node) takeRequestedTurn() {
	n.queuedFor = Reboot
	switch wait, closed := n.firstClosed(SlotGates, Reboot); {
	case !closed:
		n.grant(Reboot)
		n.run(stagePreDrain)
	case n.outcome.detail == "" && wait.detail != "":
		wait.detail = "to be rebooted, " + wait.detail
		n.outcome = wait
	case n.outcome.wait == "":
		n.outcome = wait
	}
}

// answersRequest takes only the permit's own reboot. Any other may have begun before the request was made.
func (n *node) answersRequest(permit *v1alpha1.Permit) bool {
	return permit.Request != "" && permit.Request == n.request.ID && n.attempted(permit) && n.knowsBoot() && n.host.Boot.ID != permit.Boot.ID
}

// putOffRequest gives the slot back for a while, if the ledger has room to say so.
func (n *node) putOffRequest(cause string) outcome {
	if !n.maySkip() {
		return waitForPerson(WaitHook, cause)
	}
	n.skipDrain(requestPause, cause)
	return moveTo(stageAbort)
}

// poolUnfit lets a halted pool reboot its nodes, since that boots no new image.
func poolUnfit(n *node) (explanation, bool) {
	return explanation{}, n.pool.fault != nil || n.pool.pending || n.pool.resolving()
}

func cannotRebootAsItIs(n *node) (explanation, bool) {
	if why, silent := daemonSilent(n); silent {
		return why, true
	}
	switch {
	case n.machineConfigured():
		return trouble(leftToOpenShift), true
	case n.host.NextBootDiffers != "":
		return explanation{detail: "but " + n.host.NextBootDiffers, problem: "it is not rebooted, since " + n.host.NextBootDiffers}, true
	default:
		return because("waiting for its daemon to report"), !n.pass.reached(n.Bootc.CreationTimestamp.Add(time.Second))
	}
}

func requestOutsideWindow(n *node) (explanation, bool) {
	why, closed := outsideWindow(n)
	return why, closed && (!n.request.Now || n.pool.window.Freeze != nil)
}

func soakComesFirst(n *node) (explanation, bool) {
	return because("once its soak has ended"), n.soaking()
}

func earlierRebootStuck(n *node) (explanation, bool) {
	if other := n.pool.queue.stuckReboot; other != nil {
		return because("once " + other.Name + " is back from its own"), true
	}
	return explanation{}, false
}

// requestedRebootFailed keeps a node whose hook has failed cordoned. No image is to blame, so nothing halts.
func requestedRebootFailed(n *node) (explanation, bool) {
	slot := n.slot
	if point, failed := n.failedHook(); failed && point == PostReboot {
		slot.HookAttempt, slot.HookFailure, slot.Retry = slot.HookAttempt+1, clip("failed its postReboot hook: "+n.Hook.Detail), n.pool.retry
	}
	if slot.HookFailure != "" && slot.Retry == n.pool.retry {
		slot.Checking = false
		return trouble(slot.HookFailure + ". It stays cordoned until: kubectl bootlace retry " + n.pool.name), true
	}
	slot.HookFailure, slot.Retry = "", ""
	return explanation{}, false
}
