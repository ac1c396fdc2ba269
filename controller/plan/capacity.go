package plan

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// capacity is what is left of a budget.
type capacity struct {
	// nodes is how many more may go out of service.
	nodes int
	// slots is how many more slots fit, whatever other nodes are out.
	slots int
	// idler is the first node that is out, and has no slot.
	idler *node
}

// fits reports whether the node may go out. One that is out already costs nothing more.
func (c *capacity) fits(n *node) bool {
	return n.reserved || c.nodes > 0 || c.nodes == 0 && c.slots > 0 && n.usesBudget()
}

func (c *capacity) take(n *node) {
	c.slots--
	if !n.usesBudget() {
		c.nodes--
	}
}

// count charges a node that is out of service.
func (c *capacity) count(n *node) {
	switch {
	case n.slot != nil && n.slot.Outdated:
	case n.slot != nil:
		c.nodes, c.slots = c.nodes-1, c.slots-1
	case n.usesBudget():
		c.nodes, c.idler = c.nodes-1, cmp.Or(c.idler, n)
	}
}

// full explains the wait for a budget, and names a node that no rollout will bring back.
func (c *capacity) full(budget string) explanation {
	if c.idler != nil {
		budget += ", since " + c.idler.Name + " is " + c.idler.outage()
	}
	return because("waiting for room in " + budget)
}

func (p *pool) measureCapacity() capacity {
	left := capacity{nodes: p.budget(), slots: p.budget()}
	for _, n := range p.nodes {
		left.count(n)
	}
	return left
}

// clusterCapacity is what is left of the budget that all pools share, and of the ledger's size.
func (p *pass) clusterCapacity() capacity {
	free := MaxSlots - p.slots
	if p.snapshot.MaxUnavailable == nil {
		return capacity{nodes: free, slots: free}
	}
	managed, left := 0, capacity{}
	for _, n := range p.nodes {
		if n.pool != nil || n.slot != nil {
			if !n.outdated {
				managed++
			}
			left.count(n)
		}
	}
	budget := scale(p.snapshot.MaxUnavailable, managed)
	left.nodes, left.slots = min(free, budget+left.nodes), min(free, budget+left.slots)
	return left
}

// overbooked reports whether a rebuilt slot is one too many. While the ledger was
// lost, its place may have been given to another node.
func (n *node) overbooked() bool {
	return n.slot.rebuilt() && !n.slot.Outdated && (n.pass.clusterCapacity().slots < 0 || n.pool.measureCapacity().slots < 0)
}

func scale(limit *intstr.IntOrString, nodes int) int {
	scaled, err := intstr.GetScaledValueFromIntOrPercent(limit, nodes, false)
	if err != nil {
		return 0 // An unreadable budget allows nothing.
	}
	return max(scaled, 1)
}

func poolBudgetSpent(n *node) (explanation, bool) {
	return n.pool.capacity.full("maxUnavailable"), !n.pool.capacity.fits(n)
}

func clusterBudgetSpent(n *node) (explanation, bool) {
	return n.pass.cluster.full("the budget that all pools share"), !n.pass.cluster.fits(n)
}

// slotsFillBudget limits repairs. Nodes that need one use up the budgets themselves, so
// only slots can count. Those must, since the node may be back in service before its reboot.
func slotsFillBudget(n *node) (explanation, bool) {
	return because("waiting for another node's slot"), n.pool.capacity.slots <= 0 || n.pass.cluster.slots <= 0
}

func ledgerFull(n *node) (explanation, bool) {
	return because("waiting for another node's slot"), n.pass.slots >= MaxSlots
}
