package invariants

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

// In these events, permit is the one in force, or nil.
type (
	// rebooted is a reboot that no test caused.
	rebooted struct {
		permitted
		soft bool
	}
	// wentDown is the start of an outage under a permit.
	wentDown permitted
	// booted is the start of any boot but a host's first.
	booted struct {
		permitted
		from, to fakebootc.Boot
	}
	kubeletRestarted permitted
)

// RebootRequested takes a daemon's request for a reboot, which the host may ignore.
func (c *Checker) RebootRequested(name string, at time.Time, soft, ignored bool) {
	n := c.node(name)
	p := c.permitInForce(n, forReboot, n.boot(), at)
	c.emit(rebooted{permitted{n, p}, soft})
	if p != nil && !ignored {
		p.downFrom, p.downUntil = at, time.Time{}
		c.emit(wentDown{n, p})
		n.noteLosses(p)
	}
}

// Reinstalled takes the journal of a name whose last boot is that of a new machine.
func (c *Checker) Reinstalled(name string, journal []fakebootc.Boot) {
	n := c.node(name)
	n.boots, n.strayDigest = journal, ""
	clear(n.owed)
	n.outage.staticPod = false // The pods of a new machine are not down by Bootlace's doing.
	for _, tried := range n.attempts {
		if tried.replacedAt.IsZero() {
			tried.replacedAt, tried.lastMishap = n.boot().Began, c.truth.Host(name).LastMishap
		}
	}
}

// KubeletRestarted takes a daemon's restart of the kubelet.
func (c *Checker) KubeletRestarted(name string, at time.Time) {
	n := c.node(name)
	c.emit(kubeletRestarted{n, c.permitInForce(n, forRestart, n.boot(), at)})
}

// Booted takes a host's journal, which has grown by one boot.
func (c *Checker) Booted(name string, journal []fakebootc.Boot) {
	n := c.node(name)
	if n.boots = journal; len(journal) > 1 {
		c.emitBoot(n, len(journal)-1)
		n.noteStrayAttempt(journal[len(journal)-1])
	}
}

// KubeletReady takes a kubelet's report of Ready, which ends any outage of an earlier boot.
func (c *Checker) KubeletReady(name string, at time.Time) {
	n := c.node(name)
	for _, p := range n.permits {
		if p.downAt(at) && p.Boot != identity(n.boot()) {
			p.downUntil = at
		}
	}
	n.outage.kubelet = n.outage.kubelet && !c.truth.Host(name).Running
}

// replayJournals emits what live hosts did, once all permits are known.
func (c *Checker) replayJournals(history History) {
	var outages []wentDown
	for _, n := range c.nodes {
		strays := c.allowed.StrayReboots[n.name]
		for i, boot := range n.boots {
			later, p := n.boots[i+1:], c.permitInForce(n, forReboot, boot, boot.Ended)
			if p != nil && !boot.Ended.IsZero() {
				p.downFrom, p.downUntil = boot.Ended, upAgain(later, history.Hosts[n.name].ReadAt)
				outages = append(outages, wentDown{n, p})
			}
			if len(later) == 0 || later[0].Began.Before(history.StartTime) {
				continue
			}
			if p == nil && strays > 0 {
				strays--
			} else {
				c.emit(rebooted{permitted{n, p}, later[0].Soft()})
			}
			c.emitBoot(n, i+1)
		}
	}
	for _, outage := range outages {
		c.emit(outage)
	}
}

// upAgain returns when the first of the boots that could serve pods began.
func upAgain(boots []fakebootc.Boot, readAt time.Time) time.Time {
	for _, boot := range boots {
		if !boot.Hung && !boot.NoKubelet {
			return boot.Began
		}
	}
	return readAt
}

func (c *Checker) emitBoot(n *node, index int) {
	from, to := n.boots[index-1], n.boots[index]
	p := c.permitInForce(n, forReboot, from, from.Ended)
	// No daemon runs in a boot that hangs, so nothing can undo what the reboot before it has prepared.
	for i := index - 1; p == nil && i > 0 && n.boots[i].Hung; i-- {
		p = c.permitInForce(n, forReboot, n.boots[i-1], n.boots[i-1].Ended)
	}
	if to.Digest != from.Digest && (p == nil || p.abandoned || !runs(to, p.ImageDigest)) {
		n.strayDigest = to.Digest
	}
	c.emit(booted{permitted{n, p}, from, to})
}

