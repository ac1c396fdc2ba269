//go:build e2e

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
)

func TestHelmUpgradesInAClosedNetwork(t *testing.T) {
	local := localChart(t)

	withEachHelm(t, func(u *user) {
		t := u.t
		u.helm("install", local.path, "--set=proxy.httpsProxy=proxy.example:3128,proxy.noProxy=.corp.example")
		var injected corev1.ConfigMap
		require.NoError(t, u.get("bootlace-injected-ca", &injected))
		injected.Data = map[string]string{cabundle.Key: "# from OpenShift"}
		require.NoError(t, u.Client.Update(t.Context(), &injected))

		u.helm("upgrade", local.path, "--set=proxy.httpsProxy=other.example:3128,daemon.namespace=team-a,hookNamespaces={team-b}")

		var kept corev1.ConfigMap
		require.NoError(t, u.get(injected.Name, &kept))
		assert.Equal(t, injected.Data, kept.Data)
		var settings corev1.Secret
		require.NoError(t, u.get("bootlace-proxy-settings", &settings))
		assert.Equal(t, map[string][]byte{proxy.HTTPSProxyKey: []byte("other.example:3128")}, settings.Data)
		for _, object := range []client.Object{&appsv1.DaemonSet{}, &corev1.ServiceAccount{}} {
			assert.True(t, apierrors.IsNotFound(u.get(daemonAccount, object)), "the old %T should be gone", object)
			assert.NoError(t, u.Client.Get(t.Context(), client.ObjectKey{Namespace: "team-a", Name: daemonAccount}, object))
		}
		u.requireSecretAccess(injected.Namespace)
	})
}
