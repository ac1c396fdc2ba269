package plan

import (
	"cmp"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/window"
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
	Alarm      Alarm
	UsesBudget bool
	// Behind means that it keeps its pool from being up to date, and Updated that it is in service on the target.
	Behind, Updated bool
	// HeldSince is zero unless it is on hold.
	HeldSince time.Time
	// Request means that it has yet to have, or is having, a reboot that a person has asked for.
	Request bool
	// Unprotected says why its host can have no watchdog, if its pool wants one.
	Unprotected string
	// Silent means that it went down to reboot, and what it runs is unknown.
	Silent bool
	// OnRejected means that it runs the pool's rejected target, or may.
	OnRejected bool
	// GoingBack means that it runs a rejected image, and is to return to the one before.
	GoingBack bool
	// RestartsKubelet means that the node has a slot for that.
	RestartsKubelet bool
	Credentials     CredentialsState
}

// Alarm is how long a node that is out of service has made no progress.
type Alarm uint8

// The alarms.
const (
	NoAlarm Alarm = iota
	// AlarmWarning is worth an event.
	AlarmWarning
	// AlarmStalled stalls the pool, whatever its other nodes do.
	AlarmStalled
)

// HoldChange is the beginning or the end of one node's hold. Its Byline may be that of an earlier one.
type HoldChange struct {
	Action v1alpha1.Action
	Byline v1alpha1.Byline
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
	Resolving  bool
	Resolution Resolution
	// Fields are those that the spec sets.
	Fields []string
	// NearLabels are those that the selector of a pool without nodes may have meant.
	NearLabels   []string
	Warnings     []string
	GlobalSecret GlobalSecret
	CopyProblem  string
	Retry        string
	Budget       int
	// Halted means that failed nodes have stopped the rollout.
	Halted bool
	// Available is a digest that waits for approval.
	Available string
	// Waiting is why the newest digest is not the target, and Withheld why no further node may take that.
	Waiting, Withheld Hold
	// MovedBackTo is an earlier digest that the tag has given once.
	MovedBackTo string
	Seen        v1alpha1.SeenImages
	// ImageFaults stop no rollout by themselves.
	ImageFaults []Fault
	// Rejected means that the target is, by Verdicts or by one of Rejections.
	Rejected  bool
	Verdicts  v1alpha1.Verdicts
	Completed []string
	// Rejections are people's, by the digest of each image that they name.
	Rejections map[string]v1alpha1.Rejection
	Expedite   v1alpha1.Expedite
	Window     window.State
	// Version is the target's version label, if a node has reported it.
	Version   string
	Failures  []Failure
	Conflicts []Conflict
	Nodes     []NodeState
	// Debts are the finally hooks that are due, and have yet to pass.
	Debts []*Debt
	// Holds are those that have just begun or ended.
	Holds []HoldChange
	// Unclaimed counts the nodes that the pool selects, and no pool has yet.
	Unclaimed int
	// NeedsFinalizer is false once a deleted pool has no node left, and no debt.
	NeedsFinalizer bool
}

// Preview reports on the pools for a reader who carries out no plan. Unlike Next, it
// describes a step that needs a write as yet to come. With the reports of its tasks in the snapshot, it can say more.
func Preview(snapshot Snapshot) ([]PoolReport, []PodTask) {
	p := decide(snapshot)
	var tasks []PodTask
	for _, n := range p.nodes {
		if n.podTask != nil {
			tasks = append(tasks, *n.podTask)
		}
		switch draining := n.stage == stagePreDrain || n.stage == stageDrain; {
		case n.step == StepPermit:
			n.stage, n.outcome = stageDrain, waitFor(WaitDrain, "drained, and next to reboot")
		case n.inLedger:
		case n.step == StepStage && n.outcome.wait == WaitDownload:
			n.stage, n.outcome, n.slot = stagePending, waitFor(WaitTurn, "next to download"), nil
		case n.queuedFor == Reboot && (n.slot != nil || n.outcome.wait == WaitPreview):
			n.slot = nil
			n.stage, n.outcome = n.classifyInService(), waitFor(WaitTurn, "next to be rebooted")
		case draining && n.slot != nil, n.outcome.wait == WaitPreview:
			n.stage, n.outcome, n.slot = stageQueued, waitFor(WaitTurn, "next to be drained"), nil
		case n.restarting():
			n.slot = nil
		}
	}
	return p.reports(), tasks
}

// Laggard names a node that the pool selects, that is not held, and that is not known to be done with the target.
func Laggard(snapshot Snapshot, name string) string {
	p := decide(snapshot)
	pool := p.byName[name]
	if pool == nil {
		return ""
	}
	for _, n := range p.nodes {
		if n.Object == nil || !pool.selects(n) || n.held {
			continue
		}
		// A boot that only the kubelet has reported may be of any image.
		unreported := pool.spec.Image != nil && n.Object.Status.NodeInfo.BootID != n.host.Boot.ID
		if n.pool != pool || n.leaving || n.Bootc == nil || n.behind() || n.request.ID != "" || n.disrupted() || n.debt != nil || unreported {
			return n.Name
		}
	}
	return ""
}

