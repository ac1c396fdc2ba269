//go:build e2e && linux

package e2e

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/lab/labtest"
)

// Every login is revoked, so the registry's log of refusals shows which ones a client offers, and in what order.
func TestKubeletAndSkopeoChooseAsTheMergeDoes(t *testing.T) {
	c := labtest.Use(t)
	node := c.Nodes[0]
	const host = "loopback.lab.test"
	port, otherPort := newHost(c), newHost(c)
	otherHost, _, _ := strings.Cut(otherPort, ":")
	// A key with no port stands for 443.
	c.Output(node, "systemd-run", "--unit=registry-443", "--socket-property=ListenStream=127.0.0.1:443",
		"/usr/lib/systemd/systemd-socket-proxyd", c.PrivateRegistry.Host)
	c.Cleanup(func(context.Context) {
		c.Output(node, "systemctl", "stop", "registry-443.socket", "registry-443.service")
	})

	platform := []labtest.Login{c.NewLogin(host, "host"), c.NewLogin(port, "port"), c.NewLogin(otherHost, "other-host")}
	additional := []labtest.Login{c.NewLogin("https://"+port+"/v2/", "shadowed"), c.NewLogin(port+"/team", "path")}
	c.CreateSource(platformSecret, platform...)
	source := c.CreateSource(additionalSecret, additional...)
	useGlobalSecret(c, chart.GlobalPullSecret{SecretRef: &platformSecret, AdditionalSecretRef: &additionalSecret})
	pool := c.CreatePool("workers", credentialsPool(v1alpha1.KubeletRestartRolling, node))
	pool.AwaitSynced("additional", source)
	assert.Contains(t, pool.AwaitReason(v1alpha1.ConditionCredentialsSynced, v1alpha1.ReasonAllSynced), port)
	c.Revoke(append(additional, platform...)...)
	file, err := os.ReadFile(node.KubeletCredentials())
	require.NoError(t, err)
	merged, _, err := dockerconfig.Parse(file)
	require.NoError(t, err)

	cases := []struct{ host, path, chosen, kubelet string }{
		{host, "by-host", "host", "host"},
		{port, "by-port", "port", "port"},
		{otherPort, "by-none", "", ""},
		// The kubelet goes on to each wider key,
		{port, "team/by-path", "path", "path port"},
		// and takes a path for a plain prefix.
		{port, "team2/by-port", "port", "path port"},
	}
	var pods []*corev1.Pod
	for _, want := range cases {
		pods = append(pods, c.StartPod(node, want.host+"/"+want.path+"/kubelet:1"))
	}
	offered := func(repository string) string {
		users, err := c.PrivateRegistry.Refused(repository)
		require.NoError(t, err)
		return strings.Join(users, " ")
	}
	for i, want := range cases {
		repository := want.host + "/" + want.path
		credential, _ := merged.Lookup(repository)
		assert.Equal(t, want.chosen, credential.Username, "Bootlace's choice for %s", repository)

		_, err := node.Output(t.Context(), "skopeo", "inspect", "--raw", "--tls-verify=false",
			"--authfile=/var/lib/kubelet/config.json", "docker://"+repository+"/skopeo:1")
		require.ErrorContains(t, err, "authentication required")
		assert.Equal(t, want.chosen, offered(want.path+"/skopeo"), "skopeo's choice for %s", repository)

		awaitPullError(c, pods[i], "failed to resolve")
		assert.Equal(t, want.kubelet, offered(want.path+"/kubelet"), "the kubelet's choice for %s", repository)
	}
}
