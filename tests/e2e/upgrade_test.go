//go:build e2e && linux

package e2e

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/release"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/lab"
)

// newerValues go to the upgrade alone, since a released chart may refuse them.
const newerValues = `
crds: {install: true}
controller:
  podLabels: {upgraded: "yes"}
`

// The upgrade finds one node down under the old controller's permit, one being drained, and one waiting.
// After a rollback of the release, the old programs do the next rollout.
func TestUpgradeInTheMiddleOfARollout(t *testing.T) {
	u := newUser(t)
	last, err := release.Last(t.Context())
	require.NoError(t, err)
	released, err := last.CopyTo(t.Context(), u.PublicRegistry)
	require.NoError(t, err)
	values := u.writeValues(released.Repository)
	u.helm(tools.Helm3, "install", lab.Release.Name, u.writeChart(released.Chart), "--values", values)
	r := u.startRollout(2, u.Nodes...)
	u.awaitRunning(released.Image, u.Nodes...)

	draining := r.cordoned(t)
	controllerNode := u.Pods(t, v1alpha1.ComponentController)[0].Spec.NodeName
	down := draining[slices.IndexFunc(draining, func(node *lab.Node) bool { return node.Name != controllerNode })]
	resumeBoot := r.holdInReboot(down)

	u.helm(tools.Helm3, "upgrade", lab.Release.Name, u.writeChart(localRelease.Chart), "--values", values, "--values", u.write("newer.yaml", newerValues))
	u.Await("the old controller is gone, or its successor waits for the node that is down", func(t *assert.CollectT) {
		pods := u.Pods(t, v1alpha1.ComponentController)
		require.NotEmpty(t, pods)
		assert.True(t, slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Spec.Containers[0].Image == localRelease.Image && (len(pods) == 1 || pod.Spec.NodeName == down.Name)
		}))
	})
	assert.Equal(t, draining, r.cordoned(t), "the upgrade should neither free a slot nor take one")
	resumeBoot()

	u.awaitRunning(localRelease.Image, u.Nodes...)
	assert.Equal(t, "yes", u.Pods(t, v1alpha1.ComponentController)[0].Labels["upgraded"])
	assert.Equal(t, v1alpha1.HealthGatePods, r.pool.Get(t).Spec.Rollout.HealthGate.Mode, "a stored pool gets the new defaults")
	rotateLogin(t, u.Cluster, r.nodes...)
	r.finish()

	u.helm(tools.Helm3, "rollback", lab.Release.Name)
	u.awaitRunning(released.Image, u.Nodes...)
	for _, node := range r.nodes {
		r.bootsBefore[node] = len(boots(t, node))
	}
	r.digest = newImage(t, u.Cluster, "").Digest
	r.pool.Edit(func(pool *v1alpha1.BootcNodePool) {
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, v1alpha1.RefreshAnnotation, "after the rollback")
	})
	r.finish()
}

// holdInReboot lets a node's drain through, and keeps the node down until resume is called.
func (r *rollout) holdInReboot(node *lab.Node) (resume func()) {
	r.t.Helper()
	resume = func() { require.NoError(r.t, node.SetFaults(r.Context(), fakebootc.Faults{})) }
	r.Cleanup(func(context.Context) { resume() })
	require.NoError(r.t, node.SetFaults(r.Context(), fakebootc.Faults{BootDelay: time.Hour}))
	r.letThrough(node)
	r.Await(node.Name+" is down", func(t *assert.CollectT) {
		assert.NotZero(t, boots(t, node)[r.bootsBefore[node]-1].Ended)
	})
	return resume
}
