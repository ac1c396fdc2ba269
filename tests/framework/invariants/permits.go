package invariants

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// purpose tells the two kinds of slot and permit apart. A kubelet's restart uses
// the budget as a reboot does, but needs no cordon, no drain and no new boot.
type purpose int

const (
	forReboot purpose = iota
	forRestart
)

// permit is one that was stored in a BootcNode, and what became of it.
type permit struct {
	v1alpha1.Permit
	purpose              purpose
	pool, platformDigest string
	// grantedAt is that of its slot.
	grantedAt, givenAt time.Time
	// heartbeat is the last Ready one before it.
	heartbeat time.Time
	// working are the static and DaemonSet pods that worked before it, and gated is whether its pool waits for them.
	working []*corev1.Pod
	gated   bool
	// unbudgeted means that the node has never been in service.
	unbudgeted bool
	// spent means that the daemon has confirmed its revocation, or finished the kubelet's restart.
	spent bool
	// erased means that its BootcNode was deleted, which revokes it too.
	erased bool
	// laterBoots holds when each boot began that the daemon reported after it.
	laterBoots map[v1alpha1.Boot]time.Time
	// endedBy is a time by which the Node had lost the slot's mark.
	endedBy time.Time
	// abandoned means that the node no longer uses the budget, back or not.
	abandoned bool
	// The host was certainly down under it from downFrom until downUntil, which is zero while that lasts.
	downFrom, downUntil time.Time
}

type (
	// bootcNodeChanged is an update of a BootcNode.
	bootcNodeChanged struct {
		*node
		before *v1alpha1.BootcNode
	}
	// permitted and restartPermitted are the storing of a new permit.
	permitted struct {
		*node
		permit *permit
	}
	restartPermitted permitted
	// slotEnded is a Node's losing the mark under which it had a permit.
	slotEnded permitted
)

func (c *Checker) applyBootcNode(object *v1alpha1.BootcNode) {
	n := c.node(object.Name)
	before := n.bootc
	if c.change.Deleted {
		n.bootc, n.outOfReach = nil, n.outOfReach || c.change.Write == nil
		for _, p := range n.permits {
			p.erased = true
		}
		return
	}
	n.bootc, n.ended[object.Spec.RevokedPermit] = object, true
	c.addPermit(n, object.Spec.Permit, forReboot)
	c.addPermit(n, object.Spec.RebootPermit, forReboot)
	c.addPermit(n, object.Spec.RestartPermit, forRestart)
	for _, p := range n.permits {
		if p.observe(object); before != nil && before.Status.AttemptedPermit != p.ID && object.Status.AttemptedPermit == p.ID {
			n.attempts = append(n.attempts, &attempt{digest: p.ImageDigest, at: c.change.Seen})
		}
	}
	if before != nil {
		if !n.replaced() && managed(n.object) && before.Status.ObservedGeneration == 0 && object.Status.ObservedGeneration > 0 {
			n.outOfReach = false // A daemon has the host in hand again.
		}
		c.emit(bootcNodeChanged{n, before})
	}
}

// replaced reports whether the Node that the BootcNode was made for is gone.
func (n *node) replaced() bool { return n.object == nil || n.object.UID != n.bootc.Spec.NodeUID }

func (c *Checker) addPermit(n *node, given *v1alpha1.Permit, kind purpose) {
	if given == nil || slices.ContainsFunc(n.permits, func(p *permit) bool {
		return p.ID == given.ID && p.purpose == kind && p.Boot == given.Boot && p.ImageDigest == given.ImageDigest
	}) {
		return
	}
	p := &permit{
		Permit: *given, purpose: kind, pool: n.bootc.Spec.Pool, platformDigest: n.bootc.Spec.PlatformDigest,
		heartbeat: n.heartbeats[given.Boot.ID], laterBoots: map[v1alpha1.Boot]time.Time{},
		givenAt: c.change.Seen, working: c.workingPods(n), gated: gatesPods(c.pool(n.bootc.Spec.Pool).object),
	}
	if n.mark != nil {
		p.grantedAt, p.unbudgeted = n.mark.GrantedAt, n.mark.Outdated
	}
	switch {
	case c.allowed.Races && n.replaced(): // No write spans two objects, so a permit can cross its Node's deletion.
		p.abandoned = true
	case kind == forRestart:
		c.emit(restartPermitted{n, p})
	default:
		c.emit(permitted{n, p})
	}
	n.permits = append(n.permits, p)
}

