package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

// phase is a point of a rollout at which a node can be made to leave.
type phase struct {
	// reach creates a pool for the node, and returns with the node in the phase.
	reach func(*fixture, *node) *pool
	// versions are those that the host has booted in the end.
	versions []string
}

var phases = map[string]phase{
	"joining": {versions: []string{oldVersion}, reach: func(f *fixture, n *node) *pool {
		p := f.createPool(paused)
		f.eventually("the node is claimed", func() bool { return n.bootcNode() != nil })
		return p
	}},
	"downloading": {versions: []string{oldVersion}, reach: func(f *fixture, n *node) *pool {
		n.setFaults(endlessDownload)
		p := f.createPool()
		n.awaitDownload()
		return p
	}},
	"staged": {versions: []string{oldVersion}, reach: func(f *fixture, n *node) *pool {
		p := f.createPool(paused)
		n.awaitActivity(v1alpha1.ReasonStaged)
		return p
	}},
	"draining": {versions: []string{oldVersion}, reach: func(f *fixture, n *node) *pool {
		n.blockDrain()
		p := f.createPool()
		p.awaitState(v1alpha1.ReasonDrainBlocked)
		return p
	}},
	"unlocked for a reboot that does not come": {versions: []string{oldVersion}, reach: func(f *fixture, n *node) *pool {
		n.setFaults(fakebootc.Faults{IgnoresReboot: true})
		p := f.createPool()
		n.awaitActivity(v1alpha1.ReasonRebooting)
		f.eventually("the image is unlocked", func() bool { return !n.staged().Locked })
		return p
	}},
	"halted": {versions: []string{oldVersion, oldVersion}, reach: func(f *fixture, n *node) *pool {
		n.setFaults(fakebootc.Faults{FallsBack: true})
		p := f.createPool()
		p.awaitHealth(v1alpha1.ReasonRolloutHalted)
		return p
	}},
	"updated": {versions: []string{oldVersion, "2.0"}, reach: func(f *fixture, _ *node) *pool {
		p := f.createPool()
		p.awaitState(v1alpha1.ReasonAllUpdated, "1 of 1 nodes")
		return p
	}},
}

func TestDeletingThePoolInAnyPhaseLeavesNoMark(t *testing.T) {
	t.Parallel()
	for name, phase := range phases {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			n := f.addNode()
			f.push("2.0")

			phase.reach(f, n).delete()
			f.requireNoTrace()
			assert.Equal(t, phase.versions, n.versions())
		})
	}
}

func TestANodeThatLosesItsLabelLeavesAndTheOthersStay(t *testing.T) {
	f := newFixture(t)
	leaver := f.addNode()
	leaver.blockDrain()
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	stayer := f.addNode()

	leaver.edit(func(object *corev1.Node) { delete(object.Labels, fixtureLabel) })
	leaver.requireNoMarks()
	pool.awaitDeployed(image)
	pool.awaitState(v1alpha1.ReasonAllUpdated, "1 of 1 nodes")
	assert.Zero(t, leaver.reboots())
	assert.Equal(t, 1, stayer.reboots())
}

func TestARebootThatHasBegunFinishesBeforeThePoolGoes(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	release := f.holdShutdowns()
	f.push("2.0")
	pool := f.createPool()
	n.awaitShutdown()

	pool.delete()
	pool.awaitState(v1alpha1.ReasonDeleting)
	pool.holdsThroughPasses("the pool waits, and the node stays cordoned", func() bool { return pool.exists() && n.cordoned() })

	release()
	f.requireNoTrace()
	assert.Equal(t, []string{oldVersion, "2.0"}, n.versions())
}

func TestADeadNodeDoesNotHangThePoolsDeletion(t *testing.T) {
	owner := newPrivateFixture(t)
	owner.addControllerArgs("--release-timeout=1s")
	deaths := map[string]func(*fixture, *node) *pool{
		"while staged": func(f *fixture, n *node) *pool {
			defer n.Host.PowerOff()
			return phases["staged"].reach(f, n)
		},
		"while draining": func(f *fixture, n *node) *pool {
			defer n.Host.PowerOff()
			return phases["draining"].reach(f, n)
		},
		"in its reboot": func(f *fixture, n *node) *pool {
			n.setFaults(fakebootc.Faults{FailsToBoot: true})
			p := f.createPool(rebootTimeout(shortReboot))
			f.eventually("the boot hangs", func() bool { return n.reboots() == 1 })
			return p
		},
	}
	for name, die := range deaths {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixtureIn(t, owner.cluster)
			n := f.addNode()
			f.push("2.0")

			pool := die(f, n)
			pool.delete()
			pool.awaitGone()
			assert.ElementsMatch(t, []string{"its BootcNode", n.Name + ": " + v1alpha1.ManagedLabel}, n.leftovers(), "a daemon must come to clean the host")
			f.remove(n.object())
			f.eventually("the BootcNode goes with its Node", func() bool { return n.bootcNode() == nil })
		})
	}
}

func TestANodeDeletedWhileTheControllerIsDownFreesItsSlot(t *testing.T) {
	f := newPrivateFixture(t)
	doomed := f.addNode()
	doomed.blockDrain()
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	f.addNode()

	f.Controller().Suspend()
	doomed.Host.PowerOff()
	f.remove(doomed.object())
	f.Controller().Resume()
	pool.awaitDeployed(image)
	f.eventually("an event says so", func() bool {
		return slices.ContainsFunc(f.events(), func(event corev1.Event) bool {
			return event.Reason == "NodeDeleted" && strings.Contains(event.Message, doomed.Name)
		})
	})
	pool.awaitState(v1alpha1.ReasonAllUpdated, "1 of 1 nodes")
	assert.Nil(t, doomed.bootcNode())
}

func TestANodeThatTwoPoolsSelectKeepsItsFirstOwner(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	two, three := f.push("2.0"), f.push("3.0")
	first := f.createPool(imageRef(two.Reference))
	first.awaitDeployed(two)

	second := f.createPool(imageRef(three.Reference))
	for _, p := range []*pool{first, second} {
		p.awaitHealth(v1alpha1.ReasonNodeConflict, n.Name, first.name, second.name)
	}
	second.holdsThroughPasses("the first pool keeps the node", func() bool {
		spec := n.bootcNode().Spec
		return spec.Pool == first.name && spec.DesiredImage == two.Reference && n.staged() == nil
	})
	require.Zero(t, second.status().NodeCount)

	first.delete()
	second.awaitDeployed(three)
	second.awaitHealth(v1alpha1.ReasonHealthy)
	assert.Equal(t, []string{oldVersion, "2.0", "3.0"}, n.versions())
}
