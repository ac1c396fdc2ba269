package plan

// ImageGate is a rule that may keep a new digest from becoming its pool's target.
type ImageGate struct {
	Rule, Setting string
	closed        func(*pool) bool
}

// ImageGates come before any node hears of a digest.
var ImageGates = []ImageGate{
	{"It is approved or pinned, if approval is `Manual`", "image.approvedDigest", unapproved},
}

// Gate is a rule that may hold a node back. In each table the first gate that is
// closed gives the node its wait. `make generate` puts the tables in the manual.
type Gate struct {
	// Rule says when the gate is open, and Setting names what configures it.
	Rule, Setting string
	Wait          Wait
	// Kinds are those of the slots that it applies to.
	Kinds SlotKind
	// Recheck keeps a gate in force for a node that has passed it: a download is
	// then left as it is, and a drain is aborted.
	Recheck bool
	closed  func(*node) (explanation, bool)
}

const once, recheck = false, true

// DownloadGates come before a node is asked for an image.
var DownloadGates = []Gate{
	{"The node is Ready", "", WaitNotReady, drains, recheck, notReady},
	{"Its daemon runs, and has reported", "", WaitDaemon, drains, recheck, daemonSilent},
	{"Its host runs bootc, and the image has a build for it", "", WaitHost, drains, recheck, hostUnsuited},
	{"The pool is neither halted nor invalid, or the node goes back", "", WaitPool, drains, once, poolStopped},
	{"No other control-plane node is out or downloading, if it is one", "", WaitTurn, drains, once, ifNewDownload(controlPlaneBusy)},
	{"There is room for another download", "rollout.maxStaging", WaitStagingLimit, drains, once, ifNewDownload(stagingFull)},
}

// SlotGates come before a node gets a slot.
var SlotGates = []Gate{
	{"Its kubelet and its daemon report the same boot", "", WaitNotReady, drains, once, bootsDiffer},
	{"The pool is neither halted nor invalid, or the node goes back", "", WaitPool, drains, once, poolStopped},
	{"The pool is not paused", "rollout.paused", WaitPaused, drains | KubeletRestart, once, poolPaused},
	{"A drain that was skipped is due again", "disruption.drain.onBlocked", WaitSkipped, drains, once, drainSkipped},
	{"A window is open, and no freeze in force", "rollout.windows", WaitWindow, Update | KubeletRestart, recheck, outsideWindow},
	{"Earlier pools are up to date", "rollout.after", WaitEarlierPool, Update, once, earlierPoolBehind},
	{"The canaries have passed, or it is to be one", "rollout.canary", WaitCanary, Update, once, canariesPending},
	{"Its kubelet is not being restarted", "", WaitBudget, drains, once, kubeletRestarting},
	{"The pool's budget has room", "rollout.maxUnavailable", WaitBudget, drains | KubeletRestart, once, poolBudgetSpent},
	{"The budget that all pools share has room, if the chart sets one", "", WaitBudget, drains | KubeletRestart, once, clusterBudgetSpent},
	{"Slots alone do not fill either budget", "rollout.maxUnavailable", WaitBudget, repairs, once, slotsFillBudget},
	{"Nodes that have slots are in its domain", "rollout.topologyKey", WaitTurn, anyKind, once, otherDomainOut},
	{"No other control-plane node is out or downloading, if it is one", "", WaitTurn, drains | KubeletRestart, once, controlPlaneBusy},
	{"No other control-plane node has a slot, if it is one", "", WaitTurn, repairs, once, controlPlaneInSlot},
	{"No node that comes before it is still downloading", "", WaitTurn, Update, once, earlierNodeDownloading},
	{"The other nodes are done or stuck, if the leading controller runs on it", "", WaitTurn, drains, once, leaderGoesLast},
}

// ReturnGates come between a node's return on the permitted image and the release of its slot.
var ReturnGates = []Gate{
	{"Its `postReboot` hooks have passed", "hooks.postReboot", WaitHook, Update | Repair, once, postRebootHooksRunning},
	{"It has been uncordoned", "", WaitReturn, drains | repairs, once, uncordoning},
	{"It has been Ready for long enough, without a break", "rollout.minReadySeconds", WaitReturn, drains | repairs, once, readyTooBriefly},
}

// firstClosed returns the wait at the first of the gates that is closed to that kind of slot.
func (n *node) firstClosed(gates []Gate, kind SlotKind) (outcome, bool) {
	for i := range gates {
		if wait, closed := gates[i].check(n, kind); closed {
			return wait, true
		}
	}
	return outcome{}, false
}

// closedAgain is firstClosed for a node that has passed the gates already.
func (n *node) closedAgain(gates []Gate, kind SlotKind) (outcome, bool) {
	for i := range gates {
		if !gates[i].Recheck {
			continue
		}
		if wait, closed := gates[i].check(n, kind); closed {
			return wait, true
		}
	}
	return outcome{}, false
}

func (g *Gate) check(n *node, kind SlotKind) (outcome, bool) {
	if !kind.In(g.Kinds) {
		return outcome{}, false
	}
	why, closed := g.closed(n)
	return outcome{wait: g.Wait, explanation: why}, closed
}
