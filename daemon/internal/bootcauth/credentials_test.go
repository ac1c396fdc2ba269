package bootcauth

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/host"
	"bootlace/tests/framework/fakenode/memdisk"
)

func newStore(t *testing.T) *Store {
	s := &Store{Disk: host.Dir(t.TempDir()), Pod: memdisk.New(nil)}
	for _, dir := range []string{host.RunDir, host.OstreeDir} {
		require.NoError(t, s.Disk.Mkdir(dir, 0o755))
	}
	return s
}

func TestSecrets(t *testing.T) {
	s := newStore(t)
	file := `{"auths":{"a":{"auth":"dXNlcjpwYXNzOndvcmQ="},"b":{"identitytoken":"token"},"c":7}}`
	require.NoError(t, os.WriteFile(s.Disk.Path(AuthFile), []byte(file), 0o600))
	assert.ElementsMatch(t, []string{"dXNlcjpwYXNzOndvcmQ=", "pass:word", "token"}, s.Secrets())
}

func TestCABundle(t *testing.T) {
	s := newStore(t)
	first, second := pullsecret.Hash([]byte("first")), pullsecret.Hash([]byte("second"))
	sync := func(want string) string {
		inForce, err := s.Sync(t.Context(), v1alpha1.BootcNodeSpec{TrustedCAHash: want})
		require.NoError(t, err)
		return inForce.TrustedCA
	}
	s.Pod = memdisk.New(memdisk.State{cabundle.MountPath + "/" + cabundle.Key: {Data: "first"}})

	assert.Equal(t, first, sync(first))
	assert.Equal(t, []string{"SSL_CERT_DIR=/run/bootlace/ca:/etc/ssl/certs:/etc/pki/tls/certs"}, s.Env())
	for path, want := range map[string]os.FileMode{caFile: 0o644, caDir: 0o755} {
		info, err := s.Disk.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), "nobody must be able to read %s", path)
	}

	assert.Equal(t, first, sync(second), "the volume lags")

	assert.Empty(t, sync(""))
	assert.Empty(t, s.Env())
	assert.NoDirExists(t, s.Disk.Path(caDir))
}
