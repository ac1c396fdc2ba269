package plan

import (
	"cmp"
	"slices"
	"strings"

	"bootlace/controller/api/v1alpha1"
)

// recordFailures carries over the failures that still count, and adds new ones.
// It runs before anything else is decided, so that a failure stops its pool in
// the very pass that finds it.
func (p *planner) recordFailures() {
	for _, failure := range p.snapshot.Ledger.Failures {
		if pool := p.byName[failure.Pool]; pool != nil && pool.stillTries(failure.Digest, failure.Retry) {
			pool.failures = append(pool.failures, failure)
		}
	}
	for _, m := range p.members {
		if m.pool == nil {
			continue
		}
		known := slices.IndexFunc(m.pool.failures, func(failure Failure) bool { return failure.Node == m.Name })
		if known >= 0 {
			m.failure = new(m.pool.failures[known])
		} else if m.failure = p.newFailure(m); m.failure != nil {
			m.pool.failures = append(m.pool.failures, *m.failure)
		}
	}
	for _, pool := range p.pools {
		pool.haltIfDue()
		if pool.reject(); pool.rejected() {
			for _, m := range pool.members {
				m.turnBack()
				p.chooseWayBack(m)
				p.judgeRollback(m)
			}
		}
		p.plan.Ledger.Failures = append(p.plan.Ledger.Failures, pool.failures...)
	}
	slices.SortStableFunc(p.plan.Ledger.Failures, func(a, b Failure) int { return cmp.Compare(a.Node, b.Node) })
}

// haltIfDue stops the rollout at the failure that is one too many.
func (p *pool) haltIfDue() {
	blamed, last, out := 0, 0, 0
	for i, failure := range p.failures {
		if failure.Halts {
			return
		}
		if failure.BlamesImage() {
			blamed, last = blamed+1, i
		}
	}
	if blamed == 0 {
		return
	}
	for _, m := range p.members {
		// One that has returned and passed its checks is about to free its slot.
		if permit := m.permit(); m.failure != nil && m.failure.BlamesImage() && m.usesBudget() &&
			(m.failure.Cause == PostRebootFailed || permit == nil || !m.returned(permit) && m.failure.Cause != FellBack) {
			out++
		}
	}
	p.failures[last].Halts = blamed >= int(p.spec.Rollout.MaxFailures) || p.provesTarget() || out >= p.budget()
}

// judgeRollback notes a node that could not go back, so that it is not rebooted again.
func (p *planner) judgeRollback(m *member) {
	permit := m.permit()
	if permit == nil || !m.slot.Rollback || !m.goal.back || m.barred() {
		return
	}
	if m.rebootedSince(permit) || m.calledOff(permit) && p.passed(permit.Deadline.Time) {
		pool := m.pool
		failure := Failure{Node: m.Name, Pool: pool.name, Digest: pool.Target.Digest, Retry: pool.retry, Cause: RollbackFailed, At: p.now}
		if m.failure != nil {
			failure.Detail, failure.Halts = clip(m.failure.Describe()), true
		}
		pool.failures = append(slices.DeleteFunc(pool.failures, func(other Failure) bool { return other.Node == m.Name }), failure)
		m.failure = &failure
	}
}

// stillTries reports whether an attempt is the pool's present one. A reference
// that does not resolve is no new target.
func (p *pool) stillTries(digest, retry string) bool {
	return p.hasImage() && retry == p.retry && (p.Target.Digest == "" || p.Target.Digest == digest)
}

// clip keeps the ledger small.
func clip(detail string) string { return strings.ToValidUTF8(detail[:min(len(detail), 300)], "") }

