package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// awaitReturn follows a node from its permit until it is in service again. Time
// alone never frees the slot: only the node does, or an administrator who holds
// it or takes it out of the pool.
func (p *planner) awaitReturn(m *member, permit *v1alpha1.Permit) {
	rebooted := m.rebootedSince(permit)
	overdue := p.passed(permit.Deadline.Time)
	if !rebooted && (overdue || !m.wantsReboot()) {
		m.revoke()
	}
	if !m.ready() {
		m.slot.Ready = Readiness{}
	}
	switch {
	case rebooted && m.host.Booted != nil && !m.runsPermitted(permit) && m.spec.DesiredImageState == v1alpha1.ImageBooted:
		// Without a slot, Booted would mean that it ran the image and was moved by hand.
		m.spec.DesiredImageState = v1alpha1.ImageStaged
		m.wait(PhaseRebooting, WaitReboot, "rebooted")
	case rebooted && m.canBeRepaired() && (m.goal.digest != permit.ImageDigest || m.pool.retry != permit.Retry):
		p.renewForRepair(m)
	case m.returned(permit):
		if p.passChecks(m, permit) {
			p.finish(m, permit)
		}
	case m.calledOff(permit) && (m.unhealthy() || m.slot.Repair && m.bootDoubt() != "") && !m.leaving && !m.held():
		p.renewForRepair(m)
	case m.calledOff(permit):
		p.vacate(m, false)
	case (rebooted || m.revoked(permit.ID)) && (m.leaving && overdue || p.holdOutlasted(m)):
		p.vacate(m, false)
	case overdue:
		m.wait(PhaseRebooting, WaitNodeDown, "still out after its reboot deadline: repair it, hold it or delete its Node")
		m.state.Problem = m.state.Detail
	case rebooted && m.bootDoubt() != "":
		m.waitUntil(PhaseRebooting, WaitReboot, "rebooted, but "+m.bootDoubt(), permit.Deadline.Time)
	case rebooted:
		m.waitUntil(PhaseRebooting, WaitReboot, "rebooted, waiting to be Ready", permit.Deadline.Time)
	default:
		m.waitUntil(PhaseRebooting, WaitReboot, "rebooting", permit.Deadline.Time)
	}
}

func (p *planner) holdOutlasted(m *member) bool {
	return m.held() && p.outlasted(m, m.slot.HeldSince)
}

// outlasted reports whether a whole reboot timeout has passed since a time in whole seconds.
func (p *planner) outlasted(m *member, since metav1.Time) bool {
	return p.passed(since.Add(m.pool.rebootTimeout() + time.Second))
}

// needsRepair reports whether a node that is out should stay out until it runs another image.
func (m *member) needsRepair() bool {
	return m.unhealthy() || !m.ready() || m.bootDoubt() != "" || m.goal.back && !m.barred() && !m.pool.spec.Rollout.Paused
}

// canBeRepaired reports whether a node that is not fit for service could take its goal.
func (m *member) canBeRepaired() bool {
	return !m.leaving && !m.held() && m.mayStart() && !m.pool.spec.Rollout.Paused &&
		m.needsRepair() && m.host.Booted != nil && !m.runsGoal()
}

// renewForRepair hands a broken node's slot on to its next attempt, so that a fix
// reaches it even when it alone uses up the budget.
func (p *planner) renewForRepair(m *member) {
	renewed := p.newSlot(m)
	renewed.Repair, renewed.UnhealthyBoot = true, m.slot.UnhealthyBoot
	m.slot = renewed
	p.repair(m)
}

// repair stages the goal on a node that is out of service already. If the goal has
// gone back to the image that failed its hooks there, those are run again instead.
func (p *planner) repair(m *member) {
	switch recheck := m.unhealthy() && m.runsGoal() && m.mayStart(); {
	case !recheck && !m.canBeRepaired():
		m.wait(PhaseRebooting, WaitNodeDown, "unfit since its reboot: repair it, hold it or delete its Node")
		m.state.Problem = m.state.Detail
	case m.revoked(m.slot.ID):
		p.renewForRepair(m)
	case m.slot.Digest != m.goal.digest:
		// As in abandon, this conflicts with a permit that the snapshot has not seen.
		m.revoke()
		m.wait(PhaseStaging, WaitDownload, "out of service, and getting another image ready")
	case recheck:
		if p.passHooks(m, PostReboot, PhaseRebooting) {
			m.slot.UnhealthyBoot = v1alpha1.Boot{}
			p.abandon(m)
		}
	case m.hasStaged(m.slot.Digest):
		p.drain(m)
	default:
		if spent := m.spec.Permit; spent != nil {
			// The Node's mark still names that slot, which a rebuilt ledger must not take for unused.
			m.spec.RevokedPermit = spent.ID
		}
		m.aim(v1alpha1.ImageStaged)
		m.wait(PhaseStaging, WaitDownload, "out of service, and getting another image ready")
	}
}
