package plan

import (
	"cmp"
	"slices"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// loadMembers gives each node its slot and its owner.
func (p *planner) loadMembers() {
	slots := make(map[string]Slot, len(p.snapshot.Ledger.Slots))
	for _, slot := range p.snapshot.Ledger.Slots {
		slots[slot.Node] = slot
	}
	members := make([]member, len(p.snapshot.Nodes))
	for i := range members {
		m := &members[i]
		m.load(&p.snapshot.Nodes[i])
		slot, found := slots[m.Name]
		if !found && m.Object != nil {
			if slot, found = MarkedSlot(m.Object); found {
				p.assumeCurrent(m)
			}
		}
		if found {
			m.slot = new(slot)
			p.slots++
		}
		p.findOwner(m)
		if m.pool != nil {
			m.goal = m.pool.goal
		}
		m.leads = m.Name == p.snapshot.LeaderNode
		p.members = append(p.members, m)
		if m.controlPlane {
			p.controlPlane = append(p.controlPlane, m)
		}
	}
}

// member returns the node of that name, or nil.
func (p *planner) member(name string) *member {
	i, found := slices.BinarySearchFunc(p.members, name, func(m *member, name string) int { return cmp.Compare(m.Name, name) })
	if !found {
		return nil
	}
	return p.members[i]
}

func (p *planner) findOwner(m *member) {
	if m.Bootc != nil {
		m.pool = p.byName[m.spec.Pool]
		m.leaving = m.replaced() || m.spec.ReleaseRequestedAt != nil || m.pool == nil || !m.pool.keeps(m)
	}
	if m.pool != nil {
		m.pool.members = append(m.pool.members, m)
	}
	if m.Object == nil {
		return
	}
	var suitors []*pool
	for _, pool := range p.pools {
		// The owner of a node that stays has been asked already.
		if (pool != m.pool || m.leaving) && pool.selects(m) {
			suitors = append(suitors, pool)
		}
	}
	switch {
	case m.Bootc != nil:
	case m.slot != nil && m.slot.NodeUID == m.Object.UID:
		m.readopt(p.byName[m.slot.Pool])
	default:
		m.adoptInto(suitors)
	}
	for _, suitor := range suitors {
		switch {
		case m.pool == nil || m.leaving:
			suitor.unclaimed++
		case suitor != m.pool:
			conflict := Conflict{Node: m.Name, Owner: m.pool.name, Rival: suitor.name}
			suitor.conflicts = append(suitor.conflicts, conflict)
			m.pool.conflicts = append(m.pool.conflicts, conflict)
		}
	}
}

// adoptInto gives an unowned node to the oldest sound pool that selects it.
func (m *member) adoptInto(suitors []*pool) {
	first := slices.IndexFunc(suitors, func(pool *pool) bool { return pool.fault == nil })
	if first < 0 {
		return
	}
	pool := suitors[first]
	// Without the finalizer, the pool could vanish while its nodes still leave.
	if pool.pending || !pool.hasFinalizer() {
		return
	}
	m.pool, m.step = pool, StepAdopt
	m.spec = v1alpha1.BootcNodeSpec{Pool: pool.name, NodeUID: m.Object.UID}
	pool.members = append(pool.members, m)
}

// readopt replaces a BootcNode that was deleted during a slot. The node stays with
// the slot's pool, whatever has become of that, since its daemon has yet to say
// whether it is rebooting.
func (m *member) readopt(pool *pool) {
	m.pool, m.leaving = pool, pool == nil || !pool.keeps(m)
	if pool != nil {
		pool.members = append(pool.members, m)
	}
	if m.leaving || !pool.pending {
		m.step, m.spec = StepAdopt, v1alpha1.BootcNodeSpec{Pool: m.slot.Pool, NodeUID: m.Object.UID}
	}
}

// advanceMembership takes a node one step into its pool, or out of it.
func (p *planner) advanceMembership(m *member) {
	switch {
	case m.replaced():
		p.forget(m)
		m.wait(PhaseLeaving, WaitRelease, "its Node was deleted")
	case m.leaving:
		if m.slot == nil {
			p.release(m)
		} else if m.restarting() {
			m.wait(PhaseLeaving, WaitRelease, "leaving, once its kubelet's restart has ended")
		}
	case m.pool != nil:
		m.spec.ManageImage = m.pool.hasImage() || m.updating()
		// The BootcNode comes first, so that a daemon always finds its own.
		if m.Bootc != nil && !marks.Managed(m.Object) {
			p.changeNode(m, StepLabel, marks.Manage)
		}
	case m.Object != nil && marks.Managed(m.Object) && !p.anyPending():
		p.changeNode(m, StepUnlabel, marks.Unmanage)
	}
}

func (p *planner) anyPending() bool {
	return slices.ContainsFunc(p.pools, func(pool *pool) bool { return pool.pending })
}

// release is the handshake by which a node leaves: the daemon cleans the host,
// then the label goes and the daemon with it, and last the BootcNode.
func (p *planner) release(m *member) {
	if m.spec.ReleaseRequestedAt == nil {
		m.spec.ReleaseRequestedAt, m.step = new(p.now), StepRelease
		m.spec.OverdueDrain = ""
	}
	deadline := m.spec.ReleaseRequestedAt.Add(p.snapshot.ReleaseTimeout)
	m.waitUntil(PhaseLeaving, WaitRelease, "leaving, once its daemon has cleaned the host", deadline)

	cleaned := m.answered() && m.activity() == v1alpha1.ReasonReleased
	switch {
	case m.step == StepRelease:
	case !marks.Managed(m.Object):
		if cleaned || !m.reported() || p.passed(deadline) {
			p.forget(m)
		} else {
			p.changeNode(m, StepLabel, marks.Manage)
		}
	case cleaned:
		p.changeNode(m, StepUnlabel, marks.Unmanage)
	case p.passed(deadline):
		p.changeNode(m, StepGiveUp, marks.Unmanage)
	}
}

func (p *planner) forget(m *member) {
	if p.admits(m) {
		p.assumeCurrent(m)
		m.step = StepForget
	}
}
