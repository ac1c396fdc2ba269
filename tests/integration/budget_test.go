package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
)

// endlessDownload lasts until the fault is lifted.
var endlessDownload = fakebootc.Faults{PullDelay: time.Hour}

// The planner's TestBudget has the other forms of maxUnavailable.
func TestTheBudgetIsUsedAndNotExceeded(t *testing.T) {
	f := newFixture(t)
	f.addNodes(4)
	f.rules.MaxUnavailable = 2
	release := f.holdShutdowns()
	image := f.push("2.0")
	pool := f.createPool(maxUnavailable("74%"), noCanary)

	for _, n := range f.nodes {
		f.eventually(n.Name+" has the image", func() bool { return n.staged() != nil })
	}
	f.awaitCordoned(2)
	pool.awaitState(v1alpha1.ReasonRolloutInProgress, "waiting for room in maxUnavailable")
	pool.holdsThroughPasses("the others wait", func() bool { return len(f.cordoned()) == 2 })

	release()
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
}

func TestANodeThatIsNotReadyUsesTheBudget(t *testing.T) {
	f := newFixture(t)
	sick := f.addNodes(2)[0]
	sick.setReady(false)
	image := f.push("2.0")
	pool := f.createPool()

	pool.awaitState(v1alpha1.ReasonWaitingForBudget, "used up by "+sick.Name)
	pool.holdsThroughPasses("no node is taken out", f.undisturbed)

	sick.setReady(true)
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
}

func TestMaxStagingLimitsDownloads(t *testing.T) {
	f := newFixture(t)
	for _, n := range f.addNodes(4) {
		n.setFaults(endlessDownload)
	}
	f.push("2.0")
	pool := f.createPool(paused, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.MaxStaging = new(int32(2)) })
	downloading := func() []*node {
		return f.nodesWhere(func(n *node) bool { return n.activity() == v1alpha1.ReasonStaging })
	}

	pool.awaitState(v1alpha1.ReasonPaused, "waiting for room in maxStaging")
	f.eventually("two nodes download", func() bool { return len(downloading()) == 2 })
	pool.holdsThroughPasses("no third does", func() bool { return len(f.nodesWhere((*node).hasDesiredImage)) == 2 && len(downloading()) == 2 })

	first := downloading()[0]
	first.setFaults(fakebootc.Faults{})
	first.awaitActivity(v1alpha1.ReasonStaged)
	f.eventually("the next takes its place", func() bool { return len(downloading()) == 2 })
}

func TestAPausedPoolDownloadsButDrainsNothing(t *testing.T) {
	f := newFixture(t)
	f.addNodes(2)
	image := f.push("2.0")
	pool := f.createPool(paused)

	for _, n := range f.nodes {
		n.awaitActivity(v1alpha1.ReasonStaged)
	}
	assert.True(t, pool.awaitState(v1alpha1.ReasonPaused).UpdateAvailable)
	pool.holdsThroughPasses("no node is taken out", f.undisturbed)

	pool.set(resumed)
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
}

func TestPausingLetsARebootThatHasBegunFinish(t *testing.T) {
	f := newFixture(t)
	f.addNodes(2)
	release := f.holdShutdowns()
	f.push("2.0")
	pool := f.createPool()
	f.awaitCordoned(1)[0].awaitShutdown()

	pool.set(paused)
	pool.awaitState(v1alpha1.ReasonPaused)
	release()
	pool.awaitState(v1alpha1.ReasonPaused, "1 of 2 nodes", "staged, but the pool is paused")
	pool.holdsThroughPasses("the other node waits", func() bool { return f.reboots() == 1 && len(f.cordoned()) == 0 })
}

