package monitoring

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// timeout is for loaded machines.
	timeout = 2 * time.Minute
	pause   = 100 * time.Millisecond

	// The timeout cannot be longer than the interval.
	scrapeJob = `
  - job_name: %s
    scrape_interval: 1s
    scheme: https
    tls_config: {insecure_skip_verify: true}
    bearer_token: %q
    static_configs: [{targets: [%q]}]`
)

type prometheus struct {
	promv1.API
	t *testing.T
}

// startPrometheus scrapes the target once for each job, with that job's token.
func startPrometheus(t *testing.T, path, target string, tokens map[string]string) prometheus {
	t.Helper()
	config, dir := "scrape_configs:", t.TempDir()
	for job, token := range tokens {
		config += fmt.Sprintf(scrapeJob, job, token, target)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)

	address := freeAddress(t)
	server := exec.CommandContext(t.Context(), path, "--web.listen-address="+address)
	server.Dir, server.Stderr = dir, log
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Wait() // The test's context has killed it.
		assert.NoError(t, log.Close())
		if t.Failed() {
			t.Log(readFile(t, log.Name()))
		}
	})
	client, err := api.NewClient(api.Config{Address: "http://" + address})
	require.NoError(t, err)
	return prometheus{promv1.NewAPI(client), t}
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

// await waits until the query has a result.
func (p prometheus) await(query string) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(t *assert.CollectT) {
		result, _, err := p.Query(p.t.Context(), query, time.Now())
		require.NoError(t, err)
		assert.NotEmpty(t, result.(model.Vector))
	}, timeout, pause, query)
}

// awaitRefusal waits until a job's scrape has got that HTTP status.
func (p prometheus) awaitRefusal(job string, status int) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(t *assert.CollectT) {
		targets, err := p.Targets(p.t.Context())
		require.NoError(t, err)
		lastErrors := map[string]string{}
		for _, target := range targets.Active {
			lastErrors[target.ScrapePool] = target.LastError
		}
		assert.Contains(t, lastErrors[job], fmt.Sprint("HTTP status ", status))
	}, timeout, pause, job)
}
