package plan

import (
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/window"
)

// Phase is where a node stands.
type Phase string

// The phases. An update goes through the first eight in order.
const (
	PhasePending   Phase = "Pending"
	PhaseStaging   Phase = "Staging"
	PhaseStaged    Phase = "Staged"
	PhaseDraining  Phase = "Draining"
	PhaseRebooting Phase = "Rebooting"
	PhaseReturning Phase = "Returning"
	PhaseSoaking   Phase = "Soaking"
	PhaseUpdated   Phase = "Updated"
	PhaseFailed    Phase = "Failed"
	PhaseHeld      Phase = "Held"
	PhaseLeaving   Phase = "Leaving"
	PhaseNoImage   Phase = "NoImage"
)

// Behind reports whether a node in this phase keeps its pool from being up to date.
func (p Phase) Behind() bool {
	return p != PhaseUpdated && p != PhaseHeld && p != PhaseLeaving && p != PhaseNoImage
}

// Wait is what a node's next step depends on.
type Wait string

// What a node may wait for.
const (
	// WaitPool means that the cause is the pool's, and is told once for all its nodes.
	WaitPool         Wait = "Pool"
	WaitDaemon       Wait = "Daemon"
	WaitHost         Wait = "Host"
	WaitNotReady     Wait = "NotReady"
	WaitHold         Wait = "Hold"
	WaitStagingLimit Wait = "StagingLimit"
	WaitDownload     Wait = "Download"
	WaitPaused       Wait = "Paused"
	WaitWindow       Wait = "Window"
	WaitEarlierPool  Wait = "EarlierPool"
	WaitCanary       Wait = "Canary"
	WaitSoak         Wait = "Soak"
	WaitSkipped      Wait = "Skipped"
	WaitTurn         Wait = "Turn"
	WaitBudget       Wait = "Budget"
	WaitHook         Wait = "Hook"
	WaitDrain        Wait = "Drain"
	WaitDrainBlocked Wait = "DrainBlocked"
	WaitReboot       Wait = "Reboot"
	WaitNodeDown     Wait = "NodeDown"
	WaitReturn       Wait = "Return"
	WaitRelease      Wait = "Release"
)

// NodeState says where a node stands, and why.
type NodeState struct {
	Name  string
	Phase Phase
	// Wait is empty for a node that has nothing left to do.
	Wait Wait
	// Detail is the wait in words. It holds no running time, so that it changes
	// only when something has happened.
	Detail string
	// Until is when the wait ends at the latest, if that is known.
	Until time.Time
	// Problem is what a person should look at. It makes the node count as degraded.
	Problem    string
	UsesBudget bool
	// GoingBack means that it runs a rejected image, and is to return to the one before.
	GoingBack bool
	// RestartsKubelet means that the node has a slot for that.
	RestartsKubelet bool
	Credentials     CredentialsState
}

// Conflict is a node that two pools select.
type Conflict struct {
	Node, Owner, Rival string
}

// PoolReport is all that the planner knows about a pool.
type PoolReport struct {
	Pool
	// Fault is bad input that stops the pool.
	Fault *Fault
	// Pending means that the pool waits for its Secret or the CA to be read.
	Pending bool
	// Resolving means that the pool waits for a first answer from its registry.
	Resolving    bool
	Warnings     []string
	GlobalSecret GlobalSecret
	CopyProblem  string
	Retry        string
	Budget       int
	// Halted means that failed nodes have stopped the rollout.
	Halted bool
	// Available is a digest that waits for approval.
	Available string
	// Rejected means that the target is one of RejectedDigests.
	Rejected        bool
	RejectedDigests []string
	Window          window.State
	// Version is the target's version label, if a node has reported it.
	Version   string
	Failures  []Failure
	Conflicts []Conflict
	Nodes     []NodeState
	// Unclaimed counts the nodes that the pool selects, and no pool has yet.
	Unclaimed int
	// NeedsFinalizer is false once a deleted pool has no node left.
	NeedsFinalizer bool
}

func (m *member) wait(phase Phase, wait Wait, detail string) {
	m.waitUntil(phase, wait, detail, time.Time{})
}

func (m *member) waitUntil(phase Phase, wait Wait, detail string, until time.Time) {
	m.state.Phase, m.state.Wait, m.state.Detail, m.state.Until = phase, wait, detail, until
}

// problem returns the node's gravest trouble.
func (m *member) problem() string {
	degraded := m.degraded()
	switch {
	case m.WriteError != "":
		return m.WriteError
	case m.state.Problem != "":
		return m.state.Problem
	case m.failure != nil:
		return m.failure.Describe()
	case m.skip != nil && m.state.Phase == PhaseStaged:
		return "its drain was given up for now: " + m.skip.Detail
	case degraded != nil && !m.held() && degraded.Reason != v1alpha1.ReasonDrainTimeout:
		return degraded.Message
	default:
		return ""
	}
}

func (p *pool) report(snapshot *Snapshot) PoolReport {
	report := PoolReport{
		Pool: p.Pool, Fault: p.fault, Pending: p.pending, Resolving: p.resolving(), Warnings: p.warnings,
		Retry: p.retry, Budget: p.budget(), Failures: p.failures, Conflicts: p.conflicts, Unclaimed: p.unclaimed,
		GlobalSecret: snapshot.GlobalSecret, CopyProblem: snapshot.CopyProblem, Halted: p.halted(),
		Available: p.available, Rejected: p.rejected(), RejectedDigests: p.rejectedDigests, Window: p.window,
		NeedsFinalizer: !p.deleting() || len(p.members) > 0 && p.hasFinalizer(),
		Nodes:          make([]NodeState, len(p.members)),
	}
	for i, m := range p.members {
		m.state.Problem, m.state.UsesBudget = m.problem(), m.usesBudget()
		m.state.RestartsKubelet, m.state.Credentials = m.restarting(), m.credentialsState()
		if m.state.Problem == "" && m.state.Credentials.Failed {
			m.state.Problem = m.state.Credentials.Stale
		}
		m.state.GoingBack = m.goingBack()
		for _, deployment := range []*v1alpha1.Deployment{m.host.Booted, m.host.Staged} {
			if report.Version == "" && deployment.Is(p.goal.digests...) {
				report.Version = deployment.Version
			}
		}
		report.Nodes[i] = m.state
	}
	return report
}
