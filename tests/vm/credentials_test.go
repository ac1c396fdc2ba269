//go:build e2e && linux

package vm_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/lab/labtest"
)

func TestGlobalPullSecretIsRotatedAndRestored(t *testing.T) {
	s, node := onOne(t)
	const file = "/var/lib/kubelet/config.json"
	own := s.AuthFile(s.NewLogin(s.PrivateRegistry.Alias("own"), "own"))
	s.shell(node, `printf %s "$2" >"$1"; chmod 640 "$1"`, file, string(own))
	s.Cleanup(func(context.Context) { s.Output(node, "rm", file) })
	describe := func() string { return s.shell(node, `stat --format='%a %C' "$1"; cat "$1"`, file) }
	original := describe()
	host := s.PrivateRegistry.Alias("platform")
	pull := func(tag string) {
		s.pushPrivate("app:" + tag)
		s.AwaitRunning(s.StartPod(node, host+"/app:"+tag))
	}

	old := s.NewLogin(host, "platform-1")
	source := s.CreateSource(platformSecret, old)
	pool := s.CreatePool(node.Name, poolSpec{
		NodeSelector:     labtest.Only(node),
		GlobalPullSecret: v1alpha1.GlobalPullSecretSpec{Enabled: true, KubeletRestart: v1alpha1.KubeletRestartRolling},
	})
	pool.AwaitSynced("platform", source)
	pull("1")
	source.Set(s.NewLogin(host, "platform-2"))
	pool.AwaitSynced("platform", source)
	s.Revoke(old)
	pull("2")
	refused, err := s.PrivateRegistry.Refused("app")
	require.NoError(t, err)
	assert.Empty(t, refused)

	pool.Delete()
	assert.Equal(t, original, describe())
}
