package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
)

// room is what one pool has left to give in this pass.
type room struct {
	budget int
	// slots is the budget less the slots alone, without the nodes that are not Ready.
	slots int
	// canaries is how many more may start, while the target is unproven.
	canaries int
	proving  bool
	// occupant is a node that has a slot, and so decides the topology domain.
	occupant    *member
	awaitedPool string
	// earlier is the first node in the order that is still on its way to being staged.
	earlier *member
}

func (p *planner) measureRoom(pool *pool) *room {
	budget := pool.budget()
	r := &room{budget: budget, slots: budget, proving: pool.provesTarget(), awaitedPool: p.awaitedPool(pool)}
	if r.proving {
		r.canaries = max(int(pool.spec.Rollout.Canary.Nodes), 1) - len(pool.canaries)
	}
	for _, m := range pool.members {
		if m.slot != nil {
			r.take(m)
		} else if m.usesBudget() {
			r.budget--
		}
	}
	return r
}

func (r *room) take(m *member) {
	r.budget--
	r.slots--
	r.occupant = m
	if m.updating() {
		r.canaries--
	}
}

// measureCluster works out what is left of the budget that all pools share.
func (p *planner) measureCluster() {
	budget, out := p.clusterBudget()
	p.maxSlots, p.clusterRoom = min(MaxSlots, budget), min(MaxSlots-p.slots, budget-out)
}

// clusterBudget returns the budget that all pools share, and how many nodes use it.
func (p *planner) clusterBudget() (budget, out int) {
	if p.snapshot.MaxUnavailable == nil {
		return MaxSlots, 0
	}
	managed := 0
	for _, m := range p.members {
		if m.pool != nil || m.slot != nil {
			managed++
			if m.usesBudget() {
				out++
			}
		}
	}
	return scale(p.snapshot.MaxUnavailable, managed), out
}

// overbooked reports whether a slot that is known only from its mark is one too many.
// While the ledger was lost, its place may have been given to another node.
func (p *planner) overbooked(m *member) bool {
	if m.slot.OldDigest != "" {
		return false
	}
	budget, _ := p.clusterBudget()
	return p.slots > budget || p.measureRoom(m.pool).slots < 0
}

func scale(limit *intstr.IntOrString, nodes int) int {
	scaled, err := intstr.GetScaledValueFromIntOrPercent(limit, nodes, false)
	if err != nil {
		return 0 // An unreadable budget allows nothing.
	}
	return max(scaled, 1)
}

// grantSlots gives out what is left of the pool's budget: first for kubelet
// restarts, which take seconds, and then to nodes that have their goal staged.
func (p *planner) grantSlots(pool *pool) {
	room, restarts := p.measureRoom(pool), pool.restartsKubelets()
	for _, m := range pool.members {
		switch {
		case m.slot != nil:
		case m.failure != nil && m.failure.Cause == LostReady && !m.ready() && !m.held() && !m.leaving && p.fitsBesideSlots(m, room):
			// It is out already. With a slot it can take a fix, though it uses up the budget.
			room.budget++
			p.grant(m, room).Repair = true
			p.repair(m)
		case restarts && m.owesRestart() && pool.window.Open && !pool.spec.Rollout.Paused && p.crowding(m, room).wait == "":
			slot := p.grant(m, room)
			slot.Action, slot.Digest, slot.Rollback = v1alpha1.ActionRestartKubelet, "", false
			room.canaries++
			p.advanceRestart(m)
		}
	}
	for _, m := range pool.members {
		if m.state.Phase != PhaseStaged || m.state.Wait != "" {
			if room.earlier == nil && p.keepsItsTurn(m) {
				room.earlier = m
			}
			continue
		}
		if obstacle := p.obstacle(m, room); obstacle.wait != "" {
			m.wait(PhaseStaged, obstacle.wait, "staged, "+obstacle.detail)
			continue
		}
		p.grant(m, room)
		p.drain(m)
	}
}

func (p *planner) grant(m *member, room *room) *Slot {
	m.slot = p.newSlot(m)
	room.take(m)
	p.slots++
	p.clusterRoom--
	return m.slot
}

func (p *planner) newSlot(m *member) *Slot {
	slot := &Slot{
		Node: m.Name, NodeUID: m.Object.UID, ID: p.snapshot.Nonce,
		Pool: m.pool.name, Digest: m.goal.digest, GrantedAt: p.now, Rollback: m.goal.back,
	}
	if m.host.Booted != nil {
		slot.OldDigest = nameDigest(m.host.Booted)
	}
	return slot
}

// obstacle is one rule that keeps a node from a slot. The zero value is none.
type obstacle struct {
	wait   Wait
	detail string
}

// obstacle has the rules for starting a drain, in the order in which they are told.
func (p *planner) obstacle(m *member, room *room) obstacle {
	pool, forward := m.pool, !m.goal.back
	switch {
	case !m.mayStart():
		return obstacle{wait: WaitPool}
	case pool.spec.Rollout.Paused:
		return obstacle{WaitPaused, "but the pool is paused"}
	case m.skip != nil && !p.passed(m.skip.Until.Time):
		return obstacle{WaitSkipped, "and its drain is tried again at " + m.skip.Until.UTC().Format("15:04:05 UTC")}
	case forward && !pool.window.Open:
		return obstacle{WaitWindow, "waiting for a window"}
	case forward && room.awaitedPool != "":
		return obstacle{WaitEarlierPool, room.awaitedPool}
	case forward && room.proving && room.canaries <= 0:
		return obstacle{WaitCanary, "waiting for the canaries"}
	case m.restarting():
		return obstacle{WaitBudget, "waiting for its kubelet's restart"}
	}
	if crowding := p.crowding(m, room); crowding.wait != "" {
		return crowding
	}
	if forward && room.earlier != nil {
		return obstacle{WaitTurn, "and lets " + room.earlier.Name + " go first"}
	}
	if m.leads && slices.ContainsFunc(pool.members, (*member).aheadOfLeader) {
		return obstacle{WaitTurn, "and goes last, since the controller runs there"}
	}
	return obstacle{}
}

// fitsBesideSlots is crowding for a node that is not Ready. It and its like use up the
// budgets, so only slots count. They must: it may be back in service before its reboot.
func (p *planner) fitsBesideSlots(m *member, room *room) bool {
	hasSlot := func(other *member) bool { return other.slot != nil }
	return room.slots > 0 && p.slots < p.maxSlots &&
		(room.occupant == nil || room.occupant.domain == m.domain) &&
		(!m.controlPlane || !slices.ContainsFunc(p.controlPlane, hasSlot))
}

// crowding has the rules about which nodes may be out together.
func (p *planner) crowding(m *member, room *room) obstacle {
	switch busy := p.busyControlPlane(m); {
	case room.budget <= 0:
		return obstacle{WaitBudget, "waiting for room in maxUnavailable"}
	case p.clusterRoom <= 0:
		return obstacle{WaitBudget, "waiting for room in the budget that all pools share"}
	case room.occupant != nil && room.occupant.domain != m.domain:
		return obstacle{WaitTurn, "waiting for " + m.pool.spec.Rollout.TopologyKey + "=" + room.occupant.domain}
	case busy != "":
		return obstacle{WaitTurn, busy}
	default:
		return obstacle{}
	}
}
