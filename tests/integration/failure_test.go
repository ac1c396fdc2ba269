package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
)

// shortReboot is a rebootTimeoutSeconds that a test can wait out, yet a daemon on a loaded machine can meet.
const shortReboot = 15

// haltOnFirstNode runs a rollout over two nodes with the same fault, and returns the one that failed.
func haltOnFirstNode(s *scene, faults fakebootc.Faults, settings ...setting) (p *pool, failed *node) {
	s.t.Helper()
	for _, n := range s.addNodes(2) {
		n.setFaults(faults)
	}
	p = s.createPool(settings...)
	status := p.awaitHealth(v1alpha1.ReasonRolloutHalted)
	require.True(s.t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled))
	named := s.nodesWhere(func(n *node) bool { return mentions(status, n.Name) })
	require.Len(s.t, named, 1)
	return p, named[0]
}

func (s *scene) liftFaults() {
	for _, n := range s.nodes {
		n.setFaults(fakebootc.Faults{})
	}
}

func TestAHostThatFallsBackHaltsThePoolUntilARetry(t *testing.T) {
	s := newScene(t)
	image := s.push("2.0")
	pool, failed := haltOnFirstNode(s, fakebootc.Faults{FallsBack: true})

	failed.awaitDegraded(v1alpha1.ReasonFellBack)
	s.awaitCordoned(0)
	s.liftFaults()
	failed.Daemon.Kill()
	s.consistently("no host is rebooted again", func() bool { return s.reboots() == 1 && len(s.cordoned()) == 0 && failed.staged() == nil })

	pool.retry()
	pool.awaitDeployed(image)
	pool.awaitHealth(v1alpha1.ReasonHealthy)
	assert.Equal(t, []string{oldVersion, oldVersion, "2.0"}, failed.versions())
	assert.Equal(t, 3, s.reboots())
}

func TestANewTargetResumesAHaltedPool(t *testing.T) {
	s := newScene(t)
	s.pushImage(osimage.Spec{Version: "2.0", Defect: osimage.FallsBack})
	pool, failed := haltOnFirstNode(s, fakebootc.Faults{})

	fixed := s.push("2.1")
	pool.refresh()
	pool.awaitDeployed(fixed)
	assert.Equal(t, []string{oldVersion, oldVersion, "2.1"}, failed.versions())
	assert.Equal(t, 3, s.reboots())
}

func TestAHostThatStaysDownKeepsItsSlot(t *testing.T) {
	s := newScene(t)
	image := s.push("2.0")
	pool, failed := haltOnFirstNode(s, fakebootc.Faults{FailsToBoot: true}, rebootTimeout(shortReboot))

	pool.set(rebootTimeout(1800))
	pool.retry()
	pool.awaitState(v1alpha1.ReasonWaitingForBudget, "used up by "+failed.Name)
	s.consistently("no other node is taken out", func() bool { return s.reboots() == 1 && len(s.cordoned()) == 1 })

	s.liftFaults()
	failed.powerCycle()
	pool.awaitDeployed(image)
	assert.Empty(t, s.cordoned())
}

func TestAHostThatIgnoresItsRebootIsLockedAgainAndServes(t *testing.T) {
	s := newScene(t)
	image := s.push("2.0")
	pool, failed := haltOnFirstNode(s, fakebootc.Faults{IgnoresReboot: true}, rebootTimeout(shortReboot))

	s.awaitCordoned(0)
	assert.True(t, failed.staged() == nil || failed.staged().Locked, "a stray reboot would apply the image")
	s.consistently("no node is taken out", s.undisturbed)

	s.liftFaults()
	pool.set(rebootTimeout(1800))
	pool.retry()
	pool.awaitDeployed(image)
	s.requireOneRebootEach("2.0")
}

func TestAnImageThatBootcRefusesIsExplainedAndDrainsNothing(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	s.pushImage(osimage.Spec{Version: "2.0", NotBootable: true})
	pool := s.createPool()

	assert.Contains(t, n.awaitDegraded(v1alpha1.ReasonStagingFailed), "ostree.bootable")
	pool.awaitHealth(v1alpha1.ReasonNodeDegraded, n.Name)
	s.consistently("the node is in service", s.undisturbed)

	fixed := s.push("2.1")
	pool.refresh()
	pool.awaitDeployed(fixed)
}
