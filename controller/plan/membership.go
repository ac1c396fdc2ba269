package plan

import (
	"cmp"
	"slices"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// loadNodes gives each node its slot and its owner.
func (p *pass) loadNodes() {
	slots := make(map[string]Slot, len(p.snapshot.Ledger.Slots))
	for _, slot := range p.snapshot.Ledger.Slots {
		slots[slot.Node] = slot
	}
	p.table, p.nodes = nodeTables.Get().(*[]node), make([]*node, 0, len(p.snapshot.Nodes))
	*p.table = slices.Grow(*p.table, len(p.snapshot.Nodes))[:len(p.snapshot.Nodes)]
	for i := range *p.table {
		n := &(*p.table)[i]
		n.pass, n.Node, n.host, n.step = p, &p.snapshot.Nodes[i], &silent, StepSync
		if n.Bootc != nil {
			n.spec, n.host = n.Bootc.Spec, &n.Bootc.Status
		}
		n.leads, n.controlPlane = n.Name == p.snapshot.LeaderNode, RunsControlPlane(n.Object)
		n.loadSteering()
		n.loadSlot(slots)
		n.findOwner()
		if n.slot != nil {
			n.noteRemoval()
		}
		if n.pool != nil {
			n.pool.add(n)
		}
		p.nodes = append(p.nodes, n)
		if n.controlPlane {
			p.controlPlane = append(p.controlPlane, n)
		}
	}
}

func (p *pool) add(n *node) {
	p.nodes, n.desired = append(p.nodes, n), p.desired
	if n.outdated {
		p.outdated++
	}
	if n.Object != nil {
		n.domain = n.Object.Labels[p.spec.Rollout.TopologyKey]
	}
}

// node returns the node of that name, or nil.
func (p *pass) node(name string) *node {
	i, found := slices.BinarySearchFunc(p.nodes, name, func(n *node, name string) int { return cmp.Compare(n.Name, name) })
	if !found {
		return nil
	}
	return p.nodes[i]
}

func (n *node) findOwner() {
	if n.Bootc != nil {
		n.pool = n.pass.byName[n.spec.Pool]
		n.leaving = n.replaced() || n.spec.ReleaseRequestedAt != nil || n.pool == nil || !n.pool.keeps(n)
	}
	if n.Object == nil {
		return
	}
	if n.outstayed() {
		n.pool = nil
	}
	var selecting []*pool
	for _, pool := range n.pass.pools {
		// The owner of a node that stays has been asked already.
		if (pool != n.pool || n.leaving) && pool.selects(n) {
			selecting = append(selecting, pool)
		}
	}
	switch {
	case n.Bootc != nil:
		n.wanted = slices.ContainsFunc(selecting, (*pool).adopts)
	case n.slot != nil && n.slot.NodeUID == n.Object.UID:
		n.readopt()
	default:
		n.adoptInto(selecting)
	}
	for _, pool := range selecting {
		switch {
		case n.pool == nil || n.leaving:
			pool.unclaimed++
		case pool != n.pool:
			conflict := Conflict{Node: n.Name, Owner: n.pool.name, Rival: pool.name}
			pool.conflicts = append(pool.conflicts, conflict)
			n.pool.conflicts = append(n.pool.conflicts, conflict)
		}
	}
}

// adoptInto gives an unowned node to the oldest valid pool that selects it.
func (n *node) adoptInto(selecting []*pool) {
	first := slices.IndexFunc(selecting, func(pool *pool) bool { return pool.fault == nil })
	if first < 0 || !selecting[first].adopts() {
		return
	}
	n.pool = selecting[first]
	n.step, n.spec = StepAdopt, v1alpha1.BootcNodeSpec{Pool: n.pool.name, NodeUID: n.Object.UID}
}

// adopts needs the finalizer, without which the pool could vanish while its nodes still leave.
func (p *pool) adopts() bool { return p.fault == nil && !p.pending && p.hasFinalizer() }

// readopt replaces a BootcNode that was deleted during a slot. The node stays with
// the slot's pool, whatever has become of that, since its daemon has yet to say
// whether it is rebooting.
func (n *node) readopt() {
	n.pool = n.pass.byName[n.slot.Pool]
	n.leaving = n.pool == nil || !n.pool.keeps(n)
	if n.leaving || !n.pool.pending {
		n.step, n.spec = StepAdopt, v1alpha1.BootcNodeSpec{Pool: n.slot.Pool, NodeUID: n.Object.UID}
	}
}

// advanceMembership takes a node one step into its pool, or out of it.
func (n *node) advanceMembership() {
	switch {
	case n.replaced(), n.leaving && !n.disrupted():
		n.run(stageLeaving)
	case n.leaving:
		// A reboot that has begun finishes first.
	case n.pool != nil:
		n.spec.ManageImage = n.pool.hasImage() && !n.machineConfigured() || n.updating()
		n.spec.Watchdog = n.spec.ManageImage && n.pool.spec.Disruption.WatchdogSeconds > 0
		// The BootcNode comes first, so that a daemon always finds its own.
		if n.Bootc != nil && !marks.Managed(n.Object) {
			n.changeNode(StepLabel, marks.Manage)
		}
	case n.Object != nil && marks.Managed(n.Object) && !n.pass.anyPending():
		n.changeNode(StepUnlabel, marks.Unmanage)
	}
}

func (p *pass) anyPending() bool {
	return slices.ContainsFunc(p.pools, func(pool *pool) bool { return pool.pending })
}
