//go:build e2e && linux

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab/labtest"
)

func TestAPoolRebootsOnceOnRequestAndBootsNoUnapprovedStage(t *testing.T) {
	c := use(t, defaults)
	newLogin(t, c)
	_, nodes := splitNodes(c)
	c.KeepPromises(invariants.Rules{MaxUnavailable: 1})
	steer, image, spec := c.Steering(), newImage(t, c, ""), followingPool(t, c, nodes...)
	// The window keeps the update waiting, with its image staged and locked.
	spec.Rollout.Windows = labtest.ClosedWindow()
	spec.Rollout.HealthGate.ReadySeconds = new(briefly)
	pool := c.CreatePool("requests", spec)
	for _, node := range nodes {
		c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
		require.True(t, staged(t, node).Locked)
	}
	later := bootsSince(t, c)

	steer("reboot", "--pool", "requests", "--now", "--reason", "firmware")
	c.Await("the first node has rebooted", func(t *assert.CollectT) { assert.NotEmpty(t, slices.Concat(later()[nodes[0]], later()[nodes[1]])) })
	for _, pod := range c.Pods(t, v1alpha1.ComponentController) {
		require.NoError(t, c.Client.Delete(t.Context(), &pod))
	}
	c.Await("each is back in service", func(t *assert.CollectT) {
		for _, node := range nodes {
			annotations := c.NodeObject(t, node).Annotations
			assert.Equal(t, annotations[v1alpha1.RebootAnnotation], annotations[v1alpha1.RebootedAnnotation])
			assert.NotContains(t, annotations, v1alpha1.SlotAnnotation)
		}
	})
	pool.AwaitReason(v1alpha1.ConditionUpToDate, v1alpha1.ReasonWaitingForWindow)
	for _, node := range nodes {
		require.Len(t, later()[node], 1)
		assert.NotEqual(t, image.Digest, currentBoot(t, node).Digest)
	}
}

func TestATaintedNodeRunsNoWorkloadUntilItIsOnTheTarget(t *testing.T) {
	c := use(t, defaults)
	newLogin(t, c)
	_, nodes := splitNodes(c)
	node := nodes[0]
	c.KeepPromises(invariants.Rules{MaxUnavailable: 1})
	before := c.NodeObject(t, node)
	tainted := before.DeepCopy()
	tainted.Spec.Taints = append(tainted.Spec.Taints, corev1.Taint{Key: v1alpha1.OutdatedTaint, Effect: corev1.TaintEffectNoSchedule})
	require.NoError(t, c.Client.Patch(t.Context(), tainted, client.MergeFrom(before)))
	pod := c.StartPod(node, c.WorkloadImage(), func(spec *corev1.PodSpec) {
		spec.NodeName, spec.NodeSelector = "", map[string]string{corev1.LabelHostname: node.Name}
	})

	image, spec := newImage(t, c, ""), followingPool(t, c, node)
	spec.Rollout.Windows = labtest.ClosedWindow()
	spec.Rollout.HealthGate.ReadySeconds = new(briefly)
	c.CreatePool("new", spec).AwaitDeployed(image.Digest)
	c.AwaitRunning(pod)

	require.NoError(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
	boot := currentBoot(t, node)
	assert.Equal(t, image.Digest, boot.Digest)
	assert.True(t, pod.Status.StartTime.After(boot.Began), "the pod reached the node at %s, and that booted at %s", pod.Status.StartTime, boot.Began)
	assert.Empty(t, c.NodeObject(t, node).Spec.Taints)
}
