package plan

import (
	"slices"

	"bootlace/controller/api/v1alpha1"
)

// startDownloads points the pool's nodes at their goals, maxStaging at a time, and
// gives each node without a slot its state. One that is left in PhaseStaged with
// nothing to wait for is fit to be drained.
func (p *planner) startDownloads(pool *pool) {
	free := pool.maxStaging()
	for _, m := range pool.members {
		if m.downloading() {
			free--
		}
	}
	for _, m := range pool.members {
		if m.updating() || m.leaving || m.settle() || m.unfit() {
			continue
		}
		switch busy := p.busyControlPlane(m); {
		case m.aimedAt(m.goal.digest):
			if m.mayStart() {
				m.aim(v1alpha1.ImageStaged)
			}
		case !m.mayStart():
			m.wait(PhasePending, WaitPool, "")
			continue
		case m.downloading(), m.hasRollback():
			m.aim(v1alpha1.ImageStaged)
		case busy != "":
			m.wait(PhasePending, WaitTurn, busy)
			continue
		case free > 0:
			free--
			m.aim(v1alpha1.ImageStaged)
		default:
			m.wait(PhasePending, WaitStagingLimit, "waiting for room in maxStaging")
			continue
		}
		m.followDownload()
	}
}

// downloading reports whether the node takes up a place in maxStaging. One that
// cannot make progress does not, or a few broken nodes would starve the rest.
func (m *member) downloading() bool {
	if m.spec.DesiredImage == "" || m.spec.UseRollback || m.leaving || !m.ready() || !m.DaemonRunning {
		return false
	}
	if m.answered() && m.step != StepStage {
		return m.activity() == v1alpha1.ReasonStaging && m.degraded() == nil
	}
	digests := []string{v1alpha1.DigestOf(m.spec.DesiredImage), m.spec.PlatformDigest}
	return !m.host.Booted.Is(digests...) && !m.host.Staged.Is(digests...)
}

// settle handles a node that has nowhere to go, and reports whether it is one.
func (m *member) settle() bool {
	pool := m.pool
	if permit := m.spec.Permit; permit != nil && m.revoked(permit.ID) {
		m.spec.DesiredImageState = v1alpha1.ImageStaged
		if m.failure == nil {
			m.spec.Permit = nil
		}
	}
	switch {
	case !pool.hasImage():
		m.aimAtNothing()
		m.state.Phase = PhaseNoImage
	case m.runsGoal():
		// A host that went down may come up on another image than it last reported.
		if !m.held() && pool.fault == nil && (m.answered() || m.readyInThisBoot()) {
			m.aim(v1alpha1.ImageBooted)
		}
		m.state.Phase = PhaseUpdated
		if m.soaking() {
			m.waitUntil(PhaseSoaking, WaitSoak, "soaking as a canary", m.soakEnd())
		}
	case m.held():
		m.wait(PhaseHeld, WaitHold, "on hold")
	case pool.rejected() && !m.goal.back:
		if m.aimedAt(pool.Target.Digest) && !m.host.Booted.Is(pool.goal.digests...) || m.spec.DesiredImageState == v1alpha1.ImageStaged {
			m.aimAtNothing()
		}
		m.wait(PhasePending, WaitPool, "")
		if m.failure != nil {
			m.state.Phase = PhaseFailed
		}
	case m.barred():
		m.wait(PhaseFailed, WaitPool, "")
	case m.aimedAt(m.goal.digest) && m.spec.DesiredImageState == v1alpha1.ImageBooted && m.host.Booted != nil && !m.goal.back:
		m.wait(PhaseFailed, WaitHost, "was moved off the target by hand, and is left that way")
		m.state.Problem = m.state.Detail
	default:
		return false
	}
	return true
}

// unfit explains a node that cannot take any step now, and reports whether it is one.
func (m *member) unfit() bool {
	phase := PhasePending
	if m.aimedAt(m.goal.digest) {
		phase = PhaseStaging
	}
	switch {
	case !m.ready():
		m.wait(phase, WaitNotReady, "not Ready")
	case !m.DaemonRunning:
		m.wait(phase, WaitDaemon, "no daemon pod is running there")
	case !m.reported():
		m.wait(phase, WaitDaemon, "waiting for its daemon to report")
	case m.host.Booted == nil:
		m.wait(phase, WaitHost, "its host reports no bootc image")
	case len(m.goal.platforms) > 0 && len(m.platformDigests()) == 0:
		m.wait(phase, WaitHost, "the image has no build for linux/"+m.Object.Status.NodeInfo.Architecture)
		m.state.Problem = m.state.Detail
	default:
		return false
	}
	return true
}

func (m *member) platformDigests() []string {
	var digests []string
	for _, platform := range m.goal.platforms {
		if platform.Architecture == m.Object.Status.NodeInfo.Architecture {
			digests = append(digests, platform.Digest)
		}
	}
	return slices.Compact(digests)
}

// aimAtNothing makes the daemon discard what it has staged.
func (m *member) aimAtNothing() {
	m.spec.DesiredImage, m.spec.PlatformDigest, m.spec.DesiredImageState = "", "", ""
	m.spec.UseRollback, m.spec.Permit = false, nil
}

// aim asks the host for its goal.
func (m *member) aim(state v1alpha1.ImageState) {
	goal, before := m.goal, m.spec
	if !m.aimedAt(goal.digest) {
		m.spec.PlatformDigest = ""
		if digests := m.platformDigests(); len(digests) == 1 {
			m.spec.PlatformDigest = digests[0]
		} else if goal.back {
			m.spec.PlatformDigest = m.spec.Previous.PlatformDigest
		}
		m.spec.Permit = nil
	}
	m.spec.DesiredImage, m.spec.UseRollback = goal.image, m.hasRollback()
	m.spec.DesiredImageState = state
	switch {
	case state == v1alpha1.ImageStaged:
		// A spent permit would tell the daemon that this image has failed here.
		m.spec.Permit = nil
		if m.spec != before {
			m.step = StepStage
		}
	case !m.host.Booted.Is(goal.digest, m.spec.PlatformDigest):
		m.spec.PlatformDigest = m.host.Booted.ImageDigest
	}
}

// followDownload gives its state to a node that has been asked for the target.
func (m *member) followDownload() {
	switch {
	case m.degraded() != nil && m.answered() && m.degraded().Reason != v1alpha1.ReasonUnapprovedBoot:
		m.wait(PhaseStaging, WaitHost, "its daemon reports "+m.degraded().Reason)
	case m.spec != m.Bootc.Spec || !m.hasStaged(m.goal.digest):
		m.wait(PhaseStaging, WaitDownload, "downloading")
	case !m.readyInThisBoot():
		m.wait(PhaseStaged, WaitNotReady, "staged, but its kubelet and its daemon report different boots")
	default:
		m.state.Phase = PhaseStaged
	}
}