// observe keeps what it learns, since the controller may act on it later.
func (p *permit) observe(object *v1alpha1.BootcNode) {
	status := &object.Status
	revoked := p.erased || object.Spec.RevokedPermit == p.ID && status.ObservedGeneration == object.Generation
	switch kubelet := &status.KubeletCredentials; {
	case p.purpose == forRestart:
		p.spent = p.spent || kubelet.HandledPermit == p.ID || revoked && kubelet.Restarting != p.ID
	case status.Boot == p.Boot:
		activity := condition(status.Conditions, v1alpha1.ConditionIdle).Reason
		p.spent = p.spent || revoked && activity != "" && activity != v1alpha1.ReasonRebooting
	case status.Boot.ID != "" && status.BootedAt != nil:
		p.laterBoots[status.Boot] = status.BootedAt.Time
	}
}

// endPermits ends those whose slot's mark, or Node, has gone.
func (c *Checker) endPermits(n *node) {
	for _, p := range n.permits {
		switch {
		case !p.endedBy.IsZero() || p.abandoned || n.inSlot(p.purpose):
		case c.change.Deleted:
			p.abandoned = true
		default:
			excused := held(n.object) || c.leaves(n, p.pool) || p.erased && isReady(n.object)
			p.endedBy, p.abandoned = c.change.Seen, excused && !c.change.Seen.Before(p.Deadline.Time) && !p.spent && !n.returnedFrom(p)
			c.emit(slotEnded{n, p})
		}
	}
}

// returnedFrom reports whether the kubelet said Ready in a boot after the permit's.
func (n *node) returnedFrom(p *permit) bool {
	for boot, began := range p.laterBoots {
		if beat, found := n.heartbeats[boot.ID]; found && (boot.ID != p.Boot.ID || beat.After(p.heartbeat) && !beat.Before(began)) {
			return true
		}
	}
	return false
}

func (c *Checker) uncordonFollowsProof(e slotEnded) string {
	if p := e.permit; p.purpose == forReboot && !p.spent && !p.abandoned && !e.returnedFrom(p) {
		return fmt.Sprintf("permit %s was not revoked, and the node was not Ready in a later boot", p.ID)
	}
	return ""
}

func (c *Checker) restartKeepsSlot(e slotEnded) string {
	if p := e.permit; p.purpose == forRestart && !p.spent && !p.erased && !held(e.object) && !c.leaves(e.node, p.pool) {
		return "its slot ended while the daemon could still act on permit " + p.ID
	}
	return ""
}

func (c *Checker) restartPermitHasSlot(e restartPermitted) string {
	if !e.inSlot(forRestart) || c.ledger != nil && c.slotOf(e.name) == nil {
		return fmt.Sprintf("permit %s was given to a node that has no slot for a restart", e.permit.ID)
	}
	return ""
}

func (c *Checker) permitIsNew(e permitted) string {
	if slices.ContainsFunc(e.permits, func(p *permit) bool { return p.ID == e.permit.ID && p.purpose == forReboot }) {
		return fmt.Sprintf("permit %s was given again, for another boot or digest", e.permit.ID)
	}
	return ""
}

func (c *Checker) permitFollowsDownload(e permitted) string {
	p, reported := e.permit, e.bootc.Status.Staged
	if p.Action == v1alpha1.ActionReboot {
		return ""
	}
	if p.Action == v1alpha1.ActionBootRollback {
		reported = e.bootc.Status.Rollback
	}
	if !reported.Is(p.ImageDigest, p.platformDigest) {
		return fmt.Sprintf("permit %s names %s, and the host reports %+v", p.ID, p.ImageDigest, reported)
	}
	if c.truth != nil && p.Boot == identity(e.boot()) {
		if host := c.truth.Host(e.name); host.Running && host.Staged != p.ImageDigest && host.Rollback != p.ImageDigest {
			return fmt.Sprintf("permit %s names %s, which is not on the host", p.ID, p.ImageDigest)
		}
	}
	return ""
}

func (c *Checker) permitFollowsDrain(e permitted) string {
	switch pods := c.evictablePods(e.node); {
	case c.uncordonedByHand(e.node):
	case !e.inSlot(forReboot) || !e.object.Spec.Unschedulable:
		return fmt.Sprintf("permit %s was given to a node that is not cordoned under a slot", e.permit.ID)
	case len(pods) > 0:
		return fmt.Sprintf("permit %s was given with %s still there", e.permit.ID, strings.Join(pods, ", "))
	}
	return ""
}

func (c *Checker) uncordonedByHand(n *node) bool {
	return c.allowed.Races && n.mark != nil && n.mark.uncordonedByHand
}

func (c *Checker) permitIsForAnotherImage(e permitted) string {
	for _, boot := range e.boots {
		if p := e.permit; identity(boot) == p.Boot && runs(boot, p.ImageDigest) {
			return fmt.Sprintf("permit %s names %s", p.ID, p.ImageDigest)
		}
	}
	return ""
}

func condition(conditions []metav1.Condition, kind string) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(conditions, kind), &metav1.Condition{})
}
