//go:build e2e && linux

package e2e

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// bootsSince returns a function that tells, for each node that has rebooted
// since this call, the boots that it has had.
func bootsSince(t *testing.T, c *labtest.Cluster) func() map[*lab.Node][]fakebootc.Boot {
	before := map[*lab.Node]int{}
	for _, node := range c.Nodes {
		before[node] = len(boots(t, node))
	}
	return func() map[*lab.Node][]fakebootc.Boot {
		later := map[*lab.Node][]fakebootc.Boot{}
		for node, count := range before {
			if all := boots(t, node); len(all) > count {
				later[node] = all[count:]
			}
		}
		return later
	}
}

func TestBadImageIsRolledBackOnTheCanaryWithTheRegistryOff(t *testing.T) {
	c := labtest.Use(t)
	values := installed
	values.HookNamespaces = []string{newNamespace(t, c, "checks")}
	c.Cleanup(func(context.Context) { c.Upgrade(installed) })
	c.Upgrade(values)
	c.KeepPromises(invariants.Rules{})
	newLogin(t, c, pullSecret)
	bad := newImage(t, c, "")
	old := map[*lab.Node]string{}
	for _, node := range c.Nodes {
		old[node] = currentBoot(t, node).Digest
	}
	rebooted := bootsSince(t, c)

	spec := pausedPool(c, c.Nodes...)
	spec.Rollout.Canary, spec.Rollout.OnFailure = &v1alpha1.Canary{Nodes: 1, SoakSeconds: 3}, v1alpha1.RollBack
	spec.Hooks.PostReboot = c.CreateHook(values.HookNamespaces[0], "check", c.WorkloadImage(), "-fail-if=BOOTLACE_NEW_DIGEST="+bad.Digest)
	pool := c.CreatePool("workers", spec)
	for _, node := range c.Nodes {
		c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	}
	require.NoError(t, c.CloseNetwork(t.Context()))
	reopen := sync.OnceFunc(func() { assert.NoError(t, c.OpenNetwork(c.Context())) })
	c.Cleanup(func(context.Context) { reopen() })
	setPaused(pool, false)

	message := pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolledBack)
	require.Len(t, rebooted(), 1, "only the canary tried it")
	for canary, later := range rebooted() {
		assert.Contains(t, message, canary.Name+": failed its postReboot hook")
		require.Len(t, later, 2)
		assert.Equal(t, []string{bad.Digest, old[canary]}, []string{later[0].Digest, later[1].Digest})
		assert.False(t, c.NodeObject(t, canary).Spec.Unschedulable)
	}

	reopen()
	good := newImage(t, c, "")
	pool.Refresh()
	pool.AwaitDeployed(good.Digest)
	for _, node := range c.Nodes {
		assert.Equal(t, good.Digest, currentBoot(t, node).Digest, node.Name)
	}
	assert.Equal(t, []string{bad.Digest}, pool.Get(t).Status.RejectedDigests)
}
