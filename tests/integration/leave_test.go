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
	reach func(*scene, *node) *pool
	// versions are those that the host has booted in the end.
	versions []string
}

var phases = map[string]phase{
	"joining": {versions: []string{oldVersion}, reach: func(s *scene, n *node) *pool {
		p := s.createPool(paused)
		s.eventually("the node is claimed", func() bool { return n.bootcNode() != nil })
		return p
	}},
	"downloading": {versions: []string{oldVersion}, reach: func(s *scene, n *node) *pool {
		n.setFaults(endlessDownload)
		p := s.createPool()
		n.awaitDownload()
		return p
	}},
	"staged": {versions: []string{oldVersion}, reach: func(s *scene, n *node) *pool {
		p := s.createPool(paused)
		n.awaitActivity(v1alpha1.ReasonStaged)
		return p
	}},
	"draining": {versions: []string{oldVersion}, reach: func(s *scene, n *node) *pool {
		s.runUnownedPod(n)
		p := s.createPool()
		p.awaitState(v1alpha1.ReasonDrainBlocked)
		return p
	}},
	"unlocked for a reboot that does not come": {versions: []string{oldVersion}, reach: func(s *scene, n *node) *pool {
		n.setFaults(fakebootc.Faults{IgnoresReboot: true})
		p := s.createPool()
		n.awaitActivity(v1alpha1.ReasonRebooting)
		s.eventually("the image is unlocked", func() bool { return !n.staged().Locked })
		return p
	}},
	"halted": {versions: []string{oldVersion, oldVersion}, reach: func(s *scene, n *node) *pool {
		n.setFaults(fakebootc.Faults{FallsBack: true})
		p := s.createPool()
		p.awaitHealth(v1alpha1.ReasonRolloutHalted)
		return p
	}},
	"updated": {versions: []string{oldVersion, "2.0"}, reach: func(s *scene, _ *node) *pool {
		p := s.createPool()
		p.awaitState(v1alpha1.ReasonAllUpdated, "1 of 1 nodes")
		return p
	}},
}

func TestDeletingThePoolInAnyPhaseLeavesNoMark(t *testing.T) {
	t.Parallel()
	for name, phase := range phases {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			n := s.addNode()
			s.push("2.0")

			phase.reach(s, n).delete()
			s.requireNoTrace()
			assert.Equal(t, phase.versions, n.versions())
		})
	}
}

func TestANodeThatLosesItsLabelLeavesAndTheOthersStay(t *testing.T) {
	s := newScene(t)
	leaver := s.addNode()
	s.runUnownedPod(leaver)
	image := s.push("2.0")
	pool := s.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	stayer := s.addNode()

	leaver.edit(func(object *corev1.Node) { delete(object.Labels, sceneLabel) })
	leaver.requireNoMarks()
	pool.awaitDeployed(image)
	pool.awaitState(v1alpha1.ReasonAllUpdated, "1 of 1 nodes")
	assert.Zero(t, leaver.reboots())
	assert.Equal(t, 1, stayer.reboots())
}

func TestARebootThatHasBegunFinishesBeforeThePoolGoes(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	release := s.holdShutdowns()
	s.push("2.0")
	pool := s.createPool()
	n.awaitShutdown()

	pool.delete()
	pool.awaitState(v1alpha1.ReasonDeleting)
	s.consistently("the pool waits, and the node stays cordoned", func() bool { return pool.exists() && n.cordoned() })

	release()
	s.requireNoTrace()
	assert.Equal(t, []string{oldVersion, "2.0"}, n.versions())
}

func TestADeadNodeDoesNotHangThePoolsDeletion(t *testing.T) {
	t.Parallel()
	deaths := map[string]func(*scene, *node) *pool{
		"while staged": func(s *scene, n *node) *pool {
			defer n.Host.PowerOff()
			return phases["staged"].reach(s, n)
		},
		"while draining": func(s *scene, n *node) *pool {
			defer n.Host.PowerOff()
			return phases["draining"].reach(s, n)
		},
		"in its reboot": func(s *scene, n *node) *pool {
			n.setFaults(fakebootc.Faults{FailsToBoot: true})
			p := s.createPool(rebootTimeout(shortReboot))
			s.eventually("the boot hangs", func() bool { return n.reboots() == 1 })
			return p
		},
	}
	for name, die := range deaths {
		t.Run(name, func(t *testing.T) {
			s := newPrivateScene(t)
			s.addControllerArgs("--release-timeout=1s")
			n := s.addNode()
			s.push("2.0")

			die(s, n).delete()
			s.requireNoTrace()
			s.eventually("an event says that the host was given up on", func() bool {
				return slices.ContainsFunc(s.events(), func(event corev1.Event) bool {
					return event.Reason == "HostUnreachable" && event.Type == corev1.EventTypeWarning && event.InvolvedObject.Name == n.Name
				})
			})
		})
	}
}

func TestANodeDeletedWhileTheControllerIsDownFreesItsSlot(t *testing.T) {
	s := newPrivateScene(t)
	doomed := s.addNode()
	s.runUnownedPod(doomed)
	image := s.push("2.0")
	pool := s.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	s.addNode()

	s.Controller().Suspend()
	doomed.Host.PowerOff()
	s.remove(doomed.object())
	s.Controller().Resume()
	pool.awaitDeployed(image)
	s.eventually("an event says so", func() bool {
		return slices.ContainsFunc(s.events(), func(event corev1.Event) bool {
			return event.Reason == "NodeDeleted" && strings.Contains(event.Message, doomed.Name)
		})
	})
	pool.awaitState(v1alpha1.ReasonAllUpdated, "1 of 1 nodes")
	assert.Nil(t, doomed.bootcNode())
}

func TestANodeThatTwoPoolsSelectKeepsItsFirstOwner(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	two, three := s.push("2.0"), s.push("3.0")
	first := s.createPool(imageRef(two.Reference))
	first.awaitDeployed(two)

	second := s.createPool(imageRef(three.Reference))
	for _, p := range []*pool{first, second} {
		p.awaitHealth(v1alpha1.ReasonNodeConflict, n.Name, first.name, second.name)
	}
	s.consistently("the first pool keeps the node", func() bool { return n.bootcNode().Spec.Pool == first.name && n.staged() == nil })
	require.Zero(t, second.status().NodeCount)

	first.delete()
	second.awaitDeployed(three)
	second.awaitHealth(v1alpha1.ReasonHealthy)
	assert.Equal(t, []string{oldVersion, "2.0", "3.0"}, n.versions())
}
