package plan

import (
	"cmp"
	"slices"
	"strings"

	"bootlace/controller/api/v1alpha1"
)

// Hold is why a digest may not be rolled out. The zero value is none.
type Hold struct {
	Digest string
	// Reason is one of the pool's UpToDate condition.
	Reason string
	// Detail ends a sentence about the digest.
	Detail string
	// undecided means that an answer is on its way.
	undecided bool
}

// choice is how a pool came by its target. Its pointers are into seen.
type choice struct {
	seen   v1alpha1.SeenImages
	target *v1alpha1.SeenImage
	// withheld is why no further node may take the target.
	withheld Hold
	// held are the newer digests that may yet pass, newest first, and waiting is why the newest of all has not.
	held    []*v1alpha1.SeenImage
	waiting Hold
	// available is the newest that waits for approval alone.
	available string
	// movedBackTo is an earlier digest that the tag has given once.
	movedBackTo string
	// policy is the hash of image.verify.
	policy string
}

// chooseTarget makes the newest digest that may be rolled out the pool's target. Until then, Target is the registry's answer.
func (p *pass) chooseTarget(pool *pool) {
	if !pool.hasImage() {
		pool.Target.Digest = ""
		return
	}
	pool.recallSeen(p.now)
	pool.noteAnswer(p.now)
	for _, earlier := range pool.promoters {
		pool.learnFrom(earlier)
	}
	pool.noteFindings(p.now)

	status := &pool.Object.Status
	current := pool.seen.Find(status.TargetDigest)
	if current != nil && !current.Taken {
		current = nil
	}
	chosen := p.newestAllowed(pool, current)
	if newest := pool.seen.Newest(); chosen == nil && newest != nil && pool.isRejected(newest) {
		chosen = newest // Nodes that run it must still go back.
	}
	if chosen != nil && pool.WriteError != "" && (chosen.Digest != status.TargetDigest || status.TargetRef != pool.seen.Ref) {
		// No node may hear of a target before the status has it.
		if pool.pending, chosen = true, current; status.TargetRef != pool.seen.Ref {
			chosen = nil
		}
	}
	pool.Target.Digest, pool.Target.Platforms = "", nil
	if chosen != nil {
		p.adoptTarget(pool, chosen)
	}
}

func (p *pass) adoptTarget(pool *pool, image *v1alpha1.SeenImage) {
	pool.Target.Digest, pool.Target.Platforms, pool.target = image.Digest, image.Platforms, image
	pool.desired = pool.Target.desired()
	if pool.waiting.Digest == image.Digest {
		pool.waiting = Hold{}
	}
	if !pool.isRejected(image) {
		image.Taken, pool.withheld = true, p.firstHold(pool, image, true)
	}
}

// newestAllowed goes back no further than the current target, unless that is withdrawn or a person has rejected it.
func (p *pass) newestAllowed(pool *pool, current *v1alpha1.SeenImage) *v1alpha1.SeenImage {
	// Below a digest that was taken, one that was not has been passed over.
	belowTaken, belowRejected := false, false
	for i := range slices.Backward(pool.seen.Images) {
		image := &pool.seen.Images[i]
		rejectedByPerson := image == current && pool.rejectionOf(image) != nil
		belowRejected = belowRejected || rejectedByPerson
		switch {
		case image.Withdrawn, belowTaken && image != current && (!image.Taken || slices.Contains(pool.verdicts.Failed, image.Digest)):
			continue
		case image == current && !rejectedByPerson, belowRejected && image.Taken && !pool.isRejected(image):
			return image
		}
		hold := p.firstHold(pool, image, false)
		if hold == (Hold{}) && pool.movedBackTo == "" {
			return image
		}
		belowTaken, pool.waiting = belowTaken || image.Taken, cmp.Or(pool.waiting, hold)
		if hold.Reason == v1alpha1.ReasonAwaitingApproval {
			pool.available = cmp.Or(pool.available, image.Digest)
		}
		if !pool.isRejected(image) {
			pool.held = append(pool.held, image)
		}
	}
	return current
}

// firstHold tries the image gates; for the target, only those that stay in force.
func (p *pass) firstHold(pool *pool, image *v1alpha1.SeenImage, isTarget bool) Hold {
	for i := range ImageGates {
		if gate := &ImageGates[i]; !isTarget || gate.InForce == Always || gate.InForce == UntilCompleted && !pool.proved(image.Digest) {
			if hold, closed := gate.closed(p, pool, image); closed {
				hold.Digest, hold.Reason = image.Digest, gate.Reason
				return hold
			}
		}
	}
	return Hold{}
}

func rejectedHere(_ *pass, pool *pool, image *v1alpha1.SeenImage) (Hold, bool) {
	if rejection := pool.rejectionOf(image); rejection != nil {
		return Hold{Detail: strings.TrimSuffix("is rejected: "+rejection.Reason, ": ") + ". To lift that: kubectl bootlace unreject " + pool.name}, true
	}
	return Hold{Detail: "failed, and was rejected. To try it again: kubectl bootlace retry " + pool.name}, pool.isRejected(image)
}

func withdrawn(_ *pass, _ *pool, image *v1alpha1.SeenImage) (Hold, bool) {
	return Hold{Detail: "is withdrawn, since the tag has moved back"}, image.Withdrawn
}

func tooYoung(p *pass, pool *pool, image *v1alpha1.SeenImage) (Hold, bool) {
	age := seconds(pool.spec.Image.MinAgeSeconds)
	if age == 0 || pool.Target.Pinned || pool.expedite.Digest == image.Digest {
		return Hold{}, false
	}
	due := lasted(image.FirstSeen, age)
	return Hold{Detail: "is old enough at " + due.UTC().Format("2006-01-02 15:04:05 UTC")}, !p.reached(due)
}

func unapproved(_ *pass, pool *pool, image *v1alpha1.SeenImage) (Hold, bool) {
	spec := pool.spec.Image
	return Hold{Detail: "waits for approval"}, spec.Approval == v1alpha1.ApprovalManual && !pool.Target.Pinned && image.Digest != spec.ApprovedDigest
}

// loadExpedite takes up an emergency that has yet to end.
func (p *pass) loadExpedite(pool *pool) {
	switch expedite, err := pool.Object.Expedite(); {
	case err != nil:
		pool.annotationProblem = err.Error()
	case expedite.Digest != "" && !p.reached(expedite.Until.Time):
		pool.expedite = expedite
	}
}
