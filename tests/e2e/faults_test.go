//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const noKubeletPool = "no-kubelet"

// Each fault has its own pool and nodes, so the three nodes work side by side.
// The node on which the controller starts gets those that reboot nothing.
func TestFaultsOfAHost(t *testing.T) {
	c := use(t, defaults)
	controllers, others := splitNodes(c)
	watcher := c.KeepPromises(invariants.Rules{MaxUnavailable: len(c.Nodes), PoolMaxUnavailable: map[string]int{noKubeletPool: 1}})
	watcher.AllowStrayReboot(others[0].Name)

	t.Run("staying up", func(t *testing.T) {
		t.Parallel()
		t.Run("IgnoredRebootEndsWithTheStageLockedAgain", func(t *testing.T) { ignoredReboot(t, controllers) })
		t.Run("DownloadOutlivesTheDaemonAndDBus", func(t *testing.T) { interruptedDownload(t, controllers) })
	})
	t.Run("rebooting", func(t *testing.T) {
		t.Parallel()
		t.Run("alone", func(t *testing.T) {
			t.Run("StrayRebootKeepsTheOldImage", func(t *testing.T) { t.Parallel(); strayReboot(t, others[0]) })
			t.Run("HostThatFallsBackHaltsThePool", func(t *testing.T) { t.Parallel(); fallback(t, others[1]) })
		})
		t.Run("MissingKubeletHaltsThePoolAfterOneNode", func(t *testing.T) { missingKubelet(t, watcher, others) })
	})
}

func strayReboot(t *testing.T, node *lab.Node) {
	c := labtest.UseOnly(t, node)
	login := newLogin(t, c)
	newImage(t, c, "")
	c.CreatePool(ownName(t), pausedPool(t, c, node))
	c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	before := currentBoot(t, node)

	// The command may be killed by the shutdown that it asks for.
	_, err := node.Run(t.Context(), "systemctl", "reboot")
	require.NoError(t, err)

	c.Await("the image is staged again in a new boot", func(t *assert.CollectT) {
		status := c.BootcNode(t, node).Status
		require.NotEqual(t, before.ID, status.Boot.ID)
		labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	})
	assert.Equal(t, before.Digest, currentBoot(t, node).Digest)
	assert.Equal(t, "masked inactive", timerState(t, node))
	assertLogin(t, c, node, login)
}

func fallback(t *testing.T, node *lab.Node) {
	c := labtest.UseOnly(t, node)
	newLogin(t, c)
	newImage(t, c, "")
	setFaults(t, c, node, fakebootc.Faults{FallsBack: true})
	before := boots(t, node)

	pool := c.CreatePool(ownName(t), followingPool(t, c, node))

	assert.Contains(t, pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolloutHalted), node.Name)
	c.AwaitNodeReason(node, v1alpha1.ConditionDegraded, v1alpha1.ReasonFellBack)
	awaitInService(c, node)
	assert.Len(t, boots(t, node), len(before)+1)
	assert.Equal(t, before[len(before)-1].Digest, currentBoot(t, node).Digest)
	assert.Nil(t, staged(t, node))
}

func ignoredReboot(t *testing.T, node *lab.Node) {
	c := labtest.UseOnly(t, node)
	newLogin(t, c)
	newImage(t, c, "")
	setFaults(t, c, node, fakebootc.Faults{IgnoresReboot: true})
	before := boots(t, node)
	spec := followingPool(t, c, node)
	spec.Rollout.RebootTimeoutSeconds = 15

	pool := c.CreatePool(ownName(t), spec)

	pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolloutHalted)
	c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	c.AwaitNodeReason(node, v1alpha1.ConditionDegraded, v1alpha1.ReasonRebootFailed)
	awaitInService(c, node)
	assert.Contains(t, c.Output(node, "journalctl", "--boot", "--unit=reboot.target"), "Reached target", "the daemon never asked")
	assert.Equal(t, before, boots(t, node))
	deployment := staged(t, node)
	require.NotNil(t, deployment)
	assert.True(t, deployment.Locked)
}

