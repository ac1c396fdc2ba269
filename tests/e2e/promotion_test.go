//go:build e2e && linux

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

func TestABadImageNeverLeavesStaging(t *testing.T) {
	c := use(t, defaults)
	newLogin(t, c)
	_, nodes := splitNodes(c)
	tried, spared := nodes[0], nodes[1]
	watcher := c.KeepPromises(invariants.Rules{MaxUnavailable: 1})
	plugin := c.Steering()
	steer := func(args ...string) func() { return func() { plugin(args...) } }
	create := func(name string, node *lab.Node, after ...string) labtest.Pool {
		spec := followingPool(t, c, node)
		spec.Rollout.After, spec.Rollout.HealthGate.ReadySeconds = after, new(briefly)
		return c.CreatePool(name, spec)
	}

	good := newImage(t, c, "")
	staging := create("staging", tried)
	production := create("production", spared, "staging")
	production.AwaitDeployed(good.Digest)
	assert.Equal(t, good.Digest, currentBoot(t, tried).Digest)
	assert.True(t, currentBoot(t, tried).Began.Before(currentBoot(t, spared).Began))

	bad := newImage(t, c, osimage.FallsBack)
	staging.Refresh()
	staging.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolloutHalted)
	for _, act := range []func(){
		steer("hold", tried.Name), steer("unhold", tried.Name), steer("pause", "staging"), steer("resume", "staging"),
		steer("rollback", "staging"), steer("unpin", "staging"),
		func() {
			staging.Edit(func(pool *v1alpha1.BootcNodePool) {
				pool.Spec.NodeSelector = metav1.LabelSelector{MatchLabels: map[string]string{"role": "none"}}
			})
		},
		steer("unreject", "staging"), // Now nothing is held against it, and nothing has proved it.
		staging.Delete,
	} {
		act()
		production.Refresh()
		c.Await("production has looked again, and stays", func(t *assert.CollectT) {
			pool := production.Get(t)
			assert.Equal(t, pool.Annotations[v1alpha1.RefreshAnnotation], pool.Status.LastHandledRefresh)
			assert.NotNil(t, pool.Status.Seen.Find(bad.Digest))
		})
		time.Sleep(time.Second)
		require.Equal(t, good.Digest, production.Get(t).Status.TargetDigest)
		require.Nil(t, staged(t, spared))
	}
	for _, change := range changesInOrder(t, watcher) {
		if node, is := change.Object.(*v1alpha1.BootcNode); is && node.Name == spared.Name {
			assert.NotContains(t, node.Spec.DesiredImage, bad.Digest)
		}
	}
}
