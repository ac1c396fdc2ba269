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

const someRegistry = "registry.example"

func (n *node) kubeletRestarts() int {
	return len(slices.DeleteFunc(n.Host.KubeletStarts(), func(run fakenode.KubeletStart) bool { return !run.Restart }))
}

// kubeletRestarts counts those of all the scene's hosts.
func (s *scene) kubeletRestarts() int {
	total := 0
	for _, n := range s.nodes {
		total += n.kubeletRestarts()
	}
	return total
}

// rotate gives the platform's Secret a new password, and waits for it to be in every kubelet's file.
func (src source) rotate() (version string) {
	src.s.t.Helper()
	next := src.s.newLogins(someRegistry)
	version = src.set(next.config())
	src.s.eventually("every file has the new password", src.s.kubeletsHave(next))
	return version
}

func TestKubeletRestartsWaitForPauseHoldAndTheBudget(t *testing.T) {
	s := newPrivateScene(t)
	platform, _ := s.nameGlobalSecrets()
	held := s.addNodes(3)[0]
	pool := s.createPool(withGlobalSecret, withoutImage, paused)

	version := platform.rotate()
	pool.awaitCredentials(v1alpha1.ReasonSyncing, "0 of 3 nodes", "has not read them")
	s.consistently("a paused pool restarts nothing", func() bool { return s.kubeletRestarts() == 0 })

	held.setHold("true")
	pool.set(resumed)
	status := pool.awaitCredentials(v1alpha1.ReasonSyncing, "2 of 3 nodes", held.Name)
	assert.Zero(t, status.SyncedSecrets.Platform, "one node does not use it yet")
	s.consistently("a held node is not restarted", func() bool { return held.kubeletRestarts() == 0 })
	held.setHold("false")
	pool.awaitPlatform(version)
	require.Equal(t, 3, s.kubeletRestarts())
	require.True(t, s.undisturbed())

	release := s.holdShutdowns()
	image := s.push("2.0")
	pool.set(imageRef(image.Reference))
	s.awaitCordoned(1)[0].awaitShutdown()
	next := platform.rotate()
	status = pool.awaitCredentials(v1alpha1.ReasonSyncing, "0 of 3 nodes")
	assert.Equal(t, version, status.SyncedSecrets.Platform.ResourceVersion)
	s.consistently("the reboot has the only slot", func() bool { return s.kubeletRestarts() == 3 })

	release()
	pool.awaitDeployed(image)
	pool.awaitPlatform(next)
	s.requireOneRebootEach("2.0")
}

// The pass that frees the slot changes the ledger alone, and no event follows from that.
func TestARestartPermitGoesWithItsSlotInAQuietCluster(t *testing.T) {
	s := newPrivateScene(t)
	platform, _ := s.nameGlobalSecrets()
	n := s.addNode()
	s.createPool(credentialsOnly)
	release := n.DelayStatus()
	// A heartbeat in the second of the restart would count as the kubelet's return.
	time.Sleep(time.Second)
	platform.rotate()
	s.eventually("the daemon has restarted the kubelet", func() bool {
		return n.bootcNode().Status.KubeletCredentials.State == v1alpha1.KubeletInUse
	})
	s.consistently("the permit stays until the kubelet reports", func() bool { return n.bootcNode().Spec.RestartPermit != nil })

	release()
	s.eventually("the permit is gone", func() bool { return n.bootcNode().Spec.RestartPermit == nil })
}

func TestAnOwedKubeletRestartOutlivesCrashes(t *testing.T) {
	s := newPrivateScene(t)
	platform, _ := s.nameGlobalSecrets()
	nodes := s.addNodes(2)
	pool := s.createPool(credentialsOnly, paused)
	version := platform.rotate()
	pool.awaitCredentials(v1alpha1.ReasonSyncing, "0 of 2 nodes", "has not read them")

	for _, program := range s.programs() {
		program.Kill()
	}
	// One daemon dies just before it restarts its kubelet, the other just after, and the controller at every step.
	nodes[0].Daemon.KillAfter(1)
	nodes[1].Host.AfterWrite(func(call string) {
		if call == "Restart "+fakenode.KubeletUnit {
			nodes[1].Daemon.Kill()
		}
	})
	s.Controller().KillAfterEvery(1)
	defer s.Controller().KillAfter(0)
	pool.set(resumed)

	pool.awaitPlatform(version)
	for _, n := range s.nodes {
		assert.Equal(t, 1, n.kubeletRestarts(), "the restarts of %s", n.Name)
		assert.Equal(t, 2, n.Daemon.Kills(), "the deaths of the daemon on %s", n.Name)
	}
	assert.True(t, s.undisturbed())
}

func TestAKubeletThatFailsStopsTheOthersUntilARetry(t *testing.T) {
	s := newPrivateScene(t)
	platform, _ := s.nameGlobalSecrets()
	nodes := s.addNodes(2)
	pool := s.createPool(credentialsOnly)
	good := platform.rotate()
	pool.awaitPlatform(good)
	before, restartsBefore := nodes[0].kubeletLogins(), nodes[0].kubeletRestarts()

	next := s.newLogins(someRegistry)
	for _, n := range nodes {
		n.Host.CrashKubeletIf(func(config []byte) bool { return bytes.Contains(config, []byte(next[someRegistry])) })
	}
	version := platform.set(next.config())
	status := pool.awaitCredentials(v1alpha1.ReasonSyncFailed, "0 of 2 nodes")
	assert.Equal(t, good, status.SyncedSecrets.Platform.ResourceVersion)
	tried := func(n *node) bool { return n.kubeletRestarts() > restartsBefore }
	require.Len(t, s.nodesWhere(tried), 1)
	failed := s.nodesWhere(tried)[0]
	s.eventually("its kubelet is back, and its slot is free", func() bool {
		object := failed.object()
		return fixtures.IsReady(object) && object.Annotations[v1alpha1.SlotAnnotation] == ""
	})
	s.consistently("it has its old file, and the other is not restarted", func() bool {
		return maps.Equal(before, failed.kubeletLogins()) && len(s.nodesWhere(tried)) == 1
	})

	for _, n := range nodes {
		n.Host.CrashKubeletIf(nil)
	}
	pool.retry()
	pool.awaitPlatform(version)
	for _, n := range nodes {
		runs := n.Host.KubeletStarts()
		assert.Contains(t, string(runs[len(runs)-1].Config), next[someRegistry], "what the kubelet of %s has read", n.Name)
	}

	settled, restarts := s.settledWrites(), s.kubeletRestarts()
	for _, program := range s.programs() {
		program.Kill()
	}
	time.Sleep(2 * stillness)
	assert.Equal(t, settled, s.writes(), "there were writes while idle")
	assert.Equal(t, restarts, s.kubeletRestarts())
}
