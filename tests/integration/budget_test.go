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

func TestTheBudgetIsUsedAndNotExceeded(t *testing.T) {
	t.Parallel()
	for budget, want := range map[string]int{"2": 2, "74%": 2, "10%": 1} {
		t.Run(budget+" of 4", func(t *testing.T) {
			s := newScene(t)
			s.addNodes(4)
			s.rules.MaxUnavailable = want
			release := s.holdShutdowns()
			image := s.push("2.0")
			pool := s.createPool(maxUnavailable(budget))

			for _, n := range s.nodes {
				s.eventually(n.Name+" has the image", func() bool { return n.staged() != nil })
			}
			s.awaitCordoned(want)
			s.consistently("the others wait", func() bool { return len(s.cordoned()) == want })

			release()
			pool.awaitDeployed(image)
			s.requireOneRebootEach("2.0")
		})
	}
}

func TestANodeThatIsNotReadyUsesTheBudget(t *testing.T) {
	s := newScene(t)
	sick := s.addNodes(2)[0]
	sick.setReady(false)
	image := s.push("2.0")
	pool := s.createPool()

	pool.awaitState(v1alpha1.ReasonWaitingForBudget, "used up by "+sick.Name)
	s.consistently("no node is taken out", s.undisturbed)

	sick.setReady(true)
	pool.awaitDeployed(image)
	s.requireOneRebootEach("2.0")
}

func TestMaxStagingLimitsDownloads(t *testing.T) {
	s := newScene(t)
	for _, n := range s.addNodes(4) {
		n.setFaults(endlessDownload)
	}
	s.push("2.0")
	pool := s.createPool(paused, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.MaxStaging = new(int32(2)) })
	downloading := func() []*node {
		return s.nodesWhere(func(n *node) bool { return n.activity() == v1alpha1.ReasonStaging })
	}

	pool.awaitState(v1alpha1.ReasonPaused, "waiting for room in maxStaging")
	s.eventually("two nodes download", func() bool { return len(downloading()) == 2 })
	s.consistently("no third does", func() bool { return len(downloading()) == 2 })

	first := downloading()[0]
	first.setFaults(fakebootc.Faults{})
	first.awaitActivity(v1alpha1.ReasonStaged)
	s.eventually("the next takes its place", func() bool { return len(downloading()) == 2 })
}

func TestAPausedPoolDownloadsButDrainsNothing(t *testing.T) {
	s := newScene(t)
	s.addNodes(2)
	image := s.push("2.0")
	pool := s.createPool(paused)

	for _, n := range s.nodes {
		n.awaitActivity(v1alpha1.ReasonStaged)
	}
	assert.True(t, pool.awaitState(v1alpha1.ReasonPaused).UpdateAvailable)
	s.consistently("no node is taken out", s.undisturbed)

	pool.set(resumed)
	pool.awaitDeployed(image)
	s.requireOneRebootEach("2.0")
}

func TestPausingLetsTheNodeInFlightFinish(t *testing.T) {
	s := newScene(t)
	s.addNodes(2)
	release := s.holdShutdowns()
	s.push("2.0")
	pool := s.createPool()
	s.awaitCordoned(1)

	pool.set(paused)
	pool.awaitState(v1alpha1.ReasonPaused)
	release()
	pool.awaitState(v1alpha1.ReasonPaused, "1 of 2 nodes", "staged, but the pool is paused")
	s.consistently("the other node waits", func() bool { return s.reboots() == 1 && len(s.cordoned()) == 0 })
}

func TestAHeldNodeIsLeftAloneAndUsesNoBudget(t *testing.T) {
	s := newScene(t)
	held, other := s.addNode(), s.addNode()
	held.setHold("true")
	held.setReady(false)
	image := s.push("2.0")
	pool := s.createPool()

	pool.awaitDeployed(image)
	assert.Equal(t, 1, other.reboots())
	held.setReady(true)
	s.consistently("the held node is as it was", func() bool { return held.staged() == nil && !held.cordoned() })

	held.setHold("false")
	pool.awaitState(v1alpha1.ReasonAllUpdated, "2 of 2 nodes")
	s.requireOneRebootEach("2.0")
}

func TestAHoldUndoesADrain(t *testing.T) {
	s := newScene(t)
	blocked := s.addNode()
	s.runWorkload(1, 1)
	image := s.push("2.0")
	pool := s.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	next := s.addNode()

	blocked.setHold("true")
	pool.awaitDeployed(image)
	assert.Equal(t, 1, next.reboots(), "the slot went to the next node")
	assert.Zero(t, blocked.reboots())
	assert.Empty(t, s.cordoned())
	assert.True(t, blocked.staged() == nil || blocked.staged().Locked)
}

func TestAHoldCallsOffARebootThatHasNotBegun(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	pod := s.runUnownedPod(n)
	s.push("2.0")
	pool := s.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	n.Daemon.Suspend()
	s.remove(pod)
	s.eventually("the permit is given", func() bool { return n.bootcNode().Spec.Permit != nil })

	n.setHold("true")
	s.eventually("the permit is revoked", func() bool { return n.bootcNode().Spec.RevokedPermit != "" })
	s.consistently("the node stays out until its daemon confirms", n.cordoned)

	n.Daemon.Resume()
	s.awaitCordoned(0)
	s.consistently("the permit is not used", s.undisturbed)
}

func TestSomeoneElsesCordonStays(t *testing.T) {
	s := newScene(t)
	theirs := s.addNodes(2)[0]
	theirs.edit(func(object *corev1.Node) { object.Spec.Unschedulable = true })
	image := s.push("2.0")
	pool := s.createPool()

	pool.awaitDeployed(image)
	assert.Equal(t, []string{oldVersion, "2.0"}, theirs.versions())
	require.True(t, theirs.cordoned())

	pool.delete()
	pool.awaitGone()
	assert.Empty(t, invariants.Marks(s.nodeObjects(), theirs.Name))
}
