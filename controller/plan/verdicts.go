package plan

import (
	"cmp"
	"slices"
	"time"

	"bootlace/controller/api/v1alpha1"
)

// This file has what is held against a digest, or for it.

// loadVerdicts forgets the controller's own at a retry.
func (p *pass) loadVerdicts(pool *pool) {
	pool.rejections, pool.completed = pool.Object.Rejections(), pool.Object.Status.CompletedDigests
	if pool.verdicts = pool.Object.Verdicts(); pool.verdicts.Retry != pool.retry && pool.WriteError == "" {
		pool.verdicts = v1alpha1.Verdicts{Retry: pool.retry}
	}
	// A failure goes from the ledger with its target, perhaps before any status had it.
	for _, failure := range p.snapshot.Ledger.Failures {
		if failure.Pool == pool.name && failure.Retry == pool.retry {
			pool.noteFailure(failure)
		}
	}
}

// noteFailure spares a digest that the pool has completed: a node that joins and fails months later says little about it.
func (p *pool) noteFailure(failure Failure) {
	if (failure.blamesImage() || failure.Halts && failure.Cause != RollbackFailed) && p.WriteError == "" && !slices.Contains(p.completed, failure.Digest) {
		p.verdicts.Failed = withDigest(p.verdicts.Failed, failure.Digest)
	}
}

// withDigest adds to a list in a pool's status, which it leaves as it is.
func withDigest(digests []string, digest string) []string {
	if slices.Contains(digests, digest) {
		return digests
	}
	return append(slices.Clone(digests[max(0, len(digests)-v1alpha1.MaxVerdicts+1):]), digest)
}

// rejectIfDue adds the target to the rejected digests, if evidence against it has halted a pool that
// rolls back. One that the whole pool has run is spared, or one late node would send all the others back.
func (p *pool) rejectIfDue() {
	if digest := p.Target.Digest; p.WriteError == "" && p.hasHaltingFailure() && p.rollsBack() && p.condemned() && digest != "" && !p.proved(digest) {
		p.verdicts.Rejected = withDigest(p.verdicts.Rejected, digest)
	}
}

// proved reports whether the whole pool has run the digest, now or in a rollout that it remembers.
func (p *pool) proved(digest string) bool {
	return digest == p.Object.Status.DeployedDigest || slices.ContainsFunc(p.Object.Status.History, func(rollout v1alpha1.Rollout) bool {
		return rollout.Outcome == v1alpha1.OutcomeCompleted && v1alpha1.DigestOf(rollout.Image) == digest
	})
}

func (p *pool) rollsBack() bool { return p.spec.Rollout.OnFailure == v1alpha1.RollBack }

// rejected reports whether the target is.
func (p *pool) rejected() bool { return p.target != nil && p.isRejected(p.target) }

func (p *pool) isRejected(image *v1alpha1.SeenImage) bool {
	return slices.Contains(p.verdicts.Rejected, image.Digest) || p.rejectionOf(image) != nil
}

func (p *pool) rejectsDigest(digest string) bool {
	return p.isRejected(cmp.Or(p.seen.Find(digest), &v1alpha1.SeenImage{Digest: digest}))
}

// rejectionOf returns a person's, if any. It may name one platform's image, which is what a host shows.
func (p *pool) rejectionOf(image *v1alpha1.SeenImage) *v1alpha1.Rejection {
	for i, rejection := range p.rejections {
		if rejection.Digest == image.Digest || slices.ContainsFunc(image.Platforms, func(build v1alpha1.PlatformDigest) bool { return build.Digest == rejection.Digest }) {
			return &p.rejections[i]
		}
	}
	return nil
}

// rejectionsByImage also has each index that holds a rejected image.
func (p *pool) rejectionsByImage() map[string]v1alpha1.Rejection {
	if len(p.rejections) == 0 {
		return nil
	}
	found := map[string]v1alpha1.Rejection{}
	for _, rejection := range p.rejections {
		found[rejection.Digest] = rejection
	}
	for _, image := range slices.Concat(p.seen.Images, p.Object.Status.Seen.Images) {
		if rejection := p.rejectionOf(&image); rejection != nil {
			found[image.Digest] = *rejection
		}
	}
	return found
}

// rejectedByPerson lists every digest by which a host may report such an image.
func (p *pool) rejectedByPerson() (digests []string) {
	for digest := range p.rejectionsByImage() {
		digests = append(digests, digest)
		for _, build := range cmp.Or(p.seen.Find(digest), p.Object.Status.Seen.Find(digest), &v1alpha1.SeenImage{}).Platforms {
			digests = append(digests, build.Digest)
		}
	}
	return digests
}

// noteCompleted enters the digests that the pool has now proved. One that a newer has superseded
// counts if all went well on the nodes that took it, or a fast tag would starve later pools.
func (p *pool) noteCompleted() {
	for i := range p.seen.Images {
		image := &p.seen.Images[i]
		if !image.Taken || image.Withdrawn || slices.Contains(p.completed, image.Digest) || p.isRejected(image) || slices.Contains(p.verdicts.Failed, image.Digest) {
			continue
		}
		if image == p.target && p.targetDone() || image != p.target && p.survived(image.Digest) {
			p.completed = withDigest(p.completed, image.Digest)
		}
	}
}

func (p *pool) targetDone() bool {
	return p.done() && slices.ContainsFunc(p.nodes, func(n *node) bool { return n.stage == stageCurrent && n.vouchesFor(p.Target.Digest) })
}

func (p *pool) survived(digest string) bool {
	vouched := false
	for _, n := range p.nodes {
		switch took := n.spec.Previous.ReplacedBy == digest; {
		case n.updating() && (n.slot.Digest == digest || n.slot.Kind().In(repairs)), took && (!n.host.Booted.Is(digest) || n.held || n.outage() != ""):
			return false
		case took:
			vouched = vouched || n.vouchesFor(digest)
		}
	}
	return vouched
}

// vouchesFor reports whether a node on that digest is in service, and has been for a whole soak if an update gave it that.
func (n *node) vouchesFor(digest string) bool {
	if !n.takesPart() || n.disrupted() || n.outage() != "" || !n.readyInThisBoot() || n.bootDoubt() != "" {
		return false
	}
	previous := &n.spec.Previous
	since := slices.MaxFunc([]time.Time{previous.ReplacedAt.Time, n.readyCondition().LastTransitionTime.Time}, time.Time.Compare)
	soak := seconds(n.pool.canarySpec().SoakSeconds)
	return soak == 0 || previous.ReplacedBy != digest || n.pass.reached(since.Add(soak))
}
