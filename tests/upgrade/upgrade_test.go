//go:build e2e && linux

package upgrade

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/pullsecret"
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
func TestUpgradeInTheMiddleOfARollout(t *testing.T) {
	s := newScene(t)
	last, err := release.Last(t.Context())
	require.NoError(t, err)
	released, err := last.CopyTo(t.Context(), s.PublicRegistry)
	require.NoError(t, err)
	values := s.writeValues(released.Repository)
	s.helm(tools.Helm3, "install", lab.Release.Name, s.writeChart(released.Chart), "--values", values)
	r := s.startRollout(2, s.Nodes...)
	s.awaitRunning(released.Image, s.Nodes...)

	draining := r.cordoned(t)
	controllerNode := s.Pods(t, v1alpha1.ComponentController)[0].Spec.NodeName
	down := draining[slices.IndexFunc(draining, func(node *lab.Node) bool { return node.Name != controllerNode })]
	resumeBoot := r.holdInReboot(down)

	s.helm(tools.Helm3, "upgrade", lab.Release.Name, s.writeChart(local.Chart), "--values", values, "--values", s.write("newer.yaml", newerValues))
	s.Await("the old controller is gone, or its successor waits for the node that is down", func(t *assert.CollectT) {
		pods := s.Pods(t, v1alpha1.ComponentController)
		require.NotEmpty(t, pods)
		assert.True(t, slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Spec.Containers[0].Image == local.Image && (len(pods) == 1 || pod.Spec.NodeName == down.Name)
		}))
	})
	assert.Equal(t, draining, r.cordoned(t), "the upgrade should neither free a slot nor take one")
	resumeBoot()

	s.awaitRunning(local.Image, s.Nodes...)
	assert.Equal(t, "yes", s.Pods(t, v1alpha1.ComponentController)[0].Labels["upgraded"])
	r.rotateLogin()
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

func TestUninstallDuringADrainAndInstallAgain(t *testing.T) {
	s := newScene(t)
	nodes := s.Nodes[:2]
	install := []string{"upgrade", "--install", lab.Release.Name, s.writeChart(local.Chart), "--values", s.writeValues("")}
	s.helm(tools.Helm4, install...)
	r := s.startRollout(1, nodes...)
	r.pool.AwaitReason(v1alpha1.ConditionUpToDate, v1alpha1.ReasonDrainBlocked)
	draining := r.cordoned(t)
	copies := client.ObjectKey{Namespace: lab.Namespace, Name: pullsecret.SecretName}
	require.NoError(t, s.Client.Get(t.Context(), copies, &corev1.Secret{}))
	// Only a controller can let the pool go.
	s.Cleanup(func(context.Context) { s.helm(tools.Helm4, install...) })

	s.helm(tools.Helm4, "uninstall", lab.Release.Name)

	s.awaitNoPods()
	s.Await("the copies of the pull secrets are collected", func(t *assert.CollectT) {
		err := s.Client.Get(s.Context(), copies, &corev1.Secret{})
		assert.True(t, apierrors.IsNotFound(err), "error: %v", err)
	})
	assert.Nil(t, r.pool.Get(t).DeletionTimestamp)
	assert.Equal(t, draining, r.cordoned(t))
	for _, node := range nodes {
		assert.Empty(t, r.newBoots(t, node), "%s's reboots", node.Name)
	}

	s.helm(tools.Helm4, install...)

	s.awaitRunning(local.Image, nodes...)
	r.rotateLogin()
	assert.Equal(t, draining, r.cordoned(t), "the new controller should go on with the same drain")
	r.finish()
}
