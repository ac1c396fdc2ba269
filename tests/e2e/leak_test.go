//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/lab/labtest"
)

func TestSearchFindsAPlantedPassword(t *testing.T) {
	c := labtest.Use(t)
	issued := newLogin(t, c)
	assert.Contains(t, c.Passwords(), issued.Password)
	// No registry knows this one, so the final search does not look for it.
	password := rand.Text()
	auth := func(user string) string { return fixtures.Auth(user, password) }
	wanted := []string{"writes to events", "writes to pods", "writes to pods/status"}

	// Each length of a user's name shifts the password within base64's groups.
	for i, node := range c.Nodes {
		c.Output(node, "systemd-cat", "echo", auth(strings.Repeat("u", i+1)))
		wanted = append(wanted, "journal of "+node.Name)
	}
	pod := c.StartPod(c.Nodes[0], c.WorkloadImage(), func(spec *corev1.PodSpec) {
		spec.RestartPolicy, spec.Containers[0].Args = corev1.RestartPolicyNever, []string{"-" + password}
	})
	wanted = append(wanted, fmt.Sprintf("pod log %s_%s_%s_main_0.log", pod.Namespace, pod.Name, pod.UID))
	before := pod.DeepCopy()
	pod.Status.Message = auth(issued.User)
	require.NoError(t, c.Client.Status().Patch(t.Context(), pod, client.MergeFrom(before)))
	require.NoError(t, c.Client.Create(t.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: "planted-"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name},
		Message:        base64.StdEncoding.EncodeToString(c.PrivateRegistry.DockerConfig(issued.User, password)),
	}))

	c.Await("the search finds each of them", func(t *assert.CollectT) {
		places, err := c.Search(c.Context(), password)
		require.NoError(t, err)
		assert.Subset(t, places, wanted)
	})
}
