package plan

import (
	"bootlace/controller/api/v1alpha1"
)

// ImageGate is a rule that may keep a digest from becoming its pool's target.
type ImageGate struct {
	Rule, Setting string
	// Reason is what it makes of the pool's UpToDate condition.
	Reason string
	// InForce is Once, UntilCompleted or Always. If it closes to the target, no further node takes that.
	InForce Span
	closed  func(*pass, *pool, *v1alpha1.SeenImage) (Hold, bool)
}

// ImageGates come before any node hears of a digest.
var ImageGates = []ImageGate{
	{"It is not rejected", "image.rejectedDigests", v1alpha1.ReasonDigestRejected, Always, rejectedHere},
	{"The tag has not moved back from it", "", v1alpha1.ReasonDigestRejected, UntilCompleted, withdrawn},
	{"No earlier pool has failed on it, or rejected it", "rollout.after", v1alpha1.ReasonDigestRejected, UntilCompleted, condemnedEarlier},
	{"It is signed", "image.verify", v1alpha1.ReasonWaitingForSignature, Always, unverified},
	{"Each earlier pool on the same reference has completed it", "rollout.after", v1alpha1.ReasonWaitingForPool, UntilCompleted, unpromoted},
	{"It is old enough, pinned or expedited", "image.minAgeSeconds", v1alpha1.ReasonWaitingForAge, Once, tooYoung},
	{"It is approved or pinned, if approval is `Manual`", "image.approvedDigest", v1alpha1.ReasonAwaitingApproval, Once, unapproved},
}

// Gate is a rule that may hold a node back. In each table the first gate that is
// closed gives the node its wait. `make generate` puts the tables in the manual.
type Gate struct {
	// Rule says when the gate is open, and Setting names what configures it.
	Rule, Setting string
	Wait          Wait
	// Kinds are those of the slots that it applies to.
	Kinds   SlotKind
	InForce Span
	closed  func(*node) (explanation, bool)
}

// Span is how long a gate stays in force for a node that has passed it. If it closes
// meanwhile, a download is left as it is, a drain is aborted, and a permit is revoked.
type Span uint8

// The spans, from the shortest.
const (
	Once Span = iota
	UntilPermit
	UntilReboot
	// These two are for image gates.
	UntilCompleted
	Always
)

// DownloadGates come before a node is asked for an image.
var DownloadGates = []Gate{
	{"The node is Ready", "", WaitNotReady, downloads, UntilPermit, notReady},
	{"OpenShift's machine-config-operator does not own it", "", WaitHost, downloads, UntilPermit, ownedByOpenShift},
	{"Its daemon runs, and has reported", "", WaitDaemon, downloads, UntilPermit, daemonSilent},
	{"Its host runs bootc, and the image has a build for it", "", WaitHost, downloads, UntilPermit, hostUnsuited},
	{"The pool is neither halted nor invalid, or the node goes back", "", WaitPool, downloads, Once, poolStopped},
	{"No other control-plane node is out or downloading, if it is one", "", WaitTurn, downloads, Once, ifNewDownload(controlPlaneBusy)},
	{"There is room for another download", "rollout.maxStaging", WaitStagingLimit, downloads, Once, ifNewDownload(stagingFull)},
}

