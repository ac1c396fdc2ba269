package metrics

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
)

func TestAMountedCertificateMayComeLateBeRenewedAndBreak(t *testing.T) {
	dir := t.TempDir()
	get := (&mountedCertificate{dir: dir}).get
	_, err := get(nil)
	require.ErrorIs(t, err, os.ErrNotExist)

	for _, name := range []string{"first", "renewed"} {
		certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "tls.crt"), certPEM, 0o600))
		for _, key := range [][]byte{keyPEM, []byte("broken")} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
			served, err := get(nil)
			require.NoError(t, err)
			assert.Equal(t, []string{name}, served.Leaf.DNSNames)
		}
	}
}
