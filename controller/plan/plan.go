// Package plan decides what the controller does next. Next is a pure function
// from a snapshot of the cluster to the writes that should follow, and to the
// reason why each node waits.
//
// The package is outside internal/ so that tests can drive it together with the
// daemon's decisions; it is no library for others.
package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// Plan is what should happen next. It is safe only if carried out in this order,
// stopping if one of the first three steps fails:
//
//  1. Check Assumptions against the API server.
//  2. Store the status of each pool whose target or rejected digests changed.
//  3. Store Ledger, by a conflict-checked write. If it has not changed, but the plan
//     Writes, confirm that it is still the stored one: another leader may have moved on.
//  4. Make the changes, each conflict-checked, in any order, and run the drains and hooks.
type Plan struct {
	Assumptions []Assumption
	Ledger      Ledger
	Nodes       []NodeChange
	BootcNodes  []BootcNodeChange
	// Drains and Hooks are all that should be running; any other must stop.
	Drains []Drain
	Hooks  []HookRun
	// Orphaned are the slots that are freed because their Node was deleted.
	Orphaned []Slot
	Pools    []PoolReport
	// WakeAt is the next deadline; zero if only a change can alter the plan.
	WakeAt time.Time
}

// Writes reports whether the plan changes any Node or BootcNode.
func (p *Plan) Writes() bool { return len(p.Nodes) > 0 || len(p.BootcNodes) > 0 }

// Assumption is a Node that the plan needs to be exactly as the snapshot had it.
// A slot may be freed, or restored, on the evidence of a Node's marks alone, and
// then no conflict-checked write would expose a lagging cache.
type Assumption struct {
	Node string
	// ResourceVersion is empty for a Node that is assumed not to exist.
	ResourceVersion string
}

// Step names the purpose of a change.
type Step string

// The steps of a node's life, in their usual order.
const (
	StepAdopt         Step = "Adopt"
	StepLabel         Step = "Label"
	StepSync          Step = "Sync"
	StepStage         Step = "Stage"
	StepCordon        Step = "Cordon"
	StepPermit        Step = "Permit"
	StepRevoke        Step = "Revoke"
	StepUncordon      Step = "Uncordon"
	StepMark          Step = "Mark"
	StepPermitRestart Step = "PermitRestart"
	StepRelease       Step = "Release"
	StepUnlabel       Step = "Unlabel"
	StepGiveUp        Step = "GiveUp"
	StepForget        Step = "Forget"
)

// NodeChange is a write to a Node.
type NodeChange struct {
	Step          Step
	Pool          string
	Before, After *corev1.Node
}

// BootcNodeChange is a write to a BootcNode. With no Before it creates one, and
// with no After it deletes one.
type BootcNodeChange struct {
	Step          Step
	Node          string
	Before, After *v1alpha1.BootcNode
}

// planner is the working state of one call to Next.
type planner struct {
	snapshot Snapshot
	now      metav1.Time
	pools    []*pool // oldest first
	byName   map[string]*pool
	members  []*member
	// controlPlane has those of the members, managed or not, that run it.
	controlPlane []*member
	slots, skips int
	// clusterRoom is what is left of the budget that all pools share, and maxSlots all of it.
	clusterRoom, maxSlots int
	// routine counts the nodes that are changed, and have no slot.
	routine int
	plan    Plan
}

// Next plans one pass over all pools.
func Next(snapshot Snapshot) Plan {
	// Times are stored in whole seconds, and must read back the same.
	p := &planner{snapshot: snapshot, now: metav1.NewTime(snapshot.Now.Truncate(time.Second))}
	p.loadPools()
	p.loadMembers()
	p.loadCanaries()
	p.recordFailures()
	p.loadSkips()

	for _, m := range p.members {
		p.syncCredentials(m)
	}
	for _, m := range p.members {
		p.advanceSoak(m)
		p.advanceSlot(m)
		p.advanceMembership(m)
	}
	for _, pool := range p.pools {
		p.sortMembers(pool)
		p.startDownloads(pool)
	}
	p.measureCluster()
	for _, pool := range p.pools {
		p.grantSlots(pool)
	}

	for _, m := range p.members {
		p.collect(m)
	}
	for _, pool := range p.pools {
		p.plan.Pools = append(p.plan.Pools, pool.report(&p.snapshot))
	}
	return p.plan
}

// passed reports whether the deadline has come, and otherwise asks for a pass then.
func (p *planner) passed(deadline time.Time) bool {
	if !p.snapshot.Now.Before(deadline) {
		return true
	}
	if p.plan.WakeAt.IsZero() || deadline.Before(p.plan.WakeAt) {
		p.plan.WakeAt = deadline
	}
	return false
}

func (p *planner) assumeCurrent(m *member) {
	assumption := Assumption{Node: m.Name}
	if m.Object != nil {
		assumption.ResourceVersion = m.Object.ResourceVersion
	}
	p.plan.Assumptions = append(p.plan.Assumptions, assumption)
}

// changeNode plans the one write that a Node gets in a pass; later calls wait
// for the next.
func (p *planner) changeNode(m *member, step Step, edit func(*corev1.Node)) {
	if m.nodeChanged || !p.admits(m) {
		return
	}
	m.nodeChanged = true
	after := m.Object.DeepCopy()
	edit(after)
	p.plan.Nodes = append(p.plan.Nodes, NodeChange{Step: step, Pool: m.spec.Pool, Before: m.Object, After: after})
}

// collect adds what was decided about one node to the plan.
func (p *planner) collect(m *member) {
	if m.slot != nil {
		p.plan.Ledger.Slots = append(p.plan.Ledger.Slots, *m.slot)
	}
	if m.canary != nil {
		p.plan.Ledger.Canaries = append(p.plan.Ledger.Canaries, *m.canary)
	}
	if m.skip != nil {
		p.plan.Ledger.Skips = append(p.plan.Ledger.Skips, *m.skip)
	}
	changed := m.step == StepForget || m.step == StepAdopt || m.Bootc != nil && m.spec != m.Bootc.Spec
	if !changed || !p.admits(m) {
		return
	}
	change := BootcNodeChange{Step: m.step, Node: m.Name, Before: m.Bootc}
	switch m.step {
	case StepForget:
	case StepAdopt:
		change.After = &v1alpha1.BootcNode{ObjectMeta: metav1.ObjectMeta{Name: m.Name}, Spec: m.spec}
	default:
		change.After = m.Bootc.DeepCopy()
		change.After.Spec = m.spec
	}
	p.plan.BootcNodes = append(p.plan.BootcNodes, change)
}

// admits reports whether the plan has room for a change to the node. One that is left
// out is planned again once those before it are made.
func (p *planner) admits(m *member) bool {
	if p.snapshot.MaxRoutine == 0 || m.slot != nil || m.WriteError != "" {
		return true
	}
	if !m.admitted && p.routine < p.snapshot.MaxRoutine {
		m.admitted = true
		p.routine++
	}
	return m.admitted
}
