// Package plan decides what the controller does next. Next is a pure function
// from a snapshot of the cluster to the writes that should follow, and to the
// reason why each node waits.
//
// To find a rule: stage.go classifies a node and names the handler of each stage,
// gates.go lists what may hold a node back, and waits.go what it may wait for.
package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
)

// Plan is what should happen next. It is safe only if carried out in this order,
// stopping if one of the first three steps fails:
//
//  1. Check Assumptions against the API server.
//  2. Store the status of each pool whose target or verdicts changed.
//  3. Store Ledger, by a conflict-checked write. If it has not changed, but the plan
//     Writes, confirm that it is still the stored one: another leader may have moved on.
//  4. Make the changes, each conflict-checked, in any order, and run the pod tasks and hooks.
type Plan struct {
	Assumptions []Assumption
	Ledger      Ledger
	Nodes       []NodeChange
	BootcNodes  []BootcNodeChange
	// PodTasks, Hooks and Inspections are all that should be running; any other must stop.
	PodTasks    []PodTask
	Hooks       []HookRun
	Inspections []Inspection
	// Orphaned are the slots that are freed because their Node was deleted.
	Orphaned   []Slot
	Shortfalls []Shortfall
	Pools      []PoolReport
	// Uncleaned are the nodes that have left their pool, and whose host has yet to be cleaned.
	Uncleaned []string
	// Failing means that the snapshot has a LedgerProblem or a PassProblem.
	Failing bool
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
	StepAnswer        Step = "Answer"
	StepDisarm        Step = "Disarm"
	StepAdmit         Step = "Admit"
	StepUncordon      Step = "Uncordon"
	StepProtect       Step = "Protect"
	StepUnprotect     Step = "Unprotect"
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