func (p *planner) newFailure(m *member) *Failure {
	failure := Failure{Node: m.Name, Pool: m.pool.name, Retry: m.pool.retry, At: p.now}
	if point, failed := m.failedHook(); failed && m.pool.stillTries(m.slot.Digest, m.pool.retry) {
		failure.Digest, failure.Cause = m.slot.Digest, PostRebootFailed
		failure.Detail = clip(m.Hook.Detail)
		if point == PreDrain {
			failure.Cause = PreDrainFailed
		}
		return new(failure)
	}
	if m.soaking() && !m.stillReady(m.canary.Ready) {
		failure.Digest, failure.Cause = m.canary.Digest, LostReady
		return new(failure)
	}
	if cause, failed := p.judge(m); failed {
		failure.Digest, failure.Cause = m.spec.Permit.ImageDigest, cause
		failure.Detail = clip(m.hostsAccount(cause))
		return new(failure)
	}
	return nil
}

// hostsAccount is what the daemon knows of why its node failed, if anything.
func (m *member) hostsAccount(cause FailureCause) string {
	switch {
	case cause == FellBack:
		return m.host.FallbackCause
	case cause == RebootBlocked:
		return m.degraded().Message
	case cause == TimedOut && m.rebootedSince(m.spec.Permit):
		return m.bootDoubt()
	default:
		return ""
	}
}

// judge says whether the node's last permit ended in failure.
func (p *planner) judge(m *member) (FailureCause, bool) {
	permit := m.spec.Permit
	if permit == nil || !m.pool.stillTries(permit.ImageDigest, permit.Retry) {
		return "", false
	}
	inSlot := m.permit() != nil
	if !inSlot && (m.revoked(permit.ID) || m.spec.DesiredImageState == v1alpha1.ImageBooted) {
		return "", false // It was called off or went well, so a later reboot is not its doing.
	}
	rebooted := m.rebootedSince(permit)
	switch {
	case rebooted && m.host.Booted != nil && !m.runsPermitted(permit):
		return FellBack, true
	case !inSlot:
		return "", false
	case m.replaced():
		return Vanished, true
	case m.returned(permit), m.calledOff(permit):
		return "", false
	case !rebooted && m.degraded() != nil && m.degraded().Reason == v1alpha1.ReasonRebootBlocked:
		return RebootBlocked, p.passed(permit.Deadline.Time)
	default:
		return TimedOut, p.passed(permit.Deadline.Time)
	}
}

func (m *member) runsPermitted(permit *v1alpha1.Permit) bool {
	return m.host.Booted.Is(permit.ImageDigest) ||
		m.aimedAt(permit.ImageDigest) && m.host.Booted.Is(m.spec.PlatformDigest)
}

// returned reports whether the node is in service again after the permit's
// reboot, and it is known what it runs.
func (m *member) returned(permit *v1alpha1.Permit) bool {
	// The old kubelet's last heartbeat may share a second with a soft reboot.
	newHeartbeat := m.host.Boot.ID != permit.Boot.ID || m.readyCondition().LastHeartbeatTime.After(m.slot.Heartbeat.Time)
	return m.rebootedSince(permit) && m.host.Booted != nil && m.readyInThisBoot() && newHeartbeat && m.bootDoubt() == ""
}

// calledOff reports whether the daemon has confirmed that it will not use the permit,
// and the node is fit for service as it is.
func (m *member) calledOff(permit *v1alpha1.Permit) bool {
	return m.revoked(permit.ID) && m.answered() && m.host.Boot == permit.Boot &&
		m.activity() != v1alpha1.ReasonRebooting && m.readyInThisBoot()
}

// Describe says what happened, as the end of a sentence about the node.
func (f Failure) Describe() string {
	switch f.Cause {
	case FellBack:
		return strings.TrimSuffix("came back on another image: "+f.Detail, ": ")
	case TimedOut:
		return strings.TrimSuffix("was not back on the new image in time: "+f.Detail, ": ")
	case Vanished:
		return "was deleted while it rebooted"
	case LostReady:
		return "did not stay Ready through its soak"
	case RollbackFailed:
		return strings.TrimPrefix(f.Detail+", and could not be rolled back", ", and ")
	case RebootBlocked:
		return "did not reboot in time: " + f.Detail
	case PreDrainFailed:
		return "failed its preDrain hook: " + f.Detail
	case PostRebootFailed:
		return "failed its postReboot hook: " + f.Detail
	default:
		return "failed: " + string(f.Cause)
	}
}
