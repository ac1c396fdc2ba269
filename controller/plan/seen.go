package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// This file keeps the list of what a pool's reference has resolved to.

const (
	maxSeen = 32
	// keptPast is how many digests from before the target outlast those that wait.
	keptPast = 8
)

// recallSeen takes the list from the status, if that is of the pool's reference.
func (p *pool) recallSeen(now metav1.Time) {
	status, ref := &p.Object.Status, p.spec.Image.Ref
	if p.seen.Ref = ref; status.Seen.Ref == ref {
		p.seen.Images = slices.Clone(status.Seen.Images)
		return
	}
	// The target outlasts the list, if an edit of the reference is undone before it has given another.
	if status.TargetRef == ref && status.TargetDigest != "" {
		p.seen.Images = []v1alpha1.SeenImage{{Digest: status.TargetDigest, Platforms: status.TargetPlatforms, FirstSeen: now, Taken: true}}
	}
	// A status that 0.1.0 wrote has no list.
	if status.Seen.Ref == "" && status.AvailableDigest != "" && status.ObservedGeneration == p.Object.Generation {
		p.seen.Images = append(p.seen.Images, v1alpha1.SeenImage{Digest: status.AvailableDigest, FirstSeen: now})
	}
}

// noteAnswer enters what the registry has said.
func (p *pool) noteAnswer(now metav1.Time) {
	answer := &p.Target
	digest := answer.Digest
	if pinned := v1alpha1.DigestOf(p.spec.Image.Ref); p.Object.Status.Seen.Find(pinned) != nil {
		digest = pinned // Going back must not wait for a registry.
	}
	newest, image := p.seen.Newest(), p.seen.Find(digest)
	switch {
	case digest == "":
		return
	case image == nil:
		p.makeRoom()
		p.seen.Images = append(p.seen.Images, p.firstSight(digest, now))
		image = p.seen.Find(digest)
	case image == newest:
	case newest != nil && !answer.ResolvedAt.IsZero() && answer.ResolvedAt.Before(newest.FirstSeen.Time):
		return // Another leader has had a later answer.
	case answer.Mirror != "":
		p.warnings = append(p.warnings, "The mirror "+answer.Mirror+" gives "+Short(digest)+", which has been replaced. Only the source can move the tag back; or pin it")
		return
	case answer.Unconfirmed:
		p.movedBackTo = digest
		return
	default:
		p.moveBackTo(digest, now)
	}
	if len(answer.Platforms) > 0 {
		image.Platforms = answer.Platforms
	}
}

// firstSight keeps what was known of the digest under an earlier reference.
func (p *pool) firstSight(digest string, now metav1.Time) v1alpha1.SeenImage {
	status, image := &p.Object.Status, v1alpha1.SeenImage{Digest: digest, FirstSeen: now, Taken: true}
	if known := status.Seen.Find(digest); known != nil {
		image = *known
	}
	image.Withdrawn, image.Taken = false, image.Taken && digest == status.TargetDigest
	return image
}

// moveBackTo withdraws all later digests. One that was withdrawn itself is published anew.
func (p *pool) moveBackTo(digest string, now metav1.Time) {
	for i := len(p.seen.Images) - 1; ; i-- {
		image := &p.seen.Images[i]
		if image.Digest == digest {
			if image.Withdrawn {
				image.Withdrawn, image.FirstSeen = false, now
			}
			return
		}
		image.Withdrawn = true
	}
}

// makeRoom forgets the distant past first. Then it thins out those that wait where they
// are densest, so that a tag that moves faster than its digests age starves no pool.
func (p *pool) makeRoom() {
	images := p.seen.Images
	if len(images) < maxSeen {
		return
	}
	target := slices.IndexFunc(images, func(image v1alpha1.SeenImage) bool { return image.Digest == p.Object.Status.TargetDigest })
	drop := 0
	if target <= keptPast {
		gap := func(i int) time.Duration { return images[i+1].FirstSeen.Sub(images[i-1].FirstSeen.Time) }
		drop = max(target, 0) + 1
		for i := drop; i < len(images)-1; i++ {
			if gap(i) <= gap(drop) {
				drop = i
			}
		}
	}
	p.seen.Images = slices.Delete(images, drop, drop+1)
}

// learnFrom enters the digests that an earlier pool has completed, and that came and went between two polls of this one.
func (p *pool) learnFrom(earlier *pool) {
	status := &earlier.Object.Status
	for _, theirs := range status.Seen.Images {
		if len(p.seen.Images) >= maxSeen || theirs.Withdrawn || !slices.Contains(status.CompletedDigests, theirs.Digest) || p.seen.Find(theirs.Digest) != nil {
			continue
		}
		next := slices.IndexFunc(p.seen.Images, func(ours v1alpha1.SeenImage) bool { return ours.FirstSeen.After(theirs.FirstSeen.Time) })
		if next >= 0 && !slices.ContainsFunc(p.seen.Images[next:], func(ours v1alpha1.SeenImage) bool { return ours.Taken }) {
			p.seen.Images = slices.Insert(p.seen.Images, next, v1alpha1.SeenImage{Digest: theirs.Digest, Platforms: theirs.Platforms, FirstSeen: theirs.FirstSeen})
		}
	}
}