func TestAHeldNodeIsLeftAloneAndUsesNoBudget(t *testing.T) {
	f := newFixture(t)
	held, other := f.addNode(), f.addNode()
	held.setHold("true")
	held.setReady(false)
	image := f.push("2.0")
	pool := f.createPool()

	pool.awaitDeployed(image)
	assert.Equal(t, 1, other.reboots())
	held.setReady(true)
	pool.holdsThroughPasses("the held node is as it was", func() bool { return !held.hasDesiredImage() && held.staged() == nil && !held.cordoned() })

	held.setHold("false")
	pool.awaitState(v1alpha1.ReasonAllUpdated, "2 of 2 nodes")
	f.requireOneRebootEach("2.0")
}

func TestAHoldUndoesADrain(t *testing.T) {
	f := newFixture(t)
	blocked := f.addNode()
	blocked.blockDrain()
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	next := f.addNode()

	blocked.setHold("true")
	pool.awaitDeployed(image)
	assert.Equal(t, 1, next.reboots(), "the slot went to the next node")
	assert.Zero(t, blocked.reboots())
	assert.Empty(t, f.cordoned())
	assert.True(t, blocked.staged() == nil || blocked.staged().Locked)
}

func TestAHoldCallsOffARebootThatHasNotBegun(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	f.push("2.0")
	pool := n.permitWithoutDaemon()

	n.setHold("true")
	f.eventually("the permit is revoked", func() bool { return n.bootcNode().Spec.RevokedPermit != "" })
	pool.holdsThroughPasses("the node stays out until its daemon confirms", n.cordoned)

	n.Daemon.Resume()
	f.awaitCordoned(0)
	f.consistently("the permit is not used", f.undisturbed)
}

func TestSomeoneElsesCordonUsesTheBudgetGetsNoSlotAndStays(t *testing.T) {
	f := newFixture(t)
	theirs, other := f.addNode(), f.addNode()
	theirs.setCordon(true)
	f.push("2.0")
	pool := f.createPool()

	pool.awaitState(v1alpha1.ReasonWaitingForBudget, "used up by "+theirs.Name, "someone else has cordoned it")
	pool.holdsThroughPasses("no second node is taken out", func() bool { return !other.cordoned() && f.reboots() == 0 })

	f.rules.MaxUnavailable = 2
	pool.set(maxUnavailable("2"))
	pool.awaitState(v1alpha1.ReasonWaitingForNodes, "1 of 2 nodes", "someone else has cordoned it")
	pool.holdsThroughPasses("their node gets no slot", func() bool { return theirs.object().Annotations[v1alpha1.SlotAnnotation] == "" })
	assert.Equal(t, []int{0, 1}, []int{theirs.reboots(), other.reboots()})

	pool.delete()
	pool.awaitGone()
	require.True(t, theirs.cordoned())
	assert.Empty(t, invariants.Marks(f.nodeObjects(), theirs.Name))
}

func TestAnUncordonAfterThePermitLeadsToAnotherDrain(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	image := f.push("2.0")
	pool := n.permitWithoutDaemon()
	permit := n.bootcNode().Spec.Permit.ID

	n.setCordon(false)
	arrival := f.runPod(n, func(*corev1.Pod) {})
	f.eventually("the permit is revoked, and the node cordoned again", func() bool { return n.bootcNode().Spec.RevokedPermit == permit && n.cordoned() })

	n.Daemon.Resume()
	pool.awaitDeployed(image)
	assert.Nil(t, f.pod(arrival), "the host rebooted under this pod")
	f.requireOneRebootEach("2.0")
}

// permitWithoutDaemon creates a pool, and returns once the node has a permit that its suspended daemon has not seen.
func (n *node) permitWithoutDaemon() *pool {
	f := n.f
	f.t.Helper()
	budget := n.blockDrain()
	pool := f.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	f.eventually("the daemon knows of the drain", func() bool {
		object := n.bootcNode()
		return object.Spec.Draining && object.Status.ObservedGeneration == object.Generation
	})
	n.Daemon.Suspend()
	f.remove(budget)
	f.eventually("the permit is given", func() bool { return n.bootcNode().Spec.Permit != nil })
	return pool
}
