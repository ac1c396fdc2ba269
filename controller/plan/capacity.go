package plan

import "k8s.io/apimachinery/pkg/util/intstr"

// capacity is what is left of a budget.
type capacity struct {
	// nodes is how many more may go out of service.
	nodes int
	// slots is how many more slots fit, whatever other nodes are out.
	slots int
}

func (c *capacity) take() {
	c.nodes--
	c.slots--
}

func (p *pool) measureCapacity() capacity {
	left := capacity{nodes: p.budget(), slots: p.budget()}
	for _, n := range p.nodes {
		if n.slot != nil {
			left.take()
		} else if n.usesBudget() {
			left.nodes--
		}
	}
	return left
}

// clusterCapacity is what is left of the budget that all pools share, and of the ledger's size.
func (p *pass) clusterCapacity() capacity {
	free := MaxSlots - p.slots
	if p.snapshot.MaxUnavailable == nil {
		return capacity{nodes: free, slots: free}
	}
	managed, out := 0, 0
	for _, n := range p.nodes {
		if n.pool != nil || n.slot != nil {
			managed++
			if n.usesBudget() {
				out++
			}
		}
	}
	budget := scale(p.snapshot.MaxUnavailable, managed)
	return capacity{nodes: min(free, budget-out), slots: min(free, budget-p.slots)}
}

// overbooked reports whether a rebuilt slot is one too many. While the ledger was
// lost, its place may have been given to another node.
func (n *node) overbooked() bool {
	return n.slot.rebuilt() && (n.pass.clusterCapacity().slots < 0 || n.pool.measureCapacity().slots < 0)
}

func scale(limit *intstr.IntOrString, nodes int) int {
	scaled, err := intstr.GetScaledValueFromIntOrPercent(limit, nodes, false)
	if err != nil {
		return 0 // An unreadable budget allows nothing.
	}
	return max(scaled, 1)
}

func poolBudgetSpent(n *node) (explanation, bool) {
	return because("waiting for room in maxUnavailable"), n.pool.capacity.nodes <= 0
}

func clusterBudgetSpent(n *node) (explanation, bool) {
	return because("waiting for room in the budget that all pools share"), n.pass.cluster.nodes <= 0
}

// slotsFillBudget limits repairs. Nodes that need one use up the budgets themselves, so
// only slots can count. Those must, since the node may be back in service before its reboot.
func slotsFillBudget(n *node) (explanation, bool) {
	return because("waiting for another node's slot"), n.pool.capacity.slots <= 0 || n.pass.cluster.slots <= 0
}
