package plan

import (
	"slices"

	"bootlace/controller/api/v1alpha1"
)

// handleQueued leaves a staged node to grantSlots, which runs once every node is counted.
func handleQueued(*node) outcome { return outcome{} }

// grantSlots gives out what is left of the pool's budget: first for repairs and kubelet
// restarts, which take no node out of service, and then to the queued nodes.
func (p *pass) grantSlots(pool *pool) {
	pool.capacity, pool.queue = pool.measureCapacity(), p.measureQueue(pool)
	restarts := pool.restartsKubelets()
	for _, n := range pool.nodes {
		switch {
		case n.slot != nil:
		case n.lostReadyAsCanary() && n.tryGrant(n.desired.repairKind()):
			n.run(stageRepair)
		case restarts && n.owesRestart() && n.tryGrant(KubeletRestart):
			n.advanceRestart()
		}
	}
	for _, n := range pool.nodes {
		if n.stage == stageQueued {
			n.takeTurn()
		} else if pool.queue.downloading == nil && n.keepsItsTurn() {
			pool.queue.downloading = n
		}
	}
	for _, n := range pool.nodes {
		if n.wantsPlainReboot() {
			n.takeRequestedTurn()
		}
	}
	// A cordon keeps new pods from a node that waits for its own to finish.
	pool.queue.noOtherCanGo = !slices.ContainsFunc(pool.nodes, (*node).inLine)
	for _, n := range pool.nodes {
		if pool.queue.noOtherCanGo && n.outcome.wait == WaitPodsToFinish && n.tryGrant(n.queuedFor) {
			n.run(stagePreDrain)
		}
	}
}

func (n *node) takeTurn() {
	if n.queuedFor = n.desired.kind(); n.queuedFor == Update && n.entersEmpty() {
		n.queuedFor = FirstUpdate
	}
	wait, closed := n.firstClosed(SlotGates, n.queuedFor)
	if !closed {
		wait, closed = n.yieldsToBusierCanary()
	}
	if !closed {
		n.grant(n.queuedFor)
		n.run(stagePreDrain)
		return
	}
	if wait.detail != "" {
		wait.detail = "staged, " + wait.detail
	}
	n.outcome = wait
}

// tryGrant grants a slot if its gates are open. The node's wait remains that of its image.
func (n *node) tryGrant(kind SlotKind) bool {
	_, closed := n.firstClosed(SlotGates, kind)
	if !closed {
		n.grant(kind)
	}
	return !closed
}

func (n *node) grant(kind SlotKind) {
	n.reserve(kind)
	n.slot = n.newSlot(kind)
	n.noteMembers()
	n.pass.slots++
}

// reserve takes the node's place in the budgets, for the rest of this pass.
func (n *node) reserve(kind SlotKind) {
	if n.reserved {
		return
	}
	if kind != FirstUpdate {
		n.pool.capacity.take(n)
		n.pass.cluster.take(n)
	}
	n.pool.queue.enter(n, kind)
	n.reserved = true
}

func (n *node) newSlot(kind SlotKind) *Slot {
	slot := &Slot{
		Node: n.Name, NodeUID: n.Object.UID, ID: n.pass.snapshot.Nonce, Pool: n.pool.name, GrantedAt: n.pass.now,
		Digest: n.desired.digest, Repair: kind.In(repairs), Rollback: kind.In(rollbacks), Outdated: kind == FirstUpdate,
	}
	switch kind {
	case KubeletRestart:
		slot.Action, slot.Digest = v1alpha1.ActionRestartKubelet, ""
	case Reboot:
		slot.Action, slot.Digest = v1alpha1.ActionReboot, ""
	default:
	}
	if n.host.Booted != nil {
		slot.OldDigest = nameDigest(n.host.Booted)
	}
	return slot
}

func bootsDiffer(n *node) (explanation, bool) {
	return because("but its kubelet and its daemon report different boots"), !n.readyInThisBoot()
}

func poolPaused(n *node) (explanation, bool) {
	return because("but the pool is paused"), n.pool.paused()
}

func outsideWindow(n *node) (explanation, bool) {
	return because("waiting for a window"), !n.pool.window.Open
}

func updateOutsideWindow(n *node) (explanation, bool) {
	why, closed := outsideWindow(n)
	return why, closed && (n.desired.digest == "" || n.desired.digest != n.pool.expedite.Digest)
}
