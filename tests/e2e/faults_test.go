//go:build e2e && linux

package e2e

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

func TestStrayRebootKeepsTheOldImage(t *testing.T) {
	c := labtest.Use(t)
	node := c.Nodes[2]
	c.KeepPromises(invariants.Rules{StrayReboots: map[string]int{node.Name: 1}})
	password := newLogin(t, c, pullSecret)
	newImage(t, c, "")
	c.CreatePool("workers", pausedPool(c, node))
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
	assertLogin(t, c, node, password)
}

func TestHostThatFallsBackHaltsThePool(t *testing.T) {
	c := labtest.Use(t)
	c.KeepPromises(invariants.Rules{})
	node := nodeWithoutController(t, c)
	newLogin(t, c, pullSecret)
	newImage(t, c, "")
	setFaults(t, c, node, fakebootc.Faults{FallsBack: true})
	before := boots(t, node)

	pool := c.CreatePool("workers", stablePool(c, node))

	assert.Contains(t, pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolloutHalted), node.Name)
	c.AwaitNodeReason(node, v1alpha1.ConditionDegraded, v1alpha1.ReasonFellBack)
	c.Await("the node is back in service", func(t *assert.CollectT) { assert.False(t, c.NodeObject(t, node).Spec.Unschedulable) })
	assert.Len(t, boots(t, node), len(before)+1)
	assert.Equal(t, before[len(before)-1].Digest, currentBoot(t, node).Digest)
	assert.Nil(t, staged(t, node))
}

func TestIgnoredRebootEndsWithTheStageLockedAgain(t *testing.T) {
	c := labtest.Use(t)
	c.KeepPromises(invariants.Rules{})
	node := c.Nodes[0]
	newLogin(t, c, pullSecret)
	newImage(t, c, "")
	setFaults(t, c, node, fakebootc.Faults{IgnoresReboot: true})
	before := boots(t, node)
	spec := stablePool(c, node)
	spec.Rollout.RebootTimeoutSeconds = 15

	pool := c.CreatePool("workers", spec)

	pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolloutHalted)
	c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	c.AwaitNodeReason(node, v1alpha1.ConditionDegraded, v1alpha1.ReasonRebootFailed)
	c.Await("the node is back in service", func(t *assert.CollectT) { assert.False(t, c.NodeObject(t, node).Spec.Unschedulable) })
	assert.Contains(t, c.Output(node, "journalctl", "--boot", "--unit=reboot.target"), "Reached target", "the daemon never asked")
	assert.Equal(t, before, boots(t, node))
	deployment := staged(t, node)
	require.NotNil(t, deployment)
	assert.True(t, deployment.Locked)
}

func TestImageWhoseKubeletNeverStartsHaltsThePoolAfterOneNode(t *testing.T) {
	c := labtest.Use(t)
	newLogin(t, c, pullSecret)
	image := newImage(t, c, osimage.NoKubelet)
	rebooted := bootsSince(t, c)
	spec := stablePool(c, c.Nodes...)
	spec.Rollout.RebootTimeoutSeconds = 20
	watcher := c.KeepPromises(invariants.Rules{})

	pool := c.CreatePool("workers", spec)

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

	c.Await("the node is back in service", func(t *assert.CollectT) { assert.False(t, c.NodeObject(t, node).Spec.Unschedulable) })
	assert.Equal(t, old.Digest, currentBoot(t, node).Digest)
	assert.Len(t, rebooted(), 1, "no other node was tried")
}

// nodeWithoutController returns a node that can fail while the controller watches.
func nodeWithoutController(t *testing.T, c *labtest.Cluster) *lab.Node {
	t.Helper()
	pods := c.Pods(t, v1alpha1.ComponentController)
	require.Len(t, pods, 1)
	if pods[0].Spec.NodeName == c.Nodes[0].Name {
		return c.Nodes[1]
	}
	return c.Nodes[0]
}
