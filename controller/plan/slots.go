package plan

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// advanceSlot takes a node that has a slot one step toward giving it back.
func (p *planner) advanceSlot(m *member) {
	if !m.restarting() {
		m.spec.RestartPermit = nil
	}
	if m.slot == nil {
		return
	}
	if m.Object == nil || m.Object.UID != m.slot.NodeUID {
		p.assumeCurrent(m)
		p.plan.Orphaned = append(p.plan.Orphaned, *m.slot)
		p.free(m)
		return
	}
	switch {
	case !m.held():
		m.slot.HeldSince = metav1.Time{}
	case m.slot.HeldSince.IsZero():
		m.slot.HeldSince = p.now
	}

	m.noteFailedCheck()
	switch permit := m.permit(); {
	case m.restarting():
		p.advanceRestart(m)
	case permit != nil:
		p.awaitReturn(m, permit)
		p.keepChecking(m)
	case p.mayStillReboot(m):
		m.wait(PhaseRebooting, WaitDaemon, "waiting for its daemon to say whether it is rebooting")
	case !m.marked() && !m.slot.Heartbeat.IsZero():
		// It was cordoned when its permit was planned, so another leader may have seen it through.
		p.abandon(m)
	case m.slot.Repair && m.pool != nil && m.pool.hasImage() && m.needsRepair() && !m.held() && !m.leaving:
		p.repair(m)
	case m.revoked(m.slot.ID) || !m.wantsReboot() || m.missedWindow() || p.overbooked(m) || m.answered() && !m.hasStaged(m.slot.Digest):
		p.abandon(m)
	default:
		p.drain(m)
	}
}

// mayStillReboot covers a BootcNode that someone deleted, perhaps with a permit in it.
func (p *planner) mayStillReboot(m *member) bool {
	switch {
	case m.Bootc == nil:
		return true
	case m.reported() && m.spec.DesiredImage != "":
		return false // Only a new BootcNode has a slot and no image.
	case m.reported() && m.activity() != v1alpha1.ReasonRebooting && m.readyInThisBoot():
		return false
	case !m.ready() && !m.leaving && !m.held():
		return true
	default:
		return !p.outlasted(m, m.Bootc.CreationTimestamp)
	}
}

// wantsReboot reports whether the reason for the node's slot still stands.
func (m *member) wantsReboot() bool {
	pool := m.pool
	if pool == nil || m.leaving || m.held() || m.barred() || pool.name != m.slot.Pool || pool.halted() && !m.goal.back {
		return false
	}
	return pool.resolving() || m.goal.digest == m.slot.Digest && !m.runsGoal()
}

// missedWindow reports whether the window has closed on the node's drain.
func (m *member) missedWindow() bool {
	return !m.pool.window.Open && !m.slot.Rollback && !m.slot.Repair
}

func (p *planner) givePermit(m *member) {
	m.step, m.slot.Heartbeat = StepPermit, m.readyCondition().LastHeartbeatTime
	m.spec.DesiredImageState = v1alpha1.ImageBooted
	m.spec.RevokedPermit = ""
	m.spec.Permit = p.newPermit(m)
	if m.spec.UseRollback {
		m.spec.Permit.Action = v1alpha1.ActionBootRollback
	}
	if !m.slot.Rollback {
		m.rememberPrevious(p.now)
	}
	p.awaitReturn(m, m.spec.Permit)
}

func (p *planner) newPermit(m *member) *v1alpha1.Permit {
	return &v1alpha1.Permit{
		ID:              m.slot.ID,
		Action:          cmp.Or(m.slot.Action, v1alpha1.ActionBootStaged),
		ImageDigest:     m.slot.Digest,
		NodeUID:         m.Object.UID,
		Boot:            m.host.Boot,
		AllowSoftReboot: m.updating() && m.pool.spec.Disruption.RebootPolicy == v1alpha1.AllowSoftReboot,
		// One second more makes up for the part of this one that has gone.
		Deadline: metav1.NewTime(p.now.Add(m.pool.rebootTimeout() + seconds(1))),
		Retry:    m.pool.retry,
	}
}

// abandon ends a slot under which no permit was given. Revoking comes first:
// that write conflicts with a permit that this snapshot has not seen.
func (p *planner) abandon(m *member) {
	m.wait(PhaseReturning, WaitReturn, "returning to service without a reboot")
	m.spec.OverdueDrain = ""
	switch {
	case m.Bootc != nil && !m.revoked(m.slot.ID):
		m.revoke()
	case m.activity() == v1alpha1.ReasonRebooting && !m.leaving && !m.held():
		m.wait(PhaseRebooting, WaitReboot, "rebooting, though not under a permit")
	case p.staysDown(m):
		m.wait(PhaseRebooting, WaitNodeDown, "out of service and not Ready: repair it, hold it or delete its Node")
		m.state.Problem = m.state.Detail
	default:
		p.vacate(m, false)
	}
}

// staysDown reports whether a node that is not Ready keeps a slot that has lost its
// purpose. One under repair has yet to return from an earlier permit. A rebuilt ledger
// may have forgotten that, so only an administrator cuts the wait short, and only
// for a slot that shows no sign of a permit.
func (p *planner) staysDown(m *member) bool {
	slot := m.slot
	switch onlyDrained := slot.OldDigest != "" && slot.Heartbeat.IsZero(); {
	case m.readyInThisBoot() && (!slot.Repair || m.bootDoubt() == ""), !slot.Repair && !m.marked():
		return false
	case !slot.Repair && onlyDrained:
		return !m.ready() && !m.leaving && !m.held()
	case m.leaving && p.outlasted(m, slot.GrantedAt):
		return false
	default:
		return !p.holdOutlasted(m)
	}
}

// revoke forbids the permit of the node's slot. The spec names one revoked permit,
// so an earlier one must go, or it would be in force again.
func (m *member) revoke() {
	if m.revoked(m.slot.ID) {
		return
	}
	if earlier := m.spec.Permit; earlier != nil && m.revoked(earlier.ID) {
		m.spec.Permit, m.spec.DesiredImageState = nil, v1alpha1.ImageStaged
	}
	if earlier := m.spec.RestartPermit; earlier != nil && m.revoked(earlier.ID) {
		m.spec.RestartPermit = nil
	}
	m.spec.RevokedPermit, m.step = m.slot.ID, StepRevoke
}

// vacate undoes the node's marks, and frees its slot once they are seen to be
// gone. A Node that shows a later boot is known to be newer than its cordon.
func (p *planner) vacate(m *member, seenAfterReboot bool) {
	if m.marked() {
		if m.updating() {
			m.wait(PhaseReturning, WaitReturn, "returning to service")
		}
		p.changeNode(m, StepUncordon, marks.Uncordon)
		return
	}
	if !seenAfterReboot {
		p.assumeCurrent(m)
	}
	p.free(m)
}

func (p *planner) free(m *member) {
	m.slot, m.state = nil, NodeState{Name: m.Name}
	p.slots--
}
