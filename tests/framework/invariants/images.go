package invariants

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

// The rule of this file: no node boots a digest that is rejected, unverified, too young or unpromoted for its pool.
// Each boot needs a permit, so it is checked there, against the pool as the leader knew it.

func (c *Checker) permittedImageIsAllowed(e permitted) string {
	write, digest := c.change.Write, e.permit.ImageDigest
	if write == nil || e.permit.Action == v1alpha1.ActionReboot {
		return ""
	}
	known, slot := write.Known.Pool(e.bootc.Spec.Pool).Object, slotIn(&write.Known.Ledger, e.name)
	switch record := c.pool(known.Name); {
	case rejectedBy(known, digest):
		return digest + " is rejected"
	case slot != nil && slot.Rollback && slices.ContainsFunc(e.boots, func(boot fakebootc.Boot) bool { return runs(boot, digest) }):
		return "" // The host has run it before.
	case known.Spec.Image.Verify != nil && !c.truth.Signed(digest):
		return digest + " is not signed"
	case record.deployed[digest]:
		return ""
	}
	for _, name := range known.Spec.Rollout.After {
		switch earlier := write.Known.Pool(name).Object; {
		case earlier == nil:
			return "there is no pool " + name
		case rejectedBy(earlier, digest):
			return "pool " + name + " has rejected " + digest
		case sameReference(earlier, known) && !c.pool(name).served[digest]:
			return "no node of pool " + name + " has been in service on " + digest
		}
	}
	return ""
}

func rejectedBy(pool *v1alpha1.BootcNodePool, digest string) bool {
	retried := pool.Annotations[v1alpha1.RetryAnnotation] != pool.Status.LastHandledRetry
	return pool.Spec.Image != nil && slices.Contains(pool.Spec.Image.RejectedDigests, digest) || !retried && slices.Contains(pool.Status.RejectedDigests, digest)
}

func sameReference(a, b *v1alpha1.BootcNodePool) bool {
	return a.Spec.Image != nil && b.Spec.Image != nil && a.Spec.Image.Ref == b.Spec.Image.Ref
}

// noteService records what the node is in service on.
func (c *Checker) noteService(n *node) {
	if c.truth != nil && n.bootc != nil && n.object != nil && n.mark == nil && !held(n.object) && n.bootc.Status.Booted != nil {
		c.pool(n.bootc.Spec.Pool).served[v1alpha1.DigestOf(n.bootc.Status.Booted.Image)] = true
	}
}

// isNewTarget leaves out one that is the target only so that nodes leave it, and one that the pool returns to from a rejected one.
func (e poolChanged) isNewTarget() bool {
	digest, before := e.object.Status.TargetDigest, e.before.Status.TargetDigest
	returns := e.hadTarget && slices.Contains(e.object.Spec.Image.RejectedDigests, before)
	return digest != "" && digest != before && !rejectedBy(e.object, digest) && !returns
}

func (c *Checker) targetIsOldEnough(e poolChanged) string {
	image, digest := e.object.Spec.Image, e.object.Status.TargetDigest
	exempt := v1alpha1.DigestOf(image.Ref) != "" || strings.HasPrefix(e.object.Annotations[v1alpha1.ExpediteAnnotation], digest)
	if age := c.change.Seen.Sub(c.truth.Pushed(digest)); e.isNewTarget() && !exempt && age < time.Duration(image.MinAgeSeconds)*time.Second {
		return fmt.Sprintf("%s was pushed only %s ago", digest, age)
	}
	return ""
}

// barred reports whether a pool has a verdict against the digest that binds this one.
func (c *Checker) barred(p *pool, digest string) bool {
	return rejectedBy(p.object, digest) || slices.ContainsFunc(p.object.Spec.Rollout.After, func(name string) bool {
		earlier := c.pool(name)
		return earlier.exists() && (rejectedBy(earlier.object, digest) || c.truth.Faults().Harmed && slices.Contains(earlier.object.Status.FailedDigests, digest))
	})
}

// promotionIsDue reports whether each earlier pool is up to date, and has the digest on a node in service.
func (c *Checker) promotionIsDue(p *pool, digest string) bool {
	return !slices.ContainsFunc(p.object.Spec.Rollout.After, func(name string) bool {
		earlier := c.pool(name)
		vouches := func(n *node) bool { return !held(n.object) && !c.truth.Host(n.name).Faulty && runs(n.boot(), digest) }
		return !earlier.exists() || earlier.upToDate().Status != metav1.ConditionTrue ||
			sameReference(earlier.object, p.object) && !slices.ContainsFunc(c.selectedBy(earlier), vouches)
	})
}
