package integration

import (
	"bytes"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures"
)

func (n *node) kubeletRestarts() int {
	return len(slices.DeleteFunc(n.Host.KubeletStarts(), func(run fakenode.KubeletStart) bool { return !run.Restart }))
}

// kubeletRestarts counts those of all the fixture's hosts.
func (f *fixture) kubeletRestarts() int {
	total := 0
	for _, n := range f.nodes {
		total += n.kubeletRestarts()
	}
	return total
}

func (n *node) mayRestart() bool { return n.bootcNode().Spec.RestartPermit != nil }

func (f *fixture) anyMayRestart() bool { return slices.ContainsFunc(f.nodes, (*node).mayRestart) }

// rotate gives the platform's Secret a new password, and waits for it to be in every kubelet's file.
func (src source) rotate() (version string) {
	src.f.t.Helper()
	next := src.f.newLogins(src.f.Registry.Host)
	version = src.set(next.config())
	src.f.eventually("every file has the new password", src.f.kubeletsHave(next))
	return version
}

func TestKubeletRestartsWaitForPauseHoldAndTheBudget(t *testing.T) {
	f := newPrivateFixture(t)
	platform, _ := f.nameGlobalSecrets()
	held := f.addNodes(3)[0]
	pool := f.createPool(withGlobalSecret, withoutImage, paused)

	version := platform.rotate()
	pool.awaitCredentials(v1alpha1.ReasonSyncing, "0 of 3 nodes", "has not read them")
	pool.holdsThroughPasses("a paused pool restarts nothing", func() bool { return !f.anyMayRestart() && f.kubeletRestarts() == 0 })

	held.setHold("true")
	pool.set(resumed)
	status := pool.awaitCredentials(v1alpha1.ReasonSyncing, "2 of 3 nodes", held.Name)
	assert.Zero(t, status.SyncedSecrets.Platform, "one node does not use it yet")
	pool.holdsThroughPasses("a held node is not restarted", func() bool { return !held.mayRestart() && held.kubeletRestarts() == 0 })
	held.setHold("false")
	pool.awaitPlatform(version)
	require.Equal(t, 3, f.kubeletRestarts())
	require.True(t, f.undisturbed())

	release := f.holdShutdowns()
	image := f.push("2.0")
	pool.set(imageRef(image.Reference))
	f.awaitCordoned(1)[0].awaitShutdown()
	next := platform.rotate()
	status = pool.awaitCredentials(v1alpha1.ReasonSyncing, "0 of 3 nodes")
	assert.Equal(t, version, status.SyncedSecrets.Platform.ResourceVersion)
	pool.holdsThroughPasses("the reboot has the only slot", func() bool { return !f.anyMayRestart() && f.kubeletRestarts() == 3 })

	release()
	pool.awaitDeployed(image)
	pool.awaitPlatform(next)
	f.requireOneRebootEach("2.0")
}

// The pass that frees the slot changes the ledger alone, and no event follows from that.
func TestARestartPermitGoesWithItsSlotInAQuietCluster(t *testing.T) {
	f := newPrivateFixture(t)
	platform, _ := f.nameGlobalSecrets()
	n := f.addNode()
	pool := f.createPool(credentialsOnly)
	release := n.DelayStatus()
	// A heartbeat in the second of the restart would count as the kubelet's return.
	time.Sleep(time.Second)
	platform.rotate()
	f.eventually("the daemon has restarted the kubelet", func() bool {
		return n.bootcNode().Status.KubeletCredentials.State == v1alpha1.KubeletInUse
	})
	pool.holdsThroughPasses("the permit stays until the kubelet reports", n.mayRestart)

	release()
	f.eventually("the permit is gone", func() bool { return n.bootcNode().Spec.RestartPermit == nil })
}

func TestAnOwedKubeletRestartOutlivesCrashes(t *testing.T) {
	f := newPrivateFixture(t)
	platform, _ := f.nameGlobalSecrets()
	nodes := f.addNodes(2)
	pool := f.createPool(credentialsOnly, paused)
	version := platform.rotate()
	pool.awaitCredentials(v1alpha1.ReasonSyncing, "0 of 2 nodes", "has not read them")

	for _, program := range f.programs() {
		program.Kill()
	}
	// One daemon dies just before it restarts its kubelet, the other just after, and the controller at every step.
	nodes[0].Daemon.KillAfter(1)
	nodes[1].Host.AfterWrite(func(call string) {
		if call == "Restart "+fakenode.KubeletUnit {
			nodes[1].Daemon.Kill()
		}
	})
	f.Controller().KillAfterEvery(1)
	defer f.Controller().KillAfter(0)
	pool.set(resumed)

	pool.awaitPlatform(version)
	for _, n := range f.nodes {
		assert.Equal(t, 1, n.kubeletRestarts(), "the restarts of %s", n.Name)
		assert.Equal(t, 2, n.Daemon.Kills(), "the deaths of the daemon on %s", n.Name)
	}
	assert.True(t, f.undisturbed())
}

func TestAKubeletThatFailsStopsTheOthersUntilARetry(t *testing.T) {
	f := newPrivateFixture(t)
	platform, _ := f.nameGlobalSecrets()
	nodes := f.addNodes(2)
	pool := f.createPool(credentialsOnly)
	good := platform.rotate()
	pool.awaitPlatform(good)
	before, restartsBefore := nodes[0].kubeletLogins(), nodes[0].kubeletRestarts()

	next := f.newLogins(f.Registry.Host)
	for _, n := range nodes {
		n.Host.CrashKubeletIf(func(config []byte) bool { return bytes.Contains(config, []byte(next[f.Registry.Host])) })
	}
	version := platform.set(next.config())
	status := pool.awaitCredentials(v1alpha1.ReasonSyncFailed, "0 of 2 nodes")
	assert.Equal(t, good, status.SyncedSecrets.Platform.ResourceVersion)
	tried := func(n *node) bool { return n.kubeletRestarts() > restartsBefore }
	require.Len(t, f.nodesWhere(tried), 1)
	failed := f.nodesWhere(tried)[0]
	f.eventually("its kubelet is back, and its slot is free", func() bool {
		object := failed.object()
		return fixtures.IsReady(object) && object.Annotations[v1alpha1.SlotAnnotation] == ""
	})
	f.consistently("it has its old file, and the other is not restarted", func() bool {
		return maps.Equal(before, failed.kubeletLogins()) && len(f.nodesWhere(tried)) == 1
	})

	for _, n := range nodes {
		n.Host.CrashKubeletIf(nil)
	}
	pool.retry()
	pool.awaitPlatform(version)
	for _, n := range nodes {
		runs := n.Host.KubeletStarts()
		assert.Contains(t, string(runs[len(runs)-1].Config), next[f.Registry.Host], "what the kubelet of %s has read", n.Name)
	}

	settled, restarts := f.settledWrites(), f.kubeletRestarts()
	for _, program := range f.programs() {
		program.Kill()
	}
	time.Sleep(2 * quietPeriod)
	assert.Equal(t, settled, f.writes(), "there were writes while idle")
	assert.Equal(t, restarts, f.kubeletRestarts())
}
