package simulation

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/rollout/ledger"
)

func budgetOf(pool *v1alpha1.BootcNodePool, nodes int) int {
	budget := pool.Spec.Rollout.MaxUnavailable
	if budget.Type == intstr.Int {
		return budget.IntValue()
	}
	percent, _ := strconv.Atoi(strings.TrimSuffix(budget.StrVal, "%"))
	return max(nodes*percent/100, 1)
}

// checkStep has the parts of P1 that must hold in every state.
func (o *oracle) checkStep() {
	for _, m := range o.w.machines {
		t := &m.truth
		if p := t.outage; p != nil && p.ended && !p.waived {
			o.w.fail("P1", "%s lost its slot while it is still down under permit %s", m.name, p.ID)
		}
		if t.mark != nil && !t.lateMark && o.ledger != nil && slotOf(*o.ledger, m.name) == nil {
			o.w.fail("P1", "%s is marked for slot %s, and has none in the ledger", m.name, t.mark.ID)
		}
	}
	o.checkCeilings("in slots", func(t *truth) string {
		if t.mark == nil || t.lateMark {
			return ""
		}
		return t.mark.Pool
	})
	o.checkCeilings("down", func(t *truth) string {
		if t.outage == nil || t.outage.waived {
			return ""
		}
		return t.outage.pool
	})
}

// checkCeilings counts the machines for which poolOf names a pool.
func (o *oracle) checkCeilings(state string, poolOf func(*truth) string) {
	all := 0
	for _, pool := range poolNames {
		out := 0
		for _, m := range o.w.machines {
			if poolOf(&m.truth) == pool {
				out++
			}
		}
		if all += out; out > 1 && out > o.ceilings[pool] {
			o.w.fail("P1", "%d nodes of pool %s are %s, and its budget was never above %d", out, pool, state, o.ceilings[pool])
		}
	}
	if shared := o.w.clusterBudget; shared != nil && all > shared.IntValue() {
		o.w.fail("P1", "%d nodes are %s, and all pools share a budget of %s", all, state, shared)
	}
}

func (o *oracle) ledgerChanged(writer *leader) {
	before := o.ledger
	o.ledger = nil
	if o.w.ledger != nil {
		if stored, err := ledger.Decode(o.w.ledger); err == nil {
			o.ledger = &stored
		}
	}
	o.w.logLedger(before, o.ledger)
	if o.ledger == nil {
		return
	}
	o.failures = len(o.ledger.Failures) > 0
	for _, slot := range o.ledger.Slots {
		key := slotKey{slot.Node, slot.ID}
		if !o.recorded[key] && before != nil && slotOf(*before, slot.Node) == nil {
			o.checkGrant(slot, writer.planned)
			o.checkGates(slot, writer.planned)
		}
		o.recorded[key] = true
	}
}

// checkGrant judges a new slot by the slots that really are stored. The budget and
// who is Ready can only be what the leader had been told.
func (o *oracle) checkGrant(granted plan.Slot, known *plan.Snapshot) {
	members, out := 0, 0
	for _, node := range known.Nodes {
		slot := slotOf(*o.ledger, node.Name)
		member := node.Bootc != nil && node.Bootc.Spec.Pool == granted.Pool
		inSlot := slot != nil && slot.Pool == granted.Pool
		if member || node.Bootc == nil && node.Object != nil && (inSlot || node.Object.Labels[poolLabel] == granted.Pool) {
			members++
		}
		// A repair takes a node that is out already, so only slots count against it.
		unready := member && node.Object != nil && readyStatus(node.Object) != corev1.ConditionTrue && !held(node.Object)
		if inSlot || unready && !granted.Repair {
			out++
		}
	}
	for _, pool := range known.Pools {
		if budget := budgetOf(pool.Object, members); pool.Object.Name == granted.Pool && out > budget {
			o.w.fail("P1", "with the slot of %s, %d nodes of pool %s are out, and its budget is %d", granted.Node, out, granted.Pool, budget)
		}
	}
	if shared, slots := o.w.clusterBudget, len(o.ledger.Slots); shared != nil && slots > shared.IntValue() {
		o.w.fail("P1", "with the slot of %s, %d nodes have one, and all pools share a budget of %s", granted.Node, slots, shared)
	}
}

// checkMark judges a mark that a leader is about to put on a Node.
func (o *oracle) checkMark(m *machine, made *mark, writer *leader) {
	if !o.recorded[slotKey{m.name, made.ID}] {
		o.w.fail("P1", "%s is marked for slot %s, which was never recorded", m.name, made.ID)
	}
	ended := o.ledger == nil || slotOf(*o.ledger, m.name) == nil || o.ending[slotKey{m.name, made.ID}]
	if writer.rivalled && ended && m.truth.mark == nil {
		m.truth.lateMark = true
		o.w.tally[LateMarks]++
	}
}
