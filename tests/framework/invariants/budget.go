package invariants

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/rollout/ledger"
)

type (
	// ledgerStored is emitted for every node.
	ledgerStored struct{ *node }
	// granted is a new slot in the ledger. It is checked against the slots that really are stored,
	// but pools and readiness can only be as its leader knew them.
	granted struct {
		*node
		slot  plan.Slot
		known *plan.Snapshot
	}
	// freed is a slot that a leader has taken out of the ledger.
	freed granted
)

func (c *Checker) applyLedger(object *corev1.ConfigMap) {
	before := c.ledger
	stored, err := ledger.Decode(object)
	if err != nil || c.change.Deleted {
		c.ledger, c.ledgerLostAt = nil, c.change.Seen
		return
	}
	c.ledger, c.hadFailures = &stored, len(stored.Failures) > 0
	for _, slot := range stored.Slots {
		n := c.node(slot.Node)
		if !n.recorded[slot.ID] && before != nil && slotIn(before, slot.Node) == nil && c.change.Write != nil {
			c.emit(granted{n, slot, c.change.Write.Known})
		}
		n.recorded[slot.ID] = true
	}
	for _, n := range c.nodes {
		if slotIn(&stored, n.name) == nil {
			if slot := slotIn(before, n.name); slot != nil && c.change.Write != nil {
				c.emit(freed{n, *slot, c.change.Write.Known})
				// A deletion in the instant in which a slot ends is as one just after it.
				n.lostInSlot = n.lostInSlot && c.change.Write.Known.Node(n.name).Object == nil
			}
			clear(n.owed)
		}
		c.emit(ledgerStored{n})
	}
}

func (c *Checker) slotOf(name string) *plan.Slot { return slotIn(c.ledger, name) }

func slotIn(stored *plan.Ledger, name string) *plan.Slot {
	for i := 0; stored != nil && i < len(stored.Slots); i++ {
		if stored.Slots[i].Node == name {
			return &stored.Slots[i]
		}
	}
	return nil
}

func (c *Checker) markWasRecorded(e marked) string {
	if c.change.Write != nil && !e.recorded[e.mark.ID] {
		return fmt.Sprintf("it is marked for slot %s, which was never recorded", e.mark.ID)
	}
	return c.ledgerKeepsMarkedSlots(ledgerStored{e.node})
}

func (c *Checker) ledgerKeepsMarkedSlots(e ledgerStored) string {
	if e.mark != nil && !e.mark.late && c.ledger != nil && c.slotOf(e.name) == nil {
		return "it is marked for slot " + e.mark.ID
	}
	return ""
}

func (c *Checker) permitHasSlot(e permitted) string {
	if c.ledger != nil && c.slotOf(e.name) == nil {
		return "it got permit " + e.permit.ID
	}
	return ""
}

func (c *Checker) downHostKeepsSlot(e slotEnded) string {
	if e.permit.downAt(c.change.Seen) {
		return "it went down under permit " + e.permit.ID
	}
	return ""
}

func (c *Checker) marksFitBudget(e marked) string {
	out := map[string]string{}
	for _, n := range c.nodes {
		if n.mark != nil && !n.mark.late && !n.mark.Outdated {
			out[n.name] = n.mark.Pool
		}
	}
	return c.overBudget(out, e.mark.Pool)
}

func (c *Checker) outagesFitBudget(e wentDown) string {
	out := map[string]string{}
	for _, n := range c.nodes {
		for _, p := range n.permits {
			if p.downAt(e.permit.downFrom) && !p.unbudgeted {
				out[n.name] = p.pool
			}
		}
	}
	return c.overBudget(out, e.permit.pool)
}

// overBudget checks the cluster's budget and one pool's. out has the pool of each node that is out.
func (c *Checker) overBudget(out map[string]string, pool string) string {
	names := slices.Sorted(maps.Keys(out))
	if limit := max(c.allowed.MaxUnavailable, 1); len(names) > limit {
		return fmt.Sprintf("%s are out, and the budget is %d", strings.Join(names, ", "), limit)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return out[name] != pool })
	highest := 0
	for budget := range c.pool(pool).budgets {
		highest = max(highest, scaled(budget, len(c.nodes)))
	}
	if limit := cmp.Or(c.allowed.PoolMaxUnavailable[pool], highest); limit > 0 && len(names) > limit {
		return fmt.Sprintf("%s are out, and the budget of %s is %d", strings.Join(names, ", "), pool, limit)
	}
	return ""
}

func (c *Checker) grantFitsBudget(e granted) string {
	if e.slot.Outdated {
		return ""
	}
	pool := e.pool()
	size, out := 0, 0
	for _, other := range e.known.Nodes {
		slot := c.slotOf(other.Name)
		inPool, inSlot := other.Bootc != nil && other.Bootc.Spec.Pool == pool.Name && !hasLeft(other.Bootc, e.known), slot != nil && slot.Pool == pool.Name
		if inPool || other.Bootc == nil && other.Object != nil && (inSlot || selects(pool, other.Object)) {
			size++
		}
		if (inSlot || inPool && e.blockedBy(other)) && (slot == nil || !slot.Outdated) {
			out++
		}
	}
	if budget := scaled(budgetOf(pool), size); out > budget {
		return fmt.Sprintf("with its slot, %d nodes of pool %s are out, and the budget is %d", out, pool.Name, budget)
	}
	if slots := len(slices.DeleteFunc(slices.Clone(c.ledger.Slots), func(slot plan.Slot) bool { return slot.Outdated })); slots > max(c.allowed.MaxUnavailable, 1) {
		return fmt.Sprintf("with its slot, %d nodes have one, and all pools share a budget of %d", slots, c.allowed.MaxUnavailable)
	}
	return ""
}

// blockedBy reports whether a node without a slot counts against the grant. A repair
// takes a node that is out already, so only slots count against it.
func (e granted) blockedBy(other plan.Node) bool {
	return !e.slot.Repair && other.Object != nil && cannotTakeWork(other.Object) && !held(other.Object)
}

func cannotTakeWork(object *corev1.Node) bool {
	return !isReady(object) || lacksNetwork(object) || object.Spec.Unschedulable || beingRemoved(object)
}

func beingRemoved(object *corev1.Node) bool {
	return object.DeletionTimestamp != nil || slices.ContainsFunc(object.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == "karpenter.sh/disrupted" || taint.Key == "ToBeDeletedByClusterAutoscaler"
	})
}

// grantSparesOthersNodes leaves a node to whoever has cordoned it, or is removing it.
func (c *Checker) grantSparesOthersNodes(e granted) string {
	if known := e.known.Node(e.name).Object; markOf(known) == nil && (known.Spec.Unschedulable || beingRemoved(known)) {
		return "it got a slot, though someone else has taken it out of service"
	}
	return ""
}

func scaled(budget intstr.IntOrString, nodes int) int {
	limit, _ := intstr.GetScaledValueFromIntOrPercent(&budget, nodes, false) // The CRD admits no bad value.
	return max(limit, 1)
}

// hasLeft reports whether the BootcNode is kept only so that its host can be cleaned.
func hasLeft(node *v1alpha1.BootcNode, known *plan.Snapshot) bool {
	released := node.Spec.ReleaseRequestedAt
	return released != nil && known.Now.Sub(released.Time) >= known.ReleaseTimeout
}
