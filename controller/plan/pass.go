package plan

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// pass is the working state of one call to Next.
type pass struct {
	snapshot Snapshot
	// now is in whole seconds, as times are stored, so that they read back the same.
	now    metav1.Time
	pools  []*pool // oldest first
	byName map[string]*pool
	nodes  []*node
	// table is where the nodes are.
	table *[]node
	// controlPlane has those of the nodes, managed or not, that run it.
	controlPlane []*node
	cluster      capacity
	slots, skips int
	// routine counts the nodes that are changed, and have no slot.
	routine int
	plan    Plan
}

// Next plans one pass over all pools. Its reports describe each node as it will be
// once the plan's writes are made.
func Next(snapshot Snapshot) Plan {
	p := decide(snapshot)
	defer p.recycle()
	for _, n := range p.nodes {
		p.collect(n)
	}
	p.collectCanaries()
	p.plan.Pools = p.reports()
	p.plan.Failing = snapshot.LedgerProblem != "" || snapshot.PassProblem != ""
	return p.plan
}

// nodeTables are empty and zeroed. A new one for each pass would be a third of the controller's garbage.
var nodeTables = sync.Pool{New: func() any { return new([]node) }}

// recycle ends the pass. Nothing in a plan may point into a node.
func (p *pass) recycle() {
	clear(*p.table)
	*p.table = (*p.table)[:0]
	nodeTables.Put(p.table)
}

func decide(snapshot Snapshot) *pass {
	p := &pass{snapshot: snapshot, now: metav1.NewTime(snapshot.Now.Truncate(time.Second))}
	p.loadPools()
	p.loadNodes()
	p.loadCanaries()
	p.loadVacancies()
	// Failures come before any step, so that one stops its pool in the pass that finds it.
	p.recordFailures()
	p.loadSkips()
	p.loadDebts()

	for _, n := range p.nodes {
		n.syncCredentials()
		n.noteHold()
	}
	// Slots are released before others are granted, so that the next node starts in the same pass.
	for _, n := range p.nodes {
		n.advanceSoak()
		n.advanceSlot()
		n.advanceDebt()
		n.protectCanary()
		n.advanceMembership()
		n.spec.Draining = n.spec.Draining && n.stage == stageDrain
	}
	for _, pool := range p.pools {
		pool.sortNodes()
		pool.advanceNodesInService()
	}
	p.cluster = p.clusterCapacity()
	for _, pool := range p.poolsByNeed() {
		p.grantSlots(pool)
	}
	for _, n := range p.nodes {
		n.enterDebt()
		n.admitIfDue()
	}
	for _, pool := range p.pools {
		pool.noteCompleted()
		p.inspect(pool)
	}
	return p
}

// reached reports whether the deadline has come, and otherwise asks for a pass then.
func (p *pass) reached(deadline time.Time) bool {
	if !p.snapshot.Now.Before(deadline) {
		return true
	}
	if p.plan.WakeAt.IsZero() || deadline.Before(p.plan.WakeAt) {
		p.plan.WakeAt = deadline
	}
	return false
}

// assumeCurrent makes the plan void if the snapshot's Node is not the latest.
func (n *node) assumeCurrent() {
	assumption := Assumption{Node: n.Name}
	if n.Object != nil {
		assumption.ResourceVersion = n.Object.ResourceVersion
	}
	n.pass.plan.Assumptions = append(n.pass.plan.Assumptions, assumption)
}

// changeNode plans the one write that a Node gets in a pass; later calls wait
// for the next.
func (n *node) changeNode(step Step, edit func(*corev1.Node)) {
	if n.nodeChanged || !n.pass.admits(n) {
		return
	}
	n.nodeChanged = true
	after := n.Object.DeepCopy()
	edit(after)
	n.pass.plan.Nodes = append(n.pass.plan.Nodes, NodeChange{Step: step, Pool: n.spec.Pool, Before: n.Object, After: after})
}

// collect adds a node's ledger entries, its task, and any change to its BootcNode, to the plan.
func (p *pass) collect(n *node) {
	if n.slot != nil {
		p.plan.Ledger.Slots = append(p.plan.Ledger.Slots, *n.slot)
	}
	if n.debt != nil {
		p.plan.Ledger.Debts = append(p.plan.Ledger.Debts, *n.debt)
	}
	if n.podTask != nil {
		p.plan.PodTasks = append(p.plan.PodTasks, *n.podTask)
	}
	if n.skip != nil {
		p.plan.Ledger.Skips = append(p.plan.Ledger.Skips, *n.skip)
	}
	changed := n.step == StepForget || n.step == StepAdopt || n.Bootc != nil && n.spec != n.Bootc.Spec
	if !changed || !p.admits(n) {
		return
	}
	change := BootcNodeChange{Step: n.step, Node: n.Name, Before: n.Bootc}
	switch n.step {
	case StepForget:
	case StepAdopt:
		change.After = &v1alpha1.BootcNode{ObjectMeta: metav1.ObjectMeta{Name: n.Name}, Spec: n.spec}
	default:
		change.After = n.Bootc.DeepCopy()
		change.After.Spec = n.spec
	}
	p.plan.BootcNodes = append(p.plan.BootcNodes, change)
}

// admits reports whether a change to the node fits within MaxRoutine. One that is
// left out is planned again once those before it are made.
func (p *pass) admits(n *node) bool {
	if p.snapshot.MaxRoutine == 0 || n.slot != nil || n.WriteError != "" {
		return true
	}
	if !n.admitted && p.routine < p.snapshot.MaxRoutine {
		n.admitted = true
		p.routine++
	}
	return n.admitted
}
