package plan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// Readiness is an unbroken time for which a node has been Ready.
type Readiness struct {
	// Since is when it was first seen, since a quick reboot leaves the Ready
	// condition's own time as it was.
	Since metav1.Time   `json:"since"`
	Boot  v1alpha1.Boot `json:"boot"`
	// Transition is that condition's time. If it moves, the node has flapped unseen.
	Transition metav1.Time `json:"transition,omitzero"`
}

// lasted returns when something will have lasted that long, with a second to spare for the part
// of the first one that was rounded away.
func lasted(since metav1.Time, length time.Duration) time.Time {
	return since.Add(length + min(length, time.Second))
}

// Canary is a node that is in service on a new image ahead of its pool.
type Canary struct {
	Node   string    `json:"node"`
	Pool   string    `json:"pool"`
	Digest string    `json:"digest"`
	Ready  Readiness `json:"ready"`
	Passed bool      `json:"passed,omitempty"`
}

func (n *node) readiness() Readiness {
	return Readiness{Since: n.pass.now, Boot: n.host.Boot, Transition: n.readyCondition().LastTransitionTime}
}

func (n *node) stillReady(ready Readiness) bool {
	return n.readyInThisBoot() && n.host.Boot == ready.Boot && !n.flapped(ready)
}

// flapped goes by the Node alone.
func (n *node) flapped(ready Readiness) bool {
	return !n.ready() || !n.readyCondition().LastTransitionTime.Time.Equal(ready.Transition.Time)
}

// canarySpec is one node with no soak, unless the pool says otherwise.
func (p *pool) canarySpec() (spec v1alpha1.Canary) {
	if p.spec.Rollout.Canary != nil {
		spec = *p.spec.Rollout.Canary
	}
	spec.Nodes = max(cmp.Or(spec.Nodes, 1), 0) // NoCanary is negative.
	return spec
}

// provesTarget reports whether canaries have yet to clear the pool's target.
func (p *pool) provesTarget() bool {
	passed := 0
	for _, canary := range p.canaries {
		if canary.Passed {
			passed++
		}
	}
	return p.Target.Digest != p.Object.Status.DeployedDigest && passed < int(p.canarySpec().Nodes)
}

// loadCanaries keeps the canaries of present targets. One that leaves, goes back, is held or is being removed
// before its soak has ended proves nothing, and another takes its place. What one has proved stays, whatever becomes of it.
func (p *pass) loadCanaries() {
	for _, canary := range p.snapshot.Ledger.Canaries {
		n, pool := p.node(canary.Node), p.byName[canary.Pool]
		switch {
		case pool == nil || pool.canarySpec().Nodes == 0:
		case !pool.stillTries(canary.Digest, pool.retry) || canary.Digest == pool.Object.Status.DeployedDigest:
		case canary.Passed:
			pool.canaries = append(pool.canaries, &canary)
		case n != nil && n.pool == pool && n.takesPart() && !n.beingRemoved() && !n.inSlotFor(Rollback):
			n.canary = &canary
			pool.canaries = append(pool.canaries, n.canary)
		}
	}
}

func (p *pass) collectCanaries() {
	for _, pool := range p.pools {
		for _, canary := range pool.canaries {
			p.plan.Ledger.Canaries = append(p.plan.Ledger.Canaries, *canary)
		}
	}
	slices.SortStableFunc(p.plan.Ledger.Canaries, func(a, b Canary) int { return cmp.Compare(a.Node, b.Node) })
}

func (n *node) soaking() bool { return n.canary != nil && !n.canary.Passed }

func (n *node) soakEnd() time.Time {
	return lasted(n.canary.Ready.Since, seconds(n.pool.canarySpec().SoakSeconds))
}

// advanceSoak runs after failures are found, so a canary that it sees is still Ready. Only its daemon knows of a soft reboot.
func (n *node) advanceSoak() {
	if n.soaking() && n.knowsBoot() {
		n.canary.Passed = n.pass.reached(n.soakEnd())
	}
}

// dropCanary forgets what a node has proved, once it has failed.
func (n *node) dropCanary() {
	n.canary = nil
	n.pool.canaries = slices.DeleteFunc(n.pool.canaries, func(canary *Canary) bool { return canary.Node == n.Name })
}

// becomeCanaryIfNeeded starts the soak of a node that is back in service on a target that is being proved.
func (n *node) becomeCanaryIfNeeded(permit *v1alpha1.Permit) {
	pool := n.pool
	if permit.ImageDigest == pool.Target.Digest && n.onTrial(permit) && n.failure == nil && pool.provesTarget() {
		n.dropCanary()
		n.canary = &Canary{Node: n.Name, Pool: pool.name, Digest: permit.ImageDigest, Ready: n.slot.Ready}
		pool.canaries = append(pool.canaries, n.canary)
		n.advanceSoak()
	}
}

// protectCanary has a Node marked against scale-down for just as long as it soaks.
func (n *node) protectCanary() {
	switch {
	case n.Object == nil || n.soaking() == marks.Protected(n.Object):
	case n.soaking():
		n.changeNode(StepProtect, marks.Protect)
	default:
		n.changeNode(StepUnprotect, marks.Unprotect)
	}
}

func canariesPending(n *node) (explanation, bool) {
	return because("waiting for the canaries"), n.pool.queue.proving && n.pool.queue.canaries <= 0
}
