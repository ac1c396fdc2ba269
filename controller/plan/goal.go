package plan

import (
	"cmp"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// maxRejected bounds status.rejectedDigests. The oldest go first.
const maxRejected = 32

// goal is the image that one node should run: its pool's target or, once that has
// been rejected, what it ran before. The zero goal is none.
type goal struct {
	image, digest string
	// digests are all by which a host may report it.
	digests   []string
	platforms []v1alpha1.PlatformDigest
	back      bool
	// byRollback means that it may go back by the host's rollback deployment.
	byRollback bool
}

// approve holds back a digest that the pool's spec has yet to approve.
func (p *pool) approve() {
	image, status, target := p.spec.Image, &p.Object.Status, &p.Target
	if image == nil || image.Approval != v1alpha1.ApprovalManual || target.Pinned {
		return
	}
	if target.ResolvedAt.IsZero() && status.ObservedGeneration == p.Object.Generation {
		p.available = status.AvailableDigest // This leader has not asked the registry yet.
	}
	if target.Digest == "" || target.Digest == image.ApprovedDigest || target.Digest == status.TargetDigest {
		return
	}
	p.available, target.Digest, target.Platforms = target.Digest, "", nil
	if status.TargetRef == image.Ref {
		target.Digest, target.Platforms = status.TargetDigest, status.TargetPlatforms
	}
}

func (t *Target) goal() goal {
	if t.Digest == "" {
		return goal{}
	}
	forward := goal{image: t.Repository + "@" + t.Digest, digest: t.Digest, digests: []string{t.Digest}, platforms: t.Platforms}
	for _, platform := range t.Platforms {
		forward.digests = append(forward.digests, platform.Digest)
	}
	return forward
}

// reject adds the target to the rejected digests, if it has earned that. One that
// the whole pool has run is spared: a node that joins and fails months later says
// little about the image, and must not send all the others back.
func (p *pool) reject() {
	status, digest := &p.Object.Status, p.Target.Digest
	if p.retry == status.LastHandledRetry {
		p.rejectedDigests = status.RejectedDigests
	}
	blamed := slices.ContainsFunc(p.failures, func(failure Failure) bool { return failure.Halts })
	if blamed && p.rollsBack() && digest != "" && digest != status.DeployedDigest && !p.rejected() {
		kept := p.rejectedDigests[max(0, len(p.rejectedDigests)-maxRejected+1):]
		p.rejectedDigests = append(slices.Clone(kept), digest)
	}
}

func (p *pool) rollsBack() bool { return p.spec.Rollout.OnFailure == v1alpha1.RollBack }

func (p *pool) rejected() bool { return slices.Contains(p.rejectedDigests, p.Target.Digest) }

// turnBack gives the node its goal under a rejected target. One whose earlier image
// is rejected too has none.
func (m *member) turnBack() {
	previous, took := m.spec.Previous, m.host.Booted.Is(m.pool.goal.digests...)
	m.goal = goal{}
	digest := v1alpha1.DigestOf(previous.Image)
	if took && m.pool.rollsBack() && previous.ReplacedBy == m.pool.Target.Digest && !slices.Contains(m.pool.rejectedDigests, digest) {
		m.goal = goal{image: previous.Image, digest: digest, digests: []string{digest, previous.PlatformDigest}, back: true}
	}
}

// mayStart reports whether the node may take a further step toward its goal. Going
// back needs neither credentials nor a registry, so the pool's faults do not stop it.
func (m *member) mayStart() bool {
	if m.goal.back {
		return !m.pool.deleting() && !m.barred()
	}
	return m.goal.digest != "" && m.pool.open() && !m.barred()
}

// barred reports whether the node's own failure keeps it from its goal.
func (m *member) barred() bool {
	return m.failure != nil && (!m.goal.back || m.failure.Cause == RollbackFailed)
}

// goingBack is false for a node that could not go back, and only keeps its slot.
func (m *member) goingBack() bool {
	if m.goal.back {
		return !m.barred()
	}
	return m.permit() != nil && m.slot.Rollback
}

// runsGoal reports whether the host has booted its goal, under any name.
func (m *member) runsGoal() bool {
	booted, staged := m.host.Booted, m.host.Staged
	return booted.Is(m.goal.digests...) ||
		m.aimedAt(m.goal.digest) && booted.Is(m.spec.PlatformDigest) ||
		// The platforms of an index that only hosts can reach show up by staging it.
		staged.Is(m.goal.digests...) && booted.Is(staged.ImageDigest)
}

// repositoryOf finds the repository in a reference to a registry.
var repositoryOf = regexp.MustCompile(`^([A-Za-z0-9\[][^\s/@]*/[^\s:@]+)(?:[:@]|$)`)

// rememberPrevious notes what an update is about to replace. An image that has
// itself failed is nothing to go back to, so the one before it stays.
func (m *member) rememberPrevious(now metav1.Time) {
	previous, booted := &m.spec.Previous, m.host.Booted
	failed := m.slot.Repair || slices.Contains(m.pool.rejectedDigests, previous.ReplacedBy)
	if booted != nil && (!failed || !booted.Is(previous.ReplacedBy)) {
		// An image that came from no registry can still be the rollback deployment.
		repository := m.pool.Target.Repository
		if match := repositoryOf.FindStringSubmatch(booted.Image); match != nil {
			repository = match[1]
		}
		previous.Image, previous.PlatformDigest = repository+"@"+nameDigest(booted), booted.ImageDigest
		previous.ReplacedAt = now
	}
	previous.ReplacedBy, previous.StagingFailed = m.slot.Digest, false
}

// nameDigest is the digest that a deployment was asked for by, if any, or else its own.
func nameDigest(deployment *v1alpha1.Deployment) string {
	return cmp.Or(v1alpha1.DigestOf(deployment.Image), deployment.ImageDigest)
}
