//go:build e2e && linux

package e2e

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/hack/tools"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

func TestOwnImageIsPulledWithImagePullSecrets(t *testing.T) {
	c := labtest.Use(t)
	root, err := tools.Root()
	require.NoError(t, err)
	source, err := chart.LoadSource()
	require.NoError(t, err)
	upgrade := func(ctx context.Context, values chart.Values) {
		_, err := source.Upgrade(ctx, c.Config, lab.Release, values)
		require.NoError(t, err)
	}
	c.Cleanup(func(ctx context.Context) {
		upgrade(ctx, installed)
		require.NoError(t, c.AwaitController(ctx))
	})
	values := installed
	values.Image, err = c.PushBootlace(t.Context(), c.PrivateRegistry, root)
	require.NoError(t, err)
	// The nodes have the same content under its public name.
	values.Image.PullPolicy = corev1.PullAlways

	upgrade(t.Context(), values)

	c.Await("the registry refuses a node without the password", func(t *assert.CollectT) {
		var events corev1.EventList
		require.NoError(t, c.Client.List(c.Context(), &events, client.InNamespace(lab.Namespace), client.MatchingFields{"reason": "Failed"}))
		var messages []string
		for _, event := range events.Items {
			messages = append(messages, event.Message)
		}
		assert.Contains(t, strings.Join(messages, "\n"), "no basic auth credentials")
	})

	login := v1alpha1.SecretReference{Namespace: lab.Namespace, Name: "mirror-login"}
	require.NoError(t, c.ApplyLogin(t.Context(), login, registryUser, rand.Text(), c.PrivateRegistry))
	values.ImagePullSecrets = []corev1.LocalObjectReference{{Name: login.Name}}
	upgrade(t.Context(), values)

	require.NoError(t, c.AwaitController(t.Context()))
	c.CreatePool("workers", v1alpha1.BootcNodePoolSpec{NodeSelector: labtest.Only(c.Nodes[0])})
	c.AwaitNodeReason(c.Nodes[0], v1alpha1.ConditionIdle, v1alpha1.ReasonIdle)
	assert.Contains(t, runningDaemon(c, c.Nodes[0]).Spec.Containers[0].Image, c.PrivateRegistry.Host)
}
