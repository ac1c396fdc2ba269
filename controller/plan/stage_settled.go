package plan

import (
	"strings"

	"bootlace/controller/api/v1alpha1"
)

// The stages in this file are those of a node that has no image to take.

func handleNoImage(n *node) outcome {
	n.clearDesired()
	return outcome{}
}

func handleCurrent(n *node) outcome {
	// A host that went down may come up on another image than it last reported.
	if !n.held && !n.machineConfigured() && n.pool.fault == nil && (n.answered() || n.readyInThisBoot()) {
		n.setDesired(v1alpha1.ImageBooted)
	}
	if n.soaking() {
		return waitUntil(WaitSoak, "soaking as a canary", n.soakEnd())
	}
	return outcome{}
}

func handleHeld(n *node) outcome {
	return waitUntil(WaitHold, strings.TrimSuffix("on hold: "+n.hold.Reason, ": "), n.hold.Until)
}

func handleStopped(n *node) outcome {
	switch {
	case n.targetRejected():
		// The daemon discards the rejected image, unless the host runs it.
		if n.askedFor(n.pool.Target.Digest) && !n.runsTarget() || n.spec.DesiredImageState == v1alpha1.ImageStaged {
			n.clearDesired()
		}
	case n.failedOnTarget():
		if n.failure.Cause == WentBack && n.askedFor(n.failure.Digest) {
			n.spec.DesiredImageState = v1alpha1.ImageStaged // A retry then updates it again.
		}
	default:
		return waitForPerson(WaitHost, "was moved off the target by hand, and is left that way")
	}
	return waitFor(WaitPool, "")
}

// targetRejected reports whether the pool's target is rejected, and the node has no image to go back to.
func (n *node) targetRejected() bool { return n.pool.rejected() && !n.desired.back }

// movedByHand reports whether a node that ran its desired image has booted another.
func (n *node) movedByHand() bool {
	ranIt := n.askedFor(n.desired.digest) && n.spec.DesiredImageState == v1alpha1.ImageBooted
	return ranIt && n.host.Booted != nil && !n.neverUpdated() && !n.desired.back
}
