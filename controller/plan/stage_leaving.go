package plan

import (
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
	deadline := n.spec.ReleaseRequestedAt.Add(n.pass.snapshot.ReleaseTimeout)
	labelled, cleaned := marks.Managed(n.Object), n.answered() && n.activity() == v1alpha1.ReasonReleased
	switch {
	case n.step == StepRelease:
	case !labelled && (cleaned || !n.reported() || n.pass.reached(deadline)):
		n.deleteBootcNode()
	case !labelled:
		n.changeNode(StepLabel, marks.Manage)
	case cleaned:
		n.changeNode(StepUnlabel, marks.Unmanage)
	case n.pass.reached(deadline):
		n.changeNode(StepGiveUp, marks.Unmanage)
	}
	return waitUntil(WaitRelease, "leaving, once its daemon has cleaned the host", deadline)
}

func (n *node) deleteBootcNode() {
	if n.pass.admits(n) {
		n.assumeCurrent()
		n.step = StepForget
	}
}
