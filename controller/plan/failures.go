package plan

import (
	"cmp"
	"slices"

	"bootlace/controller/api/v1alpha1"
)

// recordFailures carries over the failures that still count, adds new ones, and
// halts or rolls back the pools that have too many.
func (p *pass) recordFailures() {
	for _, failure := range p.snapshot.Ledger.Failures {
		if pool := p.byName[failure.Pool]; pool != nil && pool.stillTries(failure.Digest, failure.Retry) {
			pool.failures = append(pool.failures, failure)
		}
	}
	for _, pool := range p.pools {
		for _, n := range pool.nodes {
			n.loadFailure()
		}
		pool.haltIfDue()
		if pool.rejectIfDue(); pool.rejected() {
			for _, n := range pool.nodes {
				n.desirePrevious()
				n.recordFailedRollback()
			}
		}
		p.plan.Ledger.Failures = append(p.plan.Ledger.Failures, pool.failures...)
	}
	slices.SortStableFunc(p.plan.Ledger.Failures, func(a, b Failure) int { return cmp.Compare(a.Node, b.Node) })
}

// stillTries reports whether an attempt is the pool's present one. While the tag is
// unresolved, recorded failures still count.
func (p *pool) stillTries(digest, retry string) bool {
	return p.hasImage() && retry == p.retry && (p.Target.Digest == "" || p.Target.Digest == digest)
}

func (n *node) loadFailure() {
	pool := n.pool
	if known := slices.IndexFunc(pool.failures, func(failure Failure) bool { return failure.Node == n.Name }); known >= 0 {
		n.failure = new(pool.failures[known])
	} else if n.failure = n.detectFailure(); n.failure != nil {
		pool.failures = append(pool.failures, *n.failure)
	}
}

func (n *node) detectFailure() *Failure {
	point, hookFailed := n.failedHook()
	switch hookFailed = hookFailed && n.pool.stillTries(n.slot.Digest, n.pool.retry); {
	case hookFailed && point == PreDrain:
		return n.newFailure(PreDrainFailed, n.slot.Digest, n.Hook.Detail)
	case hookFailed:
		return n.newFailure(PostRebootFailed, n.slot.Digest, n.Hook.Detail)
	case n.soaking() && !n.stillReady(n.canary.Ready):
		return n.newFailure(LostReady, n.canary.Digest, "")
	case n.spec.Permit != nil && n.pool.stillTries(n.spec.Permit.ImageDigest, n.spec.Permit.Retry):
		return n.permitFailure(n.spec.Permit)
	default:
		return nil
	}
}

// permitFailure returns the failure in which the node's last permit ended, if any.
func (n *node) permitFailure(permit *v1alpha1.Permit) *Failure {
	inSlot, digest := n.permit() != nil, permit.ImageDigest
	switch degraded := n.degraded(); {
	case !inSlot && (n.revoked(permit.ID) || n.spec.DesiredImageState == v1alpha1.ImageBooted):
		return nil // The permit was revoked or went well, so a later reboot is not its doing.
	case n.fellBack(permit):
		return n.newFailure(FellBack, digest, n.host.FallbackCause)
	case !inSlot:
		return nil
	case n.replaced():
		return n.newFailure(Vanished, digest, "")
	case n.returned(permit), n.revocationConfirmed(permit), !n.pass.reached(permit.Deadline.Time):
		return nil
	case n.rebootedSince(permit):
		return n.newFailure(TimedOut, digest, n.bootDoubt())
	case degraded != nil && degraded.Reason == v1alpha1.ReasonRebootBlocked:
		return n.newFailure(RebootBlocked, digest, degraded.Message)
	default:
		return n.newFailure(TimedOut, digest, "")
	}
}

func (n *node) newFailure(cause FailureCause, digest, detail string) *Failure {
	return &Failure{Node: n.Name, Pool: n.pool.name, Digest: digest, Retry: n.pool.retry, Cause: cause, At: n.pass.now, Detail: clip(detail)}
}

// haltIfDue stops the rollout at the failure that is one too many.
func (p *pool) haltIfDue() {
	blamed, last, out := 0, 0, 0
	for i, failure := range p.failures {
		if failure.BlamesImage() {
			blamed, last = blamed+1, i
		}
	}
	if blamed == 0 || p.hasHaltingFailure() {
		return
	}
	for _, n := range p.nodes {
		if n.outByFailure() {
			out++
		}
	}
	p.failures[last].Halts = blamed >= int(p.spec.Rollout.MaxFailures) || p.provesTarget() || out >= p.budget()
}

// outByFailure reports whether the image keeps the node out of service. One that has
// returned and passed its checks is about to free its slot.
func (n *node) outByFailure() bool {
	if n.failure == nil || !n.failure.BlamesImage() || !n.usesBudget() {
		return false
	}
	permit := n.permit()
	return n.failure.Cause == PostRebootFailed || permit == nil || !n.returned(permit) && n.failure.Cause != FellBack
}

func (p *pool) hasHaltingFailure() bool {
	return slices.ContainsFunc(p.failures, func(failure Failure) bool { return failure.Halts })
}

func (p *pool) halted() bool {
	return len(p.failures) >= maxPoolFailures || p.rejected() || p.hasHaltingFailure()
}
