package plan

import (
	"time"

	"bootlace/controller/plan/marks"
)

// This file has the nodes that register with the taint bootc.dev/outdated.

// briefSoak is the longest for which such a node waits. Whoever added it needs its capacity.
const briefSoak = 10 * time.Minute

// entersEmpty keeps the node's pods under watch, since anyone may taint a node that is in service.
func (n *node) entersEmpty() bool {
	if !n.outdated {
		return false
	}
	report := n.previewDrain()
	return report == nil || !report.Drain.Busy
}

func newImageInFreeze(n *node) (explanation, bool) {
	why, closed := updateOutsideWindow(n)
	return why, closed && n.pool.window.Freeze != nil && !n.pool.proved(n.desired.digest)
}

// admitIfDue takes the taint from a node that is current, or that has nothing to take for now.
func (n *node) admitIfDue() {
	if n.outdated && n.takesPart() && n.Bootc != nil && !n.disrupted() && n.nothingToTake() {
		n.changeNode(StepAdmit, marks.Admit)
	}
}

func (n *node) nothingToTake() bool {
	pool := n.pool
	switch wait := n.outcome.wait; {
	case n.stage == stageCurrent, n.stage == stageNoImage:
		return true
	case pool.pending, pool.resolving(), pool.withheld.undecided, pool.Target.Digest == "" && pool.waiting.undecided:
		return false
	case !n.mayStart(), pool.paused():
		return true
	case wait == WaitCanary:
		return pool.queue.canaries > 0 || seconds(pool.canarySpec().SoakSeconds) > briefSoak
	default:
		return wait == WaitEarlierPool || wait == WaitWindow && n.queuedFor == FirstUpdate
	}
}
