package invariants

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/tests/framework/fakebootc"
)

// Rules are what a test allows.
type Rules struct {
	// MaxUnavailable is how many nodes may be out at once, in all pools together. 0 means 1.
	MaxUnavailable int
	// PoolMaxUnavailable replaces, for each pool that it names, the highest budget that its spec has had.
	PoolMaxUnavailable map[string]int
	// StrayReboots counts, by node, the reboots that the test itself causes.
	StrayReboots map[string]int
	// Excused lists, by node, the violations that the test provokes on purpose.
	Excused map[string][]Kind
	// Races says that the test provokes the races that docs/concepts/promises.md lists under "Where they end".
	Races bool
	// CRDsChange says that the test upgrades the CRDs. The API server then forgets the
	// history of pools and BootcNodes, so a watcher sees only the last change of that moment.
	CRDsChange bool
}

// Change is one version of a Node, BootcNode, BootcNodePool, Pod, PodDisruptionBudget or the ledger's ConfigMap.
type Change struct {
	// Revision is the resourceVersion, which orders all changes in one etcd.
	Revision uint64
	// Seen is when the change was observed: never before it happened.
	Seen    time.Time
	Object  metav1.Object
	Deleted bool
	// Write is nil unless a leader is known to have made the change.
	Write *Write
}

// Write is what lay behind a leader's request.
type Write struct {
	// Known is the snapshot of its plan.
	Known *plan.Snapshot
	Step  plan.Step
	// HadRival means that there has been another leader in this one's time.
	HadRival bool
}

// Truth is what no API tells, and only a simulation knows at every instant. Its images are digests, as a pool names them.
type Truth interface {
	Host(node string) HostState
	// HostMarks lists all that Bootlace has left on a host.
	HostMarks(node string) []string
	// Resolve returns the digest that is behind a reference now.
	Resolve(reference string) string
	Signed(digest string) bool
	Pushed(digest string) time.Time
	Faults() Faults
}

// HostState is a host at one instant.
type HostState struct {
	// Running means that it is up, and not shutting down.
	Running, HasDaemon, CanLock bool
	// Faulty means that something about it may keep a rollout waiting, such as DrainBlocked.
	Faulty, DrainBlocked bool
	// Unfit means that its kubelet or a pod that stays on it does not work.
	Unfit bool
	// Member means that it is part of the control plane, and Votes that its kubelet and its static pods work.
	Member, Votes bool
	// LastMishap is when something was last wrong with it that an image could be the cause of.
	LastMishap time.Time
	// Next is what an orderly reboot would enter. StagedAtShutdown is set until the next boot has begun.
	Staged, Rollback, Next, StagedAtShutdown string
}

// Faults are those of no single host.
type Faults struct {
	HooksFail, RegistryDown bool
	// Harmed means that something has happened for which a rollout may halt.
	Harmed bool
	// LastStall is when the last stall of any process ends. Nobody can tell a host's silence from that.
	LastStall time.Time
}

// Checker follows one cluster, and runs the rules on all that happens to it.
type Checker struct {
	// Violations are those so far.
	Violations []Violation
	// LateMarks counts the marks that a deposed leader made under a slot that had ended.
	LateMarks int

	allowed Rules
	truth   Truth
	// muted is set while a history is before its start.
	muted bool
	// change is the latest.
	change Change

	// nodes and pools are in order of name, and keep those that were deleted.
	nodes   []*node
	pools   []*pool
	pods    map[string]*corev1.Pod
	budgets map[string]*policyv1.PodDisruptionBudget
	// ledger is nil while it is lost, and in a cluster whose ledger is not watched.
	ledger *plan.Ledger
	// hadFailures is whether the last ledger that could be read had failed nodes.
	hadFailures  bool
	ledgerLostAt time.Time
	// hadRivals is whether two leaders have run at once.
	hadRivals bool
	// finallyFailed has the pools of which such a hook has.
	finallyFailed map[string]bool
}

// NewChecker returns the checker of an empty cluster. truth may be nil.
func NewChecker(allowed Rules, truth Truth) *Checker {
	return &Checker{allowed: allowed, truth: truth, finallyFailed: map[string]bool{}, pods: map[string]*corev1.Pod{}, budgets: map[string]*policyv1.PodDisruptionBudget{}}
}

// Apply takes the next change, in etcd's order.
func (c *Checker) Apply(change Change) {
	c.change, c.hadRivals = change, c.hadRivals || change.Write != nil && change.Write.HadRival
	switch object := change.Object.(type) {
	case *corev1.Node:
		c.applyNode(object)
		c.noteService(c.node(object.Name))
	case *v1alpha1.BootcNode:
		c.applyBootcNode(object)
		c.noteService(c.node(object.Name))
	case *v1alpha1.BootcNodePool:
		c.applyPool(object)
	case *corev1.ConfigMap:
		c.applyLedger(object)
	case *corev1.Pod:
		c.applyPod(object)
	case *policyv1.PodDisruptionBudget:
		store(c.budgets, object, change.Deleted)
	}
}

func (c *Checker) emit(e event) {
	for _, r := range rules {
		if detail := r.check(c, e); detail != "" && !c.muted && !slices.Contains(c.allowed.Excused[e.subject()], r.kind) {
			c.Violations = append(c.Violations, Violation{r.promise, r.kind, e.subject(), detail})
		}
	}
}

// record returns the one with that name in a sorted list, to which it adds a blank one if need be.
func record[R event](list *[]R, name string, blank func() R) R {
	i, found := slices.BinarySearchFunc(*list, name, func(r R, name string) int { return cmp.Compare(r.subject(), name) })
	if !found {
		*list = slices.Insert(*list, i, blank())
	}
	return (*list)[i]
}

// HostRecord is a host's journal, which was complete at ReadAt.
type HostRecord struct {
	Boots  []fakebootc.Boot
	ReadAt time.Time
}

// History is all that was observed of a live cluster. Changes may be in any order, but must
// be complete up to the newest of them, and up to the time at which Hosts were read.
type History struct {
	Changes []Change
	Hosts   map[string]HostRecord
	// Changes up to StartRevision, and boots that began before StartTime, are not checked.
	StartRevision uint64
	StartTime     time.Time
}

// Check returns the violations in a history.
func Check(history History, allowed Rules) []Violation {
	c := NewChecker(allowed, nil)
	for name, host := range history.Hosts {
		c.node(name).boots = host.Boots
	}
	for _, change := range slices.SortedStableFunc(slices.Values(history.Changes), func(a, b Change) int { return cmp.Compare(a.Revision, b.Revision) }) {
		c.muted = change.Revision <= history.StartRevision
		c.Apply(change)
	}
	c.muted = false
	c.replayJournals(history)
	return c.Violations
}
