package process

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheAPIServerIsNeverProxied(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://proxy.example:3128")
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(`
clusters: [{name: a, cluster: {server: "https://api.example"}}]
contexts: [{name: a, context: {cluster: a}}]
current-context: a`), 0o600))

	config, err := RESTConfig(kubeconfig)
	require.NoError(t, err)
	require.NotNil(t, config.Proxy, "client-go would follow the environment")
	via, err := config.Proxy(httptest.NewRequestWithContext(t.Context(), http.MethodGet, config.Host, nil))
	require.NoError(t, err)
	assert.Nil(t, via)
}
