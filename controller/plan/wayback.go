package plan

import (
	"slices"
	"time"

	"bootlace/controller/api/v1alpha1"
)

const (
	// freshRollback is how long after an update a node goes back by its rollback
	// deployment. That has /etc as it was at the update, so later it would undo too much.
	freshRollback = time.Hour
	// restagingTimeout is how long staging the earlier image may fail, before /etc is given up.
	restagingTimeout = 5 * time.Minute
)

// cannotStage are the reasons for which a daemon does not get an image staged.
var cannotStage = []string{v1alpha1.ReasonStagingFailed, v1alpha1.ReasonCredentialsError, v1alpha1.ReasonIncompatible}

// chooseWayBack decides whether a node that goes back may use its rollback
// deployment, or must stage the earlier image and so keep today's /etc.
func (p *planner) chooseWayBack(m *member) {
	if !m.goal.back {
		return
	}
	previous, degraded := &m.spec.Previous, m.degraded()
	restaging := m.aimedAt(m.goal.digest) && !m.spec.UseRollback && m.answered()
	if restaging && degraded != nil && slices.Contains(cannotStage, degraded.Reason) && p.passed(degraded.LastTransitionTime.Add(restagingTimeout)) {
		previous.StagingFailed = true
	}
	neverInService := m.slot != nil && m.failure != nil && (m.failure.Cause == TimedOut || m.failure.Cause == PostRebootFailed)
	m.goal.byRollback = previous.StagingFailed || neverInService || !p.passed(previous.ReplacedAt.Add(freshRollback))
}

// hasRollback reports whether the node goes back without a download.
func (m *member) hasRollback() bool {
	return m.goal.byRollback && m.host.Rollback.Is(m.goal.digests...)
}