func (p *pass) reports() []PoolReport {
	var reports []PoolReport
	for _, pool := range p.pools {
		report := pool.report(&p.snapshot)
		report.ImageFaults = p.imageFaults(pool)
		if len(pool.nodes) == 0 && pool.unclaimed == 0 && !pool.deleting() {
			report.NearLabels = p.nearLabels(pool)
		}
		reports = append(reports, report)
	}
	return reports
}

func (p *pool) report(snapshot *Snapshot) PoolReport {
	report := PoolReport{
		Pool: p.Pool, Fault: p.fault, Pending: p.pending, Resolving: p.resolving(), Resolution: p.resolution, Fields: p.fields, Warnings: p.warnings,
		Retry: p.retry, Budget: p.budget(), Failures: p.failures, Conflicts: p.conflicts, Unclaimed: p.unclaimed,
		GlobalSecret: snapshot.GlobalSecret, CopyProblem: snapshot.CopyProblem, Halted: p.halted(),
		Available: p.available, Waiting: p.waiting, Withheld: p.withheld, MovedBackTo: p.movedBackTo, Seen: p.seen,
		Rejected: p.rejected(), Verdicts: p.verdicts, Completed: p.completed, Rejections: p.rejectionsByImage(), Expedite: p.expedite, Window: p.window,
		NeedsFinalizer: !p.deleting() || len(p.nodes)+len(p.debts) > 0 && p.hasFinalizer(), Debts: p.debts, Holds: p.holds,
		Nodes: make([]NodeState, len(p.nodes)),
	}
	for i, n := range p.nodes {
		report.Nodes[i] = n.state()
		for _, deployment := range []*v1alpha1.Deployment{n.host.Booted, n.host.Staged} {
			if report.Version == "" && deployment.Is(p.desired.digests...) {
				report.Version = deployment.Version
			}
		}
	}
	return report
}

func (n *node) state() NodeState {
	state := NodeState{
		Name: n.Name, Phase: n.phase(), Wait: n.outcome.wait, Detail: n.outcome.detail, Until: n.outcome.until, Problem: n.problem(),
		Alarm: n.outcome.alarm, Behind: n.behind(), Updated: n.stage == stageCurrent || n.inSlotFor(Reboot) && n.runsDesired(), OnRejected: n.mayRunRejected(),
		UsesBudget: n.usesBudget(), GoingBack: n.goingBack(), RestartsKubelet: n.restarting(), Credentials: n.credentialsState(),
		HeldSince: n.spec.HeldSince.Time, Request: n.request.ID != "" && n.takesPart() || n.inSlotFor(Reboot), Unprotected: n.unprotected(),
	}
	if permit := n.permit(); permit != nil && !n.ready() {
		state.Silent = n.attempted(permit) && !n.rebootedSince(permit)
	}
	if state.Problem == "" && state.Credentials.Failed {
		state.Problem = state.Credentials.Stale
	}
	return state
}

// problem returns the node's gravest trouble.
func (n *node) problem() string {
	if problem := cmp.Or(n.WriteError, n.outcome.problem, n.restartProblem); problem != "" {
		return problem
	}
	switch degraded := n.degraded(); {
	case n.failure != nil:
		return n.failure.Describe()
	case n.skip != nil && n.skip.Request == "" && n.stage == stageQueued:
		return "its drain was given up for now: " + n.skip.Detail
	case n.held:
		return ""
	case degraded == nil:
		return n.wrongImage()
	case degraded.Reason == v1alpha1.ReasonDrainTimeout:
		return ""
	case degraded.Reason == v1alpha1.ReasonFellBack && (n.spec.Permit == nil || !n.answered()):
		return "" // That attempt is over, and the daemon has yet to hear.
	default:
		return degraded.Message
	}
}

// wrongImage names an image that the node runs or would boot, and should not.
func (n *node) wrongImage() string {
	staged, booted := n.host.Staged, n.host.Booted
	switch idle := n.spec.ManageImage && n.takesPart() && n.answered() && n.activity() == v1alpha1.ReasonIdle; {
	case n.runsRejected && !n.desired.back && n.takesPart():
		return "runs " + NameImage(nameDigest(booted), booted.Version) + ", which is rejected, and has no earlier image to go back to"
	case idle && staged != nil && !staged.Locked && !booted.Is(staged.ImageDigest) && !staged.Is(n.desired.digests...):
		return "has " + NameImage(nameDigest(staged), staged.Version) + " staged and not locked, so its next reboot enters that. " +
			"Stop whatever staged it, and run on the host: ostree admin undeploy 0"
	default:
		return ""
	}
}

// Short abbreviates a digest as container tools do.
func Short(digest string) string { return digest[:min(len(digest), len("sha256:")+12)] }

// NameImage names an image by its version too, if that is known.
func NameImage(digest, version string) string {
	if version == "" {
		return Short(digest)
	}
	return version + " (" + Short(digest) + ")"
}