// SlotGates come before a node gets a slot.
var SlotGates = []Gate{
	{"Its kubelet and its daemon report the same boot", "", WaitNotReady, drains, Once, bootsDiffer},
	{"The pool is neither halted nor invalid, or the node goes back", "", WaitPool, downloads, Once, poolStopped},
	{"The pool is not invalid", "", WaitPool, Reboot, Once, poolUnfit},
	{"Its daemon runs, and its host would come back on the image that it runs", "", WaitHost, Reboot, Once, cannotRebootAsItIs},
	{"The pool is not paused", "rollout.paused", WaitPaused, anyKind, UntilReboot, poolPaused},
	{"Nobody else has cordoned it, or is removing it", "", WaitOthers, anyKind, UntilReboot, takenByOthers},
	{"It can take work, or our last update may be why not", "", WaitNotReady, drains, Once, ailing},
	{"A drain that was skipped is due again", "disruption.drain.onBlocked", WaitSkipped, drains, Once, drainSkipped},
	{"One that could not be made is due again", "", WaitPutOff, Reboot, Once, requestPutOff},
	{"A window is open and no freeze in force, or the image is expedited", "rollout.windows", WaitWindow, Update, UntilPermit, updateOutsideWindow},
	{"A window is open, and no freeze in force", "rollout.windows", WaitWindow, KubeletRestart, UntilPermit, outsideWindow},
	{"No freeze is in force, and a window is open or the request is for now", "rollout.windows", WaitWindow, Reboot, UntilPermit, requestOutsideWindow},
	{"No freeze is in force, or the image is expedited or has run on the whole pool", "rollout.freezes", WaitWindow, FirstUpdate, UntilPermit, newImageInFreeze},
	{"It is not soaking as a canary", "rollout.canary", WaitSoak, Reboot, Once, soakComesFirst},
	{"No other node of the pool is stuck after such a reboot", "", WaitTurn, Reboot, Once, earlierRebootStuck},
	{"The `finally` hooks of earlier nodes have passed", "hooks.finally", WaitTurn, hooked, Once, debtsUnpaid},
	{"Earlier pools on other references are up to date", "rollout.after", WaitEarlierPool, updates, Once, earlierPoolBehind},
	{"Every other control-plane node is up, held or not, if it is one", "", WaitQuorum, anyKind, UntilReboot, memberDown},
	{"Their static pods are Ready; without any, they have been Ready for a minute", "", WaitQuorum, drains | repairs, UntilPermit, memberPodsDown},
	{"Its drain could end", "disruption.drain", WaitUndrainable, drains, Once, drainCannotEnd},
	{"It has no pod that finishes by itself, or no other node can go", "disruption.drain.waitFor", WaitPodsToFinish, drains, Once, podsToFinish},
	{"No pod would notice the restart, with `Auto`", "globalPullSecret.kubeletRestart", WaitPodsToFinish, KubeletRestart, UntilPermit, restartWouldHarm},
	{"The canaries have passed, or it is to be one", "rollout.canary", WaitCanary, updates, Once, canariesPending},
	{"It may be a canary, while they have yet to pass", "rollout.canary.nodeSelector", WaitCanary, updates, Once, notAChosenCanary},
	{"Its kubelet is not being restarted", "", WaitBudget, drains, Once, kubeletRestarting},
	{"The pool's budget has room", "rollout.maxUnavailable", WaitBudget, budgeted, Once, poolBudgetSpent},
	{"The budget that all pools share has room, if the chart sets one", "", WaitBudget, budgeted, Once, clusterBudgetSpent},
	{"The ledger has room for another slot", "", WaitBudget, FirstUpdate, Once, ledgerFull},
	{"Slots alone do not fill either budget", "rollout.maxUnavailable", WaitBudget, repairs, Once, slotsFillBudget},
	{"Nodes that have slots are in its domain", "rollout.topologyKey", WaitTurn, budgeted | repairs, Once, otherDomainOut},
	{"No other control-plane node is out or downloading, if it is one", "", WaitTurn, drains | KubeletRestart, Once, controlPlaneBusy},
	{"No other control-plane node has a slot, if it is one", "", WaitTurn, repairs, Once, controlPlaneInSlot},
	{"No node that comes before it is still downloading", "", WaitTurn, Update, Once, earlierNodeDownloading},
	{"The other nodes are done or stuck, if the leading controller runs on it", "", WaitTurn, Update | Rollback | Reboot, Once, leaderGoesLast},
	{"Its pods have been looked at", "", WaitPreview, drains, Once, drainUnseen},
	{"Its pods have been looked at, if its kubelet is older than 1.35", "", WaitPreview, KubeletRestart, Once, restartUnseen},
}

// ReturnGates come between a node's return from its reboot and the release of its slot.
var ReturnGates = []Gate{
	{"Its watchdog is disarmed", "disruption.watchdogSeconds", WaitReboot, updates, Once, watchdogArmed},
	{"Its `postReboot` hooks have passed", "hooks.postReboot", WaitHook, updates | Repair, Once, trialHooksRunning},
	{"No `postReboot` hook has failed on it since the last retry", "hooks.postReboot", WaitNodeDown, Reboot, Once, requestedRebootFailed},
	{"Its `postReboot` hooks have passed", "hooks.postReboot", WaitHook, Reboot, Once, postRebootHooksRunning},
	{"It has been uncordoned", "", WaitReturn, drains | repairs, Once, uncordoning},
	{"Its network is up, and the static and DaemonSet pods that were Ready are so again", "rollout.healthGate", WaitHealth, drains | repairs, Once, podsNotBack},
	{"It has been Ready for long enough, without a break", "rollout.minReadySeconds", WaitReturn, drains | repairs, Once, readyTooBriefly},
	{"The owners of the pods that it lost have as many Ready as before, or five minutes have passed", "rollout.healthGate", WaitWorkloads, drains | repairs, Once, workloadsShort},
}

// AbortGates come between the uncordon of a node that was not rebooted and the release of its slot.
var AbortGates = []Gate{
	{"The pods that were Ready before its failed update are so again", "rollout.healthGate", WaitHealth, repairs, Once, podsNotBack},
	{"The owners of the pods that it lost have as many Ready as before, or five minutes have passed", "rollout.healthGate", WaitWorkloads, drains | repairs, Once, workloadsShort},
}

// firstClosed returns the wait at the first of the gates that is closed to that kind of slot.
func (n *node) firstClosed(gates []Gate, kind SlotKind) (outcome, bool) {
	return n.closedAgain(gates, kind, Once)
}

// closedAgain is firstClosed among the gates that are in force for at least that span.
func (n *node) closedAgain(gates []Gate, kind SlotKind, span Span) (outcome, bool) {
	for i := range gates {
		if gate := &gates[i]; gate.InForce >= span && kind.In(gate.Kinds) {
			if why, closed := gate.closed(n); closed {
				return outcome{wait: gate.Wait, explanation: why}, true
			}
		}
	}
	return outcome{}, false
}
