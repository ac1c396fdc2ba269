package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/distribution/reference"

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

// rememberPrevious notes what an update is about to replace. An image that has
// itself failed is nothing to go back to, so the one before it stays.
func (n *node) rememberPrevious() {
	previous, booted := &n.spec.Previous, n.host.Booted
	failed := n.slot.Kind().In(repairs) || n.pool.rejectsDigest(previous.ReplacedBy)
	if booted != nil && (!failed || !booted.Is(previous.ReplacedBy)) {
		// An image that came from no registry can still be the rollback deployment.
		repository := cmp.Or(repositoryOf(booted.Image), n.pool.Target.Repository)
		previous.Image, previous.PlatformDigest = repository+"@"+nameDigest(booted), booted.ImageDigest
		previous.ReplacedAt = n.pass.now
	}
	previous.ReplacedBy, previous.StagingFailed = n.slot.Digest, false
}

// repositoryOf is empty for a name that has no registry.
func repositoryOf(image string) string {
	parsed, _ := reference.Parse(image) // What does not parse is not Named.
	if named, ok := parsed.(reference.Named); ok && reference.Domain(named) != "" {
		return named.Name()
	}
	return ""
}

// nameDigest is the digest that a deployment was asked for by, if any, or else its own.
func nameDigest(deployment *v1alpha1.Deployment) string {
	return cmp.Or(v1alpha1.DigestOf(deployment.Image), deployment.ImageDigest)
}

// turnBack gives the nodes that run a rejected image their way back.
func (p *pool) turnBack() {
	if !p.rejected() && len(p.rejections) == 0 || !p.hasImage() {
		return
	}
	byPerson := p.rejectedByPerson()
	for _, n := range p.nodes {
		switch {
		case p.rejected() && n.runsTarget():
			if n.desired = (desiredImage{}); p.rollsBack() || p.rejectionOf(p.target) != nil {
				n.desirePrevious(p.desired.digests)
			}
		case n.host.Booted.Is(byPerson...) && !n.runsTarget():
			n.runsRejected = true
			n.leaveRejected(byPerson)
		case p.rejected():
			n.desired = desiredImage{}
		}
		n.recordFailedRollback()
	}
}

// leaveRejected takes the node straight to the target only if that is known to work. With no way
// back, the node takes the target in its turn.
func (n *node) leaveRejected(rejected []string) {
	pool := n.pool
	if pool.rejected() {
		n.desired = desiredImage{}
	} else if pool.target != nil && pool.withheld == (Hold{}) && pool.proved(pool.Target.Digest) {
		n.desired.back = true
		n.chooseWayBack()
		return
	}
	n.desirePrevious(rejected)
}

// desirePrevious has the node go back from an image with one of those digests, unless its earlier one is unknown or rejected too.
func (n *node) desirePrevious(from []string) {
	n.recoverPrevious(from)
	previous := n.spec.Previous
	digest := v1alpha1.DigestOf(previous.Image)
	if slices.Contains(from, previous.ReplacedBy) && !n.pool.rejectsDigest(digest) && !n.pool.rejectsDigest(previous.PlatformDigest) && !slices.Contains(from, previous.PlatformDigest) {
		n.desired = desiredImage{image: previous.Image, digest: digest, digests: []string{digest, previous.PlatformDigest}, back: true}
		n.chooseWayBack()
	}
}

// recoverPrevious asks the host what it ran before, if the BootcNode that knew has been replaced.
// When that was is unknown, so the image is staged again and /etc is kept.
func (n *node) recoverPrevious(from []string) {
	if earlier := n.host.Rollback; !slices.Contains(from, n.spec.Previous.ReplacedBy) && earlier != nil && !earlier.Is(from...) {
		repository, replacedBy := cmp.Or(repositoryOf(earlier.Image), n.pool.Target.Repository), nameDigest(n.host.Booted)
		if n.runsTarget() {
			replacedBy = n.pool.Target.Digest
		}
		n.spec.Previous = v1alpha1.PreviousImage{Image: repository + "@" + nameDigest(earlier), PlatformDigest: earlier.ImageDigest, ReplacedBy: replacedBy}
	}
}

// mayRunRejected includes a node that went down to boot the target, and has not been heard from.
func (n *node) mayRunRejected() bool {
	permit := n.permit()
	underWay := permit != nil && n.updating() && permit.ImageDigest == n.pool.Target.Digest && !n.rebootedSince(permit) && !n.revocationConfirmed(permit)
	return n.pool.rejected() && !n.leaving && (n.runsTarget() || underWay)
}

// chooseWayBack decides whether a node that goes back may use its rollback
// deployment, or must stage the earlier image and so keep today's /etc.
func (n *node) chooseWayBack() {
	previous, degraded := &n.spec.Previous, n.degraded()
	restaging := n.askedFor(n.desired.digest) && !n.spec.UseRollback && n.answered()
	if restaging && degraded != nil && slices.Contains(cannotStage, degraded.Reason) && n.pass.reached(degraded.LastTransitionTime.Add(restagingTimeout)) {
		previous.StagingFailed = true
	}
	dropped := n.pool.seen.Find(n.desired.digest)
	n.desired.byRollback = previous.StagingFailed || dropped != nil && dropped.Missing || !n.pass.reached(previous.ReplacedAt.Add(freshRollback))
}

// hasRollback reports whether the node goes back without a download.
func (n *node) hasRollback() bool {
	return n.desired.byRollback && n.host.Rollback.Is(n.desired.digests...)
}

// goingBack is false for a node that could not go back, and only keeps its slot.
func (n *node) goingBack() bool {
	if n.desired.back {
		return !n.failedOnTarget()
	}
	return n.permit() != nil && n.slot.Kind().In(rollbacks)
}

// recordFailedRollback notes a node that could not go back, so that it is not rebooted again.
func (n *node) recordFailedRollback() {
	permit, pool := n.permit(), n.pool
	if permit == nil || !n.slot.Kind().In(rollbacks) || !n.desired.back || n.failedOnTarget() {
		return
	}
	if n.rebootedSince(permit) || n.revocationConfirmed(permit) && n.pass.reached(permit.Deadline.Time) {
		failure := n.newFailure(RollbackFailed, pool.Target.Digest, "")
		if n.failure != nil {
			failure.Detail, failure.Halts = clip(n.failure.Describe()), true
		}
		pool.failures = append(slices.DeleteFunc(pool.failures, func(other Failure) bool { return n.owns(&other) }), *failure)
		n.failure = failure
	}
}
