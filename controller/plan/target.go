package plan

import (
	"slices"

	"bootlace/controller/api/v1alpha1"
)

// maxRejected bounds status.rejectedDigests. The oldest go first.
const maxRejected = 32

// admitTarget keeps the earlier target for as long as an image gate is closed to a new digest.
func (p *pool) admitTarget() {
	status, target := &p.Object.Status, &p.Target
	if p.needsApproval() && target.ResolvedAt.IsZero() && status.ObservedGeneration == p.Object.Generation {
		p.available = status.AvailableDigest // This leader has not asked the registry yet.
	}
	if p.WriteError != "" && target.Digest != "" && (target.Digest != status.TargetDigest || status.TargetRef != p.spec.Image.Ref) {
		// No node may hear of a target before the status has it.
		p.pending = true
		p.keepTarget()
		return
	}
	isNew := p.hasImage() && target.Digest != "" && target.Digest != status.TargetDigest
	if !isNew || !slices.ContainsFunc(ImageGates, func(gate ImageGate) bool { return gate.closed(p) }) {
		return
	}
	p.available = target.Digest
	p.keepTarget()
}

// keepTarget goes back to the target in the pool's status, if that is of the same reference.
func (p *pool) keepTarget() {
	status, target := &p.Object.Status, &p.Target
	target.Digest, target.Platforms = "", nil
	if status.TargetRef == p.spec.Image.Ref {
		target.Digest, target.Platforms = status.TargetDigest, status.TargetPlatforms
	}
}

func (p *pool) needsApproval() bool {
	return p.hasImage() && p.spec.Image.Approval == v1alpha1.ApprovalManual && !p.Target.Pinned
}

func unapproved(p *pool) bool {
	return p.needsApproval() && p.Target.Digest != p.spec.Image.ApprovedDigest
}

// rejectIfDue adds the target to the rejected digests, if evidence against it has halted a pool
// that rolls back. One that the whole pool has run is spared: a node that joins and fails months
// later says little about the image, and must not send all the others back.
func (p *pool) rejectIfDue() {
	status, digest := &p.Object.Status, p.Target.Digest
	unwritable := p.WriteError != ""
	if p.retry == status.LastHandledRetry || unwritable {
		p.rejectedDigests = status.RejectedDigests
	}
	if !unwritable && p.hasHaltingFailure() && p.rollsBack() && p.condemned() && digest != "" && !p.proved(digest) && !p.rejected() {
		kept := p.rejectedDigests[max(0, len(p.rejectedDigests)-maxRejected+1):]
		p.rejectedDigests = append(slices.Clone(kept), digest)
	}
}

// proved reports whether the whole pool has run the digest, now or in a rollout that it remembers.
func (p *pool) proved(digest string) bool {
	return digest == p.Object.Status.DeployedDigest || slices.ContainsFunc(p.Object.Status.History, func(rollout v1alpha1.Rollout) bool {
		return rollout.Outcome == v1alpha1.OutcomeCompleted && v1alpha1.DigestOf(rollout.Image) == digest
	})
}

func (p *pool) rollsBack() bool { return p.spec.Rollout.OnFailure == v1alpha1.RollBack }

func (p *pool) rejected() bool { return slices.Contains(p.rejectedDigests, p.Target.Digest) }
