package invariants

import (
	"slices"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

// The rule of this file: a digest is rejected only on evidence from a host that tried to boot it.

// attempt is a host's setting out to boot a digest. It begins with the daemon's word, since a host cannot say so once it is down.
type attempt struct {
	digest string
	at     time.Time
	// vanished means that its Node has been deleted since.
	vanished bool
	// replacedAt is when another machine took the host's place, and lastMishap the host's own until then.
	replacedAt, lastMishap time.Time
}

// noteStrayAttempt takes the boot of an image that no daemon announced, as on a host that cannot lock.
func (n *node) noteStrayAttempt(boot fakebootc.Boot) {
	digest := v1alpha1.DigestOf(boot.Image)
	if len(n.attempts) == 0 || n.attempts[len(n.attempts)-1].digest != digest {
		n.attempts = append(n.attempts, &attempt{digest: digest, at: boot.Began})
	}
}

func (c *Checker) rejectionHasEvidence(e poolChanged) string {
	for _, digest := range e.object.Status.RejectedDigests {
		if !slices.Contains(e.before.Status.RejectedDigests, digest) && !c.hasEvidenceAgainst(digest) {
			return digest + " is rejected, though nothing has gone wrong on a host that tried it"
		}
	}
	return ""
}

// hasEvidenceAgainst takes two Nodes that vanish for evidence, but not one.
func (c *Checker) hasEvidenceAgainst(digest string) bool {
	vanished := 0
	for _, n := range c.nodes {
		for _, tried := range n.attempts {
			mishap := tried.lastMishap
			// A replacement that dies before it has reported cannot be told from the host that set out.
			if tried.replacedAt.IsZero() || n.bootc != nil && n.bootc.Status.Boot != identity(n.boot()) {
				mishap = c.truth.Host(n.name).LastMishap
			}
			switch {
			case tried.digest != digest:
			case !mishap.Before(tried.at) || !c.truth.Faults().LastStall.Before(tried.at):
				return true
			case tried.vanished:
				vanished++
			}
		}
	}
	return vanished > 1
}

func (c *Checker) rolledBackIsTrue(e atRest) string {
	if e.upToDate.Reason != v1alpha1.ReasonRolledBack {
		return ""
	}
	for _, n := range c.selectedBy(e.pool) {
		host := c.truth.Host(n.name)
		if host.Running && host.HasDaemon && n.bootc != nil && n.bootc.Spec.Pool == e.name && runs(n.boot(), e.object.Status.TargetDigest) {
			return "it says RolledBack, but " + n.name + " runs the image"
		}
	}
	return ""
}
