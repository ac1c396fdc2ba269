package monitoring

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/hack/chart"
	"bootlace/hack/tools"
	"bootlace/tests/framework/sandbox"
)

type cluster struct {
	*sandbox.Showcase
	t *testing.T
}

// startCluster returns a sandbox with the chart, and the address of its metrics.
func startCluster(t *testing.T) (c cluster, address string) {
	t.Helper()
	showcase, err := sandbox.StartShowcase(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, showcase.Close()) })
	// The manager does not say which port it got, so the test chooses a free one.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address = listener.Addr().String()
	require.NoError(t, listener.Close())
	require.NoError(t, showcase.Install(t.Context(), chart.Values{
		PullSecretNamespaces: []string{sandbox.TeamNamespace},
		TrustedCA:            chart.TrustedCA{ConfigMap: sandbox.RegistryCA},
		Metrics:              chart.Metrics{Enabled: true, Dashboard: chart.Switch{Enabled: true}},
		Controller:           chart.Component{ExtraArgs: []string{"--metrics-bind-address=" + address}},
	}))
	return cluster{showcase, t}, address
}

func (c cluster) kubectl(args string) string {
	c.t.Helper()
	output, err := c.Kubectl(c.t.Context(), strings.Fields(args)...)
	require.NoError(c.t, err, output)
	return strings.TrimSpace(output)
}

func (c cluster) apply(manifest string) {
	c.t.Helper()
	require.NoError(c.t, os.WriteFile(c.PoolFile, []byte(manifest), 0o600))
	output, err := c.Kubectl(c.t.Context(), "apply", "-f", c.PoolFile)
	require.NoError(c.t, err, output)
}

func (c cluster) newToken(account string) string {
	c.t.Helper()
	c.kubectl("create serviceaccount " + account)
	return c.kubectl("create token " + account)
}

func TestPrometheusFollowsARolloutAndFillsTheDashboard(t *testing.T) {
	bin, err := tools.Conda(t.Context(), tools.Prometheus)
	requireTool(t, err)
	c, address := startCluster(t)
	c.kubectl("create clusterrolebinding scraper --clusterrole=bootlace-metrics-reader --serviceaccount=default:scraper")
	tokens := map[string]string{"scraper": c.newToken("scraper"), "unbound": c.newToken("unbound"), "mistyped": "no-such-token", "tokenless": ""}
	prom := startPrometheus(t, filepath.Join(bin, "prometheus"), address, tokens)

	// The pool has no node until its zeros are scraped, so that increase() sees every step.
	c.apply(strings.Replace(c.PoolManifest(), "role: worker", "role: none", 1))
	prom.await(`bootlace_phase_duration_seconds_count{pool="workers"} == 0`)
	start := time.Now()
	c.apply(c.PoolManifest())
	prom.await(`bootlace_nodes{pool="workers", phase="Updated"} == 3`)
	prom.await(`count(bootlace_phase_duration_seconds_count == 3) == 3`)
	prom.await(`bootlace_phase_duration_seconds_sum{phase="Rebooting"} >= 3 * 2`) // A boot takes a little longer.
	prom.await(`sum(bootlace_node_failures_total) == 0`)

	// A graph asks for a range, and any other panel for an instant.
	variables := strings.NewReplacer("$pool", "workers", "$__range", "1h")
	for _, target := range dashboardTargets(t) {
		span := promv1.Range{Start: start, End: time.Now(), Step: pause}
		if target.Instant {
			span.Start = span.End
		}
		result, _, err := prom.QueryRange(t.Context(), variables.Replace(target.Expr), span)
		require.NoError(t, err, target.Expr)
		assert.NotEmpty(t, result.(model.Matrix), target.Expr)
	}

	prom.awaitRefusal("tokenless", http.StatusUnauthorized)
	prom.awaitRefusal("mistyped", http.StatusUnauthorized)
	prom.awaitRefusal("unbound", http.StatusForbidden)
	prom.await(`absent(last_over_time(bootlace_controller_active{job!="scraper"}[1h]))`)
	c.kubectl("delete bootcnodepool workers --wait=false")
	prom.await(`absent({__name__=~"bootlace_.+", pool="workers"}) and on () bootlace_controller_active == 1`)

	c.kubectl("delete clusterrolebinding scraper")
	prom.awaitRefusal("scraper", http.StatusForbidden)
	assert.Empty(t, c.Controller().Refusals(), "the chart's RBAC lacks what the controller asked for")
	assert.NotContains(t, c.Controller().Log.String(), tokens["scraper"])
}

type target struct {
	Expr    string `json:"expr"`
	Instant bool   `json:"instant"`
}

var labelValues = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)

// dashboardTargets returns the queries of the rendered dashboard's panels and variables.
func dashboardTargets(t *testing.T) (targets []target) {
	t.Helper()
	var dashboard struct {
		Panels     []struct{ Targets []target }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	for _, configMap := range chart.Objects[*corev1.ConfigMap](render(t)) {
		if configMap.Labels["grafana_dashboard"] == "1" {
			require.NoError(t, json.Unmarshal([]byte(configMap.Data["bootlace.json"]), &dashboard))
		}
	}
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		targets = append(targets, panel.Targets...)
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			targets = append(targets, target{Expr: labelValues.ReplaceAllString(variable.Query, `$1{$2!=""}`)})
		}
	}
	return targets
}
