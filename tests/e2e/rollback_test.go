//go:build e2e && linux

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// rollBackBadImage makes a pool whose first image fails its check on the canary. The canary has to go back with the registry off.
func rollBackBadImage(t *testing.T, c *labtest.Cluster) (labtest.Pool, osimage.Pushed) {
	t.Helper()
	bad := newImage(t, c, "")
	requireImageIsPrivate(t, c, c.Nodes[0])
	old := map[*lab.Node]string{}
	for _, node := range c.Nodes {
		old[node] = currentBoot(t, node).Digest
	}
	rebooted := bootsSince(t, c)

	spec := pausedPool(t, c, c.Nodes...)
	spec.Rollout.Canary, spec.Rollout.OnFailure = &v1alpha1.Canary{Nodes: 1, SoakSeconds: 3}, v1alpha1.RollBack
	spec.Rollout.HealthGate.ReadySeconds = new(briefly)
	spec.Hooks.PostReboot = c.CreateHook(checksNamespace, "check", c.WorkloadImage(), "-fail-if=BOOTLACE_NEW_DIGEST="+bad.Digest)
	pool := c.CreatePool("workers", spec)
	for _, node := range c.Nodes {
		c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	}
	require.NoError(t, c.CloseNetwork(t.Context()))
	defer func() { assert.NoError(t, c.OpenNetwork(c.Context())) }()
	setPaused(pool, false)

	message := pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolledBack)
	require.Len(t, rebooted(), 1, "only the canary tried it")
	for canary, later := range rebooted() {
		assert.Contains(t, message, canary.Name+": failed its postReboot hook")
		require.Len(t, later, 2)
		assert.Equal(t, []string{bad.Digest, old[canary]}, []string{later[0].Digest, later[1].Digest})
		assert.False(t, c.NodeObject(t, canary).Spec.Unschedulable)
	}
	return pool, bad
}

// requireImageIsPrivate shows that a host, by itself, has neither the CA nor the password.
func requireImageIsPrivate(t *testing.T, c *labtest.Cluster, node *lab.Node) {
	t.Helper()
	for flag, refusal := range map[string]string{
		"--tls-verify=true":  "certificate signed by unknown authority",
		"--tls-verify=false": "authentication required",
	} {
		_, err := node.Output(t.Context(), "skopeo", "inspect", "--raw", flag, "docker://"+c.OSImage(ownName(t)))
		require.ErrorContains(t, err, refusal)
	}
}
