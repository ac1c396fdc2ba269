package plan

import (
	"cmp"
	"slices"
)

// recordFailures carries over the failures that still count, adds new ones, and
// halts or rolls back the pools that have too many.
func (p *pass) recordFailures() {
	for _, failure := range p.snapshot.Ledger.Failures {
		failure, stands := p.revise(failure)
		if pool := p.byName[failure.Pool]; stands && pool != nil && pool.stillTries(failure.Digest, failure.Retry) {
			pool.failures = append(pool.failures, failure)
		}
	}
	for _, pool := range p.pools {
		for _, n := range pool.nodes {
			n.loadFailure()
		}
		pool.haltIfDue()
		pool.rejectIfDue()
		pool.turnBack()
		for _, failure := range pool.failures {
			pool.noteFailure(failure)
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
	if known := slices.IndexFunc(pool.failures, func(failure Failure) bool { return n.owns(&failure) }); known >= 0 {
		n.failure = new(pool.failures[known])
	} else if n.failure = n.detectFailure(); n.failure != nil {
		pool.failures = append(pool.failures, *n.failure)
	}
	if n.failure != nil {
		n.dropCanary()
	}
}

func (n *node) newFailure(cause FailureCause, digest, detail string) *Failure {
	failure := &Failure{
		Node: n.Name, NodeUID: n.spec.NodeUID, MachineID: n.machineID(),
		Pool: n.pool.name, Digest: digest, Retry: n.pool.retry, Cause: cause, At: n.pass.now, Detail: clip(detail),
	}
	if (n.replaced() || cause == WentSilent) && n.spec.Permit != nil {
		failure.MachineID = n.spec.Permit.MachineID
	}
	return failure
}

// haltIfDue stops the rollout at the failure that is one too many.
func (p *pool) haltIfDue() {
	counted, last, out := 0, 0, 0
	for i, failure := range p.failures {
		if failure.Effect() != SkipsNode {
			counted, last = counted+1, i
		}
	}
	if counted == 0 || p.hasHaltingFailure() {
		return
	}
	for _, n := range p.nodes {
		if n.outByFailure() {
			out++
		}
	}
	p.failures[last].Halts = counted >= int(p.spec.Rollout.MaxFailures) || p.provesTarget() || out >= p.budget()
}

// condemned reports whether there is evidence against the target. One node may vanish by chance, but hardly two.
func (p *pool) condemned() bool {
	vanished := 0
	for _, failure := range p.failures {
		if failure.Cause == Vanished {
			vanished++
		}
	}
	return vanished > 1 || slices.ContainsFunc(p.failures, Failure.blamesImage)
}

// outByFailure reports whether the image keeps the node out of service. One that has
// returned and passed its checks is about to free its slot.
func (n *node) outByFailure() bool {
	if n.failure == nil || n.failure.Effect() == SkipsNode || !n.usesBudget() {
		return false
	}
	permit := n.permit()
	return n.failure.failedChecks() || permit == nil || !n.returned(permit) && n.failure.Cause != FellBack
}

func (p *pool) hasHaltingFailure() bool {
	return slices.ContainsFunc(p.failures, func(failure Failure) bool { return failure.Halts })
}

func (p *pool) halted() bool {
	return len(p.failures) >= maxPoolFailures || p.rejected() || p.hasHaltingFailure()
}
