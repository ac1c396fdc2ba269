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
	failed := n.slot.Kind().In(repairs) || slices.Contains(n.pool.rejectedDigests, previous.ReplacedBy)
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

// desirePrevious gives the node its desired image under a rejected target. One that did
// not take the target, or whose earlier image is rejected too, has none.
func (n *node) desirePrevious() {
	n.recoverPrevious()
	previous := n.spec.Previous
	digest := v1alpha1.DigestOf(previous.Image)
	n.desired = desiredImage{}
	if n.runsTarget() && n.pool.rollsBack() && previous.ReplacedBy == n.pool.Target.Digest && !slices.Contains(n.pool.rejectedDigests, digest) {
		n.desired = desiredImage{image: previous.Image, digest: digest, digests: []string{digest, previous.PlatformDigest}, back: true}
		n.chooseWayBack()
	}
}

// recoverPrevious asks the host what it ran before, if the BootcNode that knew has been replaced.
// When that was is unknown, so the image is staged again and /etc is kept.
func (n *node) recoverPrevious() {
	earlier, target := n.host.Rollback, &n.pool.Target
	if n.spec.Previous.ReplacedBy != target.Digest && n.runsTarget() && n.pool.rollsBack() && earlier != nil && !earlier.Is(n.pool.desired.digests...) {
		repository := cmp.Or(repositoryOf(earlier.Image), target.Repository)
		n.spec.Previous = v1alpha1.PreviousImage{Image: repository + "@" + nameDigest(earlier), PlatformDigest: earlier.ImageDigest, ReplacedBy: target.Digest}
	}
}

// mayRunRejected includes a node that went down to boot the target, and has not been heard from.
func (n *node) mayRunRejected() bool {
	permit := n.permit()
	underWay := permit != nil && permit.ImageDigest == n.pool.Target.Digest && !n.rebootedSince(permit) && !n.revocationConfirmed(permit)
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
	n.desired.byRollback = previous.StagingFailed || !n.pass.reached(previous.ReplacedAt.Add(freshRollback))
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
