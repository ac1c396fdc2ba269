package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/sandbox"
)

// holdInBoot creates a pool that rolls back, and returns once the node is down for its reboot. It stays so until its faults are lifted.
func (n *node) holdInBoot() *pool {
	n.f.t.Helper()
	n.setFaults(fakebootc.Faults{BootDelay: time.Hour})
	pool := n.f.createPool(rollingBack)
	n.f.eventually(n.Name+" is down", func() bool { return !n.boots()[0].Ended.IsZero() })
	return pool
}

func TestANodeThatVanishesInItsRebootHaltsThePoolUntilItRegistersAgain(t *testing.T) {
	f := newFixture(t)
	lost, other := f.addNode(), f.addNode()
	image := f.push("2.0")
	pool := lost.holdInBoot()

	f.remove(lost.object())
	status := pool.awaitHealth(v1alpha1.ReasonRolloutHalted, lost.Name, "was deleted while it tried the image")
	assert.Empty(t, status.RejectedDigests)
	pool.holdsThroughPasses("the other node serves", func() bool { return !other.cordoned() && other.reboots() == 0 })

	f.liftFaults()
	pool.awaitState(v1alpha1.ReasonAllUpdated, "2 of 2 nodes")
	assert.Empty(t, pool.awaitDeployed(image).RejectedDigests)
	f.requireOneRebootEach("2.0")
}

func TestAMachineThatIsReinstalledAfterItsPermitStartsClean(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	image := f.push("2.0")
	pool := n.holdInBoot()
	before := n.object().Status.NodeInfo.MachineID

	require.NoError(t, f.RemoveNode(f.ctx, n.Node))
	n.Node = f.install(sandbox.NodeConfig{Name: n.Name, Labels: f.labels()})
	require.NotEqual(t, before, n.object().Status.NodeInfo.MachineID)

	pool.awaitState(v1alpha1.ReasonAllUpdated, "1 of 1 nodes")
	assert.Empty(t, pool.awaitDeployed(image).RejectedDigests)
	f.requireOneRebootEach("2.0")
}

func TestAPoolThatIsMadeAgainAlsoRollsBackTheEarlierOnesCanary(t *testing.T) {
	f := newFixture(t)
	// The new pool cannot tell how old a host's rollback deployment is, so it downloads that image again.
	installed := runningImage(f.push(oldVersion), oldVersion)
	earlier, later, untouched := f.addHost(installed), f.addHost(installed), f.addHost(installed)
	f.push("2.0")
	pool := f.createPool(rollingBack, oneCanary(3600))
	pool.awaitState(v1alpha1.ReasonSoaking, earlier.Name)
	assert.Contains(t, earlier.object().Annotations, v1alpha1.CanaryAnnotation)
	pool.delete()
	f.requireNoTrace()

	pool = f.createPool(rollingBack, oneCanary(3600))
	pool.awaitState(v1alpha1.ReasonSoaking, later.Name)
	later.setReady(false)
	pool.awaitHealth(v1alpha1.ReasonRolloutHalted, "is being rolled back")
	later.setReady(true)

	pool.awaitHealth(v1alpha1.ReasonRolledBack, later.Name)
	for _, n := range []*node{earlier, later} {
		assert.Equal(t, []string{oldVersion, "2.0", oldVersion}, n.versions(), n.Name)
	}
	assert.Zero(t, untouched.reboots())
}