func missingKubelet(t *testing.T, watcher *invariants.Watcher, nodes []*lab.Node) {
	c := labtest.UseOnly(t, nodes...)
	newLogin(t, c)
	image := newImage(t, c, osimage.NoKubelet)
	rebooted := bootsSince(t, c)
	spec := followingPool(t, c, nodes...)
	spec.Rollout.RebootTimeoutSeconds = 20

	pool := c.CreatePool(noKubeletPool, spec)

	message := pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolloutHalted)
	c.Await("one host has rebooted", func(t *assert.CollectT) { assert.Len(t, rebooted(), 1) })
	node := slices.Collect(maps.Keys(rebooted()))[0]
	journal := boots(t, node)
	old := journal[len(journal)-2]
	assert.Contains(t, message, node.Name)
	assert.Equal(t, image.Digest, currentBoot(t, node).Digest)
	assert.Equal(t, "inactive", c.Output(node, "systemctl", "show", "--value", "--property=ActiveState", "kubelet"))
	assert.True(t, c.NodeObject(t, node).Spec.Unschedulable)

	// What an administrator at the console would do.
	watcher.AllowStrayReboot(node.Name)
	watcher.Excuse(node.Name, invariants.UnapprovedImage)
	c.Output(node, "bootc", "rollback")
	require.NoError(t, node.PowerOff(t.Context()))
	require.NoError(t, node.PowerOn())

	awaitInService(c, node)
	assert.Equal(t, old.Digest, currentBoot(t, node).Digest)
	assert.Len(t, rebooted(), 1, "no other node was tried")
}

func interruptedDownload(t *testing.T, node *lab.Node) {
	c := labtest.UseOnly(t, node)
	newLogin(t, c)
	image := newImage(t, c, "")
	setFaults(t, c, node, fakebootc.Faults{PullDelay: time.Hour})
	downloads := func(t require.TestingT) int {
		journal, err := node.Journal(c.Context(), "--output=cat", "_PID=1")
		require.NoError(t, err)
		count := 0
		for line := range strings.Lines(journal) {
			if strings.HasPrefix(line, "Started ") && strings.Contains(line, " switch ") && strings.Contains(line, image.Digest) {
				count++
			}
		}
		return count
	}
	c.CreatePool(ownName(t), pausedPool(t, c, node))
	c.Await("the download runs", func(t *assert.CollectT) { assert.Equal(t, 1, downloads(t)) })

	old := runningDaemon(c, node)
	since := fmt.Sprintf("--since=@%d", time.Now().Unix())
	require.NoError(t, c.Client.Delete(t.Context(), &old))
	c.Await("a new daemon has called off the old one's undo timer", func(t *assert.CollectT) {
		journal, err := node.Journal(c.Context(), "--output=cat", "--unit="+undoTimer, since)
		require.NoError(t, err)
		assert.Contains(t, journal, "Stopped "+undoTimer)
	})
	time.Sleep(3 * time.Second) // to show that it leaves the download alone
	c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaging)
	c.Await("the new daemon reports the progress", func(t *assert.CollectT) {
		half := &v1alpha1.DownloadProgress{Bytes: fakebootc.ImageBytes / 2, TotalBytes: fakebootc.ImageBytes}
		assert.Equal(t, half, c.BootcNode(t, node).Status.Download)
	})
	c.Output(node, "systemctl", "restart", "dbus")
	c.Cleanup(func(context.Context) { c.Output(node, "systemctl", "restart", "systemd-logind") })
	require.NoError(t, node.SetFaults(t.Context(), fakebootc.Faults{}))

	c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	deployment := staged(t, node)
	require.NotNil(t, deployment)
	assert.Equal(t, image.Digest, deployment.Digest)
	assert.True(t, deployment.Locked)
	assert.Equal(t, 1, downloads(t))
	assert.Nil(t, c.BootcNode(t, node).Status.Download)
}

func awaitInService(c *labtest.Cluster, node *lab.Node) {
	c.Await("the node is back in service", func(t *assert.CollectT) { assert.False(t, c.NodeObject(t, node).Spec.Unschedulable) })
}
