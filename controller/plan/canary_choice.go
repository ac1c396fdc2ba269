package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// This file says which nodes become canaries.

// maxCanaryCandidates bounds the looks at pods that the choice may cost.
const maxCanaryCandidates = 5

func (n *node) chosenAsCanary() bool {
	return n.takesPart() && n.pool.canarySelector.Matches(labels.Set(n.Object.Labels))
}

// awaitedCanary says which of the chosen nodes the others wait for. Once all of those are done, and still
// too few have passed, any node may go. With none at all, nothing may.
func (p *pool) awaitedCanary() explanation {
	if p.canarySelector == nil {
		return explanation{}
	}
	chosen := slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return !n.chosenAsCanary() })
	if len(chosen) == 0 {
		const cause = "spec.rollout.canary.nodeSelector selects no node of the pool that is not held"
		return explanation{detail: "but " + cause, problem: cause}
	}
	if i := slices.IndexFunc(chosen, (*node).behind); i >= 0 {
		return because("waiting for the canary " + chosen[i].Name)
	}
	return explanation{}
}

func notAChosenCanary(n *node) (explanation, bool) {
	why := n.pool.queue.awaitedCanary
	return why, why != explanation{} && !n.chosenAsCanary()
}

// yieldsToBusierCanary passes over a node with no workloads, on which an image proves little, if one of
// the next few has some and can go. It comes after the slot gates, since it tries them on that node.
func (n *node) yieldsToBusierCanary() (outcome, bool) {
	pool := n.pool
	if !pool.queue.proving || pool.canarySelector != nil || n.queuedFor != Update || n.previewDrain().Drain.Busy {
		return outcome{}, false
	}
	candidates, unseen := 0, false
	for _, other := range pool.nodes {
		if candidates == maxCanaryCandidates {
			break
		}
		if other == n || other.stage != stageQueued && !other.keepsItsTurn() {
			continue
		}
		candidates++
		switch report := other.previewDrain(); {
		case report == nil:
			unseen = unseen || other.unseen().problem == ""
		case report.Drain.Busy && !report.Drain.Blocked && other.couldGoFirst():
			return waitFor(WaitTurn, "and lets "+other.Name+", which runs workloads, be the canary"), true
		}
	}
	if unseen {
		n.reserve(Update)
	}
	return waitFor(WaitPreview, "looking for a canary that runs workloads"), unseen
}

func (n *node) couldGoFirst() bool {
	_, closed := n.firstClosed(SlotGates, Update)
	return !closed && n.slot == nil
}
