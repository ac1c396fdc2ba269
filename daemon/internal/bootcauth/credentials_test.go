package bootcauth

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/host"
)

func TestDisown(t *testing.T) {
	const (
		base    = `{"auths":{"own":{"auth":"h"},"both":{"auth":"h"}}}`
		written = `{"auths":{"own":{"auth":"h"},"both":{"auth":"p"},"pool":{"auth":"p"}}}`
	)
	for name, test := range map[string]struct{ changed, want string }{
		"a login is added": {
			`{"auths": {"own": {"auth": "h"}, "both": {"auth": "p"}, "pool": {"auth": "p"}, "new": {"auth": "n"}}, "x": 1}`,
			`{"auths":{"both":{"auth":"h"},"new":{"auth":"n"},"own":{"auth":"h"}},"x":1}`,
		},
		"a login is removed": {`{"auths":{"both":{"auth":"p"},"pool":{"auth":"p"}}}`, `{"auths":{"both":{"auth":"h"}}}`},
		"all is replaced":    {`{"auths": {"pool": {"auth": "n"}}}`, `{"auths": {"pool": {"auth": "n"}}}`},
		"it is no auth file": {`[`, `[`},
	} {
		assert.Equal(t, test.want, string(Disown([]byte(test.changed), []byte(written), []byte(base))), name)
	}
}

func newStore(t *testing.T) *Store {
	s := &Store{Root: t.TempDir(), PullSecretsDir: t.TempDir(), TrustedCADir: t.TempDir()}
	for _, dir := range []string{host.RunDir, host.OstreeDir} {
		require.NoError(t, os.MkdirAll(filepath.Join(s.Root, dir), 0o755))
	}
	return s
}

func TestSecrets(t *testing.T) {
	s := newStore(t)
	file := `{"auths":{"a":{"auth":"dXNlcjpwYXNzOndvcmQ="},"b":{"identitytoken":"token"},"c":7}}`
	require.NoError(t, os.WriteFile(filepath.Join(s.Root, AuthFile), []byte(file), 0o600))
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
	require.NoError(t, os.WriteFile(filepath.Join(s.TrustedCADir, cabundle.Key), []byte("first"), 0o600))

	assert.Equal(t, first, sync(first))
	assert.Equal(t, []string{"SSL_CERT_DIR=/run/bootlace/ca:/etc/ssl/certs:/etc/pki/tls/certs"}, s.Env())
	for path, want := range map[string]os.FileMode{s.caFile(): 0o644, filepath.Dir(s.caFile()): 0o755} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), "nobody must be able to read %s", path)
	}

	assert.Equal(t, first, sync(second), "the volume lags")

	assert.Empty(t, sync(""))
	assert.Empty(t, s.Env())
	assert.NoDirExists(t, filepath.Dir(s.caFile()))
}
