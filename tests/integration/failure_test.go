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
func haltOnFirstNode(f *fixture, faults fakebootc.Faults, settings ...setting) (p *pool, failed *node) {
	f.t.Helper()
	for _, n := range f.addNodes(2) {
		n.setFaults(faults)
	}
	p = f.createPool(settings...)
	status := p.awaitHealth(v1alpha1.ReasonRolloutHalted)
	require.True(f.t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled))
	named := f.nodesWhere(func(n *node) bool { return mentions(status, n.Name) })
	require.Len(f.t, named, 1)
	return p, named[0]
}

func (f *fixture) liftFaults() {
	for _, n := range f.nodes {
		n.setFaults(fakebootc.Faults{})
	}
}

func TestAHostThatFallsBackHaltsThePoolUntilARetry(t *testing.T) {
	f := newFixture(t)
	image := f.push("2.0")
	pool, failed := haltOnFirstNode(f, fakebootc.Faults{FallsBack: true})

	failed.awaitDegraded(v1alpha1.ReasonFellBack)
	f.awaitCordoned(0)
	f.liftFaults()
	failed.Daemon.Kill()
	f.consistently("no host is rebooted again", func() bool { return f.reboots() == 1 && len(f.cordoned()) == 0 && failed.staged() == nil })

	pool.retry()
	pool.awaitDeployed(image)
	pool.awaitHealth(v1alpha1.ReasonHealthy)
	assert.Equal(t, []string{oldVersion, oldVersion, "2.0"}, failed.versions())
	assert.Equal(t, 3, f.reboots())
}

func TestANewTargetResumesAHaltedPool(t *testing.T) {
	f := newFixture(t)
	f.pushImage(osimage.Spec{Version: "2.0", Defect: osimage.FallsBack})
	pool, failed := haltOnFirstNode(f, fakebootc.Faults{})

	fixed := f.push("2.1")
	pool.refresh()
	pool.awaitDeployed(fixed)
	assert.Equal(t, []string{oldVersion, oldVersion, "2.1"}, failed.versions())
	assert.Equal(t, 3, f.reboots())
}

func TestAHostThatStaysDownKeepsItsSlot(t *testing.T) {
	f := newFixture(t)
	image := f.push("2.0")
	pool, failed := haltOnFirstNode(f, fakebootc.Faults{FailsToBoot: true}, rebootTimeout(shortReboot), noCanary)

	pool.set(rebootTimeout(1800))
	pool.retry()
	pool.awaitState(v1alpha1.ReasonWaitingForBudget, "used up by "+failed.Name)
	pool.holdsThroughPasses("no other node is taken out", func() bool { return f.reboots() == 1 && len(f.cordoned()) == 1 })

	f.liftFaults()
	failed.powerCycle()
	pool.awaitDeployed(image)
	assert.Empty(t, f.cordoned())
}

func TestAHostThatIgnoresItsRebootIsLockedAgainAndServes(t *testing.T) {
	f := newFixture(t)
	image := f.push("2.0")
	pool, failed := haltOnFirstNode(f, fakebootc.Faults{IgnoresReboot: true}, rebootTimeout(shortReboot))

	f.awaitCordoned(0)
	assert.True(t, failed.staged() == nil || failed.staged().Locked, "a stray reboot would apply the image")
	f.consistently("no node is taken out", f.undisturbed)

	f.liftFaults()
	pool.set(rebootTimeout(1800))
	pool.retry()
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
}

func TestAnImageThatBootcRefusesIsExplainedAndDrainsNothing(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	f.pushImage(osimage.Spec{Version: "2.0", NotBootable: true})
	pool := f.createPool()

	assert.Contains(t, n.awaitDegraded(v1alpha1.ReasonStagingFailed), "ostree.bootable")
	pool.awaitHealth(v1alpha1.ReasonNodeDegraded, n.Name)
	pool.holdsThroughPasses("the node is in service", f.undisturbed)

	fixed := f.push("2.1")
	pool.refresh()
	pool.awaitDeployed(fixed)
}
