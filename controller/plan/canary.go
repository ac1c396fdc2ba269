package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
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

// lasts returns when it will have lasted that long, with a second to spare for the part
// of the first one that was rounded away.
func (r Readiness) lasts(length time.Duration) time.Time {
	return r.Since.Add(length + min(length, time.Second))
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
	return n.readyInThisBoot() && n.host.Boot == ready.Boot &&
		n.readyCondition().LastTransitionTime.Time.Equal(ready.Transition.Time)
}

// provesTarget reports whether canaries have yet to clear the pool's target.
func (p *pool) provesTarget() bool {
	if p.spec.Rollout.Canary == nil || p.Target.Digest == p.Object.Status.DeployedDigest {
		return false
	}
	passed := 0
	for _, n := range p.canaries {
		if n.canary.Passed {
			passed++
		}
	}
	return passed < p.wantedCanaries()
}

func (p *pool) wantedCanaries() int { return max(int(p.spec.Rollout.Canary.Nodes), 1) }

// loadCanaries keeps the canaries of present targets. One that leaves or is held
// before its soak has ended proves nothing, and another takes its place.
func (p *pass) loadCanaries() {
	for _, canary := range p.snapshot.Ledger.Canaries {
		n, pool := p.node(canary.Node), p.byName[canary.Pool]
		switch {
		case n == nil || pool == nil || n.pool != pool || pool.spec.Rollout.Canary == nil:
		case !pool.stillTries(canary.Digest, pool.retry) || canary.Digest == pool.Object.Status.DeployedDigest:
		case !canary.Passed && !n.takesPart():
		default:
			n.canary = new(canary)
			pool.canaries = append(pool.canaries, n)
		}
	}
}

func (n *node) soaking() bool { return n.canary != nil && !n.canary.Passed }

func (n *node) soakEnd() time.Time {
	return n.canary.Ready.lasts(seconds(n.pool.spec.Rollout.Canary.SoakSeconds))
}

// advanceSoak runs after failures are found, so a canary that it sees is still Ready.
func (n *node) advanceSoak() {
	switch {
	case !n.soaking():
	case n.failure != nil:
		n.canary = nil
		n.pool.canaries = slices.DeleteFunc(n.pool.canaries, func(other *node) bool { return other == n })
	default:
		n.canary.Passed = n.pass.reached(n.soakEnd())
	}
}

// becomeCanaryIfNeeded starts the soak of a node that is back in service on a target that is being proved.
func (n *node) becomeCanaryIfNeeded(permit *v1alpha1.Permit) {
	pool := n.pool
	if permit.ImageDigest == pool.Target.Digest && n.failure == nil && n.canary == nil && pool.provesTarget() {
		n.canary = &Canary{Node: n.Name, Pool: pool.name, Digest: permit.ImageDigest, Ready: n.slot.Ready}
		pool.canaries = append(pool.canaries, n)
		n.advanceSoak()
	}
}

func canariesPending(n *node) (explanation, bool) {
	return because("waiting for the canaries"), n.pool.queue.proving && n.pool.queue.canaries <= 0
}
