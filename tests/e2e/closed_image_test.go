//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

func TestOwnImageIsPulledWithImagePullSecrets(t *testing.T) {
	c := labtest.Use(t)
	values := privateImageValues(t, c)
	withoutLogin := values
	withoutLogin.ImagePullSecrets = nil

	require.NoError(t, c.Apply(t.Context(), withoutLogin))

	c.Await("the registry refuses a node without the password", func(t *assert.CollectT) {
		var events corev1.EventList
		require.NoError(t, c.Client.List(c.Context(), &events, client.InNamespace(lab.Namespace), client.MatchingFields{"reason": "Failed"}))
		var messages []string
		for _, event := range events.Items {
			messages = append(messages, event.Message)
		}
		assert.Contains(t, strings.Join(messages, "\n"), "no basic auth credentials")
	})

	c.Upgrade(values)

	c.CreatePool("workers", v1alpha1.BootcNodePoolSpec{NodeSelector: labtest.Only(c.Nodes[0])})
	c.AwaitNodeReason(c.Nodes[0], v1alpha1.ConditionIdle, v1alpha1.ReasonIdle)
	assert.Contains(t, runningDaemon(c, c.Nodes[0]).Spec.Containers[0].Image, c.PrivateRegistry.Host)
}

// privateImageValues pushes Bootlace's image to the registry that wants a password, and returns values that pull it from there.
func privateImageValues(t *testing.T, c *labtest.Cluster) chart.Values {
	t.Helper()
	login := v1alpha1.SecretReference{Namespace: lab.Namespace, Name: "mirror-login"}
	require.NoError(t, c.ApplyLogin(t.Context(), login, "mirror", rand.Text(), c.PrivateRegistry))
	image, err := c.PushBootlace(t.Context(), c.PrivateRegistry)
	require.NoError(t, err)
	image.PullPolicy = corev1.PullAlways // An earlier test may have left it on the nodes.

	values := defaults
	values.Image, values.ImagePullSecrets = image, []corev1.LocalObjectReference{{Name: login.Name}}
	return values
}
