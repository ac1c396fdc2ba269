package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// restartsKubelets reports whether the pool may restart any kubelet now. One
// that failed on the current credentials stops the rest.
func (p *pool) restartsKubelets() bool {
	return p.spec.GlobalPullSecret.KubeletRestart != v1alpha1.KubeletRestartNever && !p.pending && !p.deleting() && !p.invalid() &&
		!slices.ContainsFunc(p.nodes, func(n *node) bool { return n.kubeletState() == v1alpha1.KubeletRestartFailed })
}

// owesRestart reports whether restarting the node's kubelet would help, and is safe.
func (n *node) owesRestart() bool {
	return n.kubeletState() == v1alpha1.KubeletWritten && n.takesPart() && !n.soaking() &&
		n.DaemonRunning && n.readyInThisBoot() && n.activity() != v1alpha1.ReasonRebooting
}

func kubeletRestarting(n *node) (explanation, bool) {
	return because("waiting for its kubelet's restart"), n.restarting()
}

// advanceRestart takes a kubelet's restart one step on, whatever the node's image does.
func (n *node) advanceRestart() {
	wanted := n.takesPart() && n.kubeletState() != ""
	if permit := n.spec.RestartPermit; permit != nil && permit.ID == n.slot.ID {
		n.awaitKubelet(permit, wanted)
	} else {
		n.permitRestart(wanted)
	}
}

// permitRestart marks the Node, and then gives the permit. Pods stay where they are, so there is no cordon.
func (n *node) permitRestart(wanted bool) {
	switch {
	case n.mayHaveLostRestartPermit():
	case n.revoked(n.slot.ID):
		n.releaseSlot()
	case wanted && n.pool.pending:
		// A controller that has just started cannot tell yet, and keeps the slot.
	case !n.marked() && n.slot.permitPlanned():
		n.revoke() // It was marked when its permit was planned, so another leader may have seen that through.
	case !wanted || !n.owesRestart() || !n.pool.restartsKubelets() || n.overbooked() || n.restartGateClosed():
		n.revoke()
	case n.restartFlapsPods() && n.ask(PodTask{ID: restartPreview}) == nil:
	case n.mark.ID != n.slot.ID:
		n.changeNode(StepMark, func(node *corev1.Node) { marks.Mark(node, n.slot.mark()) })
	default:
		n.rememberProbed()
		n.spec.RestartPermit, n.step, n.slot.Heartbeat = n.newPermit(), StepPermitRestart, n.readyCondition().LastHeartbeatTime
	}
}

func (n *node) restartGateClosed() bool {
	_, closed := n.closedAgain(SlotGates, KubeletRestart, UntilPermit)
	return closed
}

// awaitKubelet releases the slot once the kubelet has reported again.
func (n *node) awaitKubelet(permit *v1alpha1.Permit, wanted bool) {
	kubelet := &n.host.KubeletCredentials
	handled, overdue := kubelet.HandledPermit == permit.ID, n.pass.reached(permit.Deadline.Time)
	if !handled && (overdue || !wanted) {
		n.revoke()
	}
	revocationConfirmed := n.revoked(permit.ID) && n.answered() && kubelet.Restarting != permit.ID
	switch {
	case handled && n.reportedSince(kubelet.RestartedAt):
		if !n.takesPart() || n.probedPodsAreBack() {
			n.releaseSlot()
		}
	case !handled && revocationConfirmed && n.ready():
		n.releaseSlot()
	case (handled || n.revoked(permit.ID)) && (n.leaving && overdue || n.holdTimedOut()):
		n.releaseSlot()
	case overdue:
		n.restartProblem = nodeDown("its kubelet has not reported since it was to be restarted").problem
	}
}

// mayHaveLostRestartPermit covers a BootcNode that someone deleted, perhaps with a permit
// in it. The daemon sees a restart through all the same.
func (n *node) mayHaveLostRestartPermit() bool {
	kubelet := &n.host.KubeletCredentials
	unsure := !n.revoked(n.slot.ID) && (kubelet.State == "" || kubelet.Restarting == n.slot.ID)
	return n.Bootc == nil || unsure && !n.timedOut(n.Bootc.CreationTimestamp)
}
