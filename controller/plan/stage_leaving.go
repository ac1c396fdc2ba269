package plan

import (
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// handleLeaving is the handshake by which a node leaves: the daemon cleans the host,
// then the label goes and the daemon with it, and last the BootcNode.
func handleLeaving(n *node) outcome {
	switch {
	case n.replaced():
		n.deleteBootcNode()
		return waitFor(WaitRelease, "its Node was deleted")
	case n.restarting():
		return waitFor(WaitRelease, "leaving, once its kubelet's restart has ended")
	case n.spec.ReleaseRequestedAt == nil:
		n.spec.ReleaseRequestedAt, n.step = new(n.pass.now), StepRelease
		n.spec.OverdueDrain = ""
	}
	labelled, cleaned := marks.Managed(n.Object), n.answered() && n.activity() == v1alpha1.ReasonReleased
	switch {
	case n.step == StepRelease:
	case !labelled && (cleaned || !n.reported()):
		n.deleteBootcNode()
	case !labelled:
		n.changeNode(StepLabel, marks.Manage)
	case cleaned:
		n.changeNode(StepUnlabel, marks.Unmanage)
	case !n.outstayed():
	case n.wanted:
		n.deleteBootcNode() // The label stays, and under the next pool its daemon removes what that does not want.
	case n.ready() && !n.DaemonRunning && !n.reported():
		n.changeNode(StepGiveUp, marks.Unmanage) // No daemon can run there, so none has changed the host.
	default:
		n.pass.plan.Uncleaned = append(n.pass.plan.Uncleaned, n.Name)
	}
	return waitUntil(WaitRelease, "leaving, once its daemon has cleaned the host", n.releaseDeadline())
}

func (n *node) releaseDeadline() time.Time {
	return n.spec.ReleaseRequestedAt.Add(n.pass.snapshot.ReleaseTimeout)
}

// outstayed reports whether a leaving node no longer counts in its pool. It keeps
// its label and its BootcNode, so that its host is cleaned whenever it returns.
func (n *node) outstayed() bool {
	return n.slot == nil && n.spec.ReleaseRequestedAt != nil && n.pass.reached(n.releaseDeadline())
}

func (n *node) deleteBootcNode() {
	if n.pass.admits(n) {
		n.assumeCurrent()
		n.step = StepForget
	}
}