// permitInForce returns the last permit for a boot, unless its slot had certainly ended by then.
func (c *Checker) permitInForce(n *node, kind purpose, boot fakebootc.Boot, at time.Time) *permit {
	for _, p := range slices.Backward(n.permits) {
		if p.purpose == kind && p.Boot == identity(boot) && (p.endedBy.IsZero() || !p.endedBy.Before(at) || p.abandoned && c.allowed.Races) {
			return p
		}
	}
	return nil
}

func (p *permit) downAt(at time.Time) bool {
	return !p.abandoned && !p.downFrom.IsZero() && !p.downFrom.After(at) && (p.downUntil.IsZero() || p.downUntil.After(at))
}

func (c *Checker) rebootHasPermit(e rebooted) string {
	switch {
	case e.permit == nil:
		return "no permit was in force for that boot"
	case e.soft && !e.permit.AllowSoftReboot:
		return fmt.Sprintf("permit %s does not allow a soft reboot", e.permit.ID)
	}
	return ""
}

func (c *Checker) rebootMatchesPermit(e rebooted) string {
	switch p, next := e.permit, c.truth.Host(e.name).Next; {
	case p == nil:
	case e.object != nil && e.object.UID != p.NodeUID:
		return fmt.Sprintf("permit %s is for an earlier Node", p.ID)
	case p.Action == v1alpha1.ActionReboot && e.bootc != nil && e.bootc.Spec.ManageImage && !runs(e.boot(), next):
		return fmt.Sprintf("it is to enter %s, and permit %s is for no other image", next, p.ID)
	case p.Action != v1alpha1.ActionReboot && next != p.ImageDigest:
		return fmt.Sprintf("it is to enter %s, and permit %s names %s", next, p.ID, p.ImageDigest)
	case len(c.evictablePods(e.node)) > 0 && !p.abandoned && !c.uncordonedByHand(e.node):
		return "its pods are still there"
	}
	return ""
}

func (c *Checker) restartHasPermit(e kubeletRestarted) string {
	if e.permit == nil {
		return "no permit was in force for that boot"
	}
	return ""
}

func (c *Checker) bootedImageIsPermitted(e booted) string {
	if e.to.Digest == e.from.Digest || e.permit != nil && runs(e.to, e.permit.ImageDigest, e.permit.platformDigest) {
		return ""
	}
	if c.truth != nil {
		if host := c.truth.Host(e.name); !host.CanLock && runs(e.to, host.StagedAtShutdown) {
			return ""
		}
	}
	return fmt.Sprintf("it runs %s (%s), which no permit in force named", e.to.Image, e.to.Digest)
}

func (c *Checker) lockIsReported(e bootcNodeChanged) string {
	status := &e.bootc.Status
	if status.Activity() != v1alpha1.ReasonStaged || status.Staged == nil || e.bootc.Spec.UseRollback {
		return ""
	}
	claimsLock, canLock := condition(status.Conditions, v1alpha1.ConditionCanLock).Status != metav1.ConditionFalse, c.truth.Host(e.name).CanLock
	if claimsLock != canLock || canLock && !status.Staged.Locked {
		return fmt.Sprintf("it reports Staged with locked %t and CanLock %t, and whether it can is %t", status.Staged.Locked, claimsLock, canLock)
	}
	return ""
}

// boot is the latest.
func (n *node) boot() fakebootc.Boot { return n.boots[len(n.boots)-1] }

// strayed reports whether the host entered the image that it runs without a permit.
func (n *node) strayed() bool { return n.boot().Digest == n.strayDigest }

func identity(boot fakebootc.Boot) v1alpha1.Boot {
	return v1alpha1.Boot{ID: boot.ID, SoftReboots: boot.SoftReboots}
}

func runs(boot fakebootc.Boot, digests ...string) bool {
	return (&v1alpha1.Deployment{Image: boot.Image, ImageDigest: boot.Digest}).Is(digests...)
}
