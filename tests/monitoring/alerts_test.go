// Package monitoring tests the metrics, the alerts and the dashboard with a real Prometheus.
package monitoring

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/hack/chart"
	"bootlace/hack/tools"
	"bootlace/tests/framework/sandbox"
)

// requireTool skips the test where a tool cannot be had, except in CI.
func requireTool(t *testing.T, err error) {
	t.Helper()
	if (errors.Is(err, tools.ErrNoMicromamba) || errors.Is(err, tools.ErrNoPromtool)) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// render returns the chart with its alerts and its dashboard.
func render(t *testing.T) *chart.Manifest {
	t.Helper()
	source, err := chart.LoadSource()
	require.NoError(t, err)
	manifest, err := source.Render(sandbox.Release, chart.ValuesFile(
		`metrics: {enabled: true, dashboard: {enabled: true}, prometheusRule: {enabled: true, docsURL: "https://git.example/docs/"}}`))
	require.NoError(t, err)
	return manifest
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	rules, err := render(t).Spec("PrometheusRule")
	require.NoError(t, err)
	minutes, weeks := readFile(t, "testdata/alerts.yaml"), readFile(t, "testdata/weeks.yaml")
	cases, page := minutes+weeks, readFile(t, "../../docs/reference/monitoring.md")

	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		name := alert[1]
		assert.Contains(t, cases, "- {alertname: "+name+",", "no case has it quiet")
		assert.Contains(t, cases, "troubleshooting.md#"+strings.ToLower(name)+"\n", "no case has it fire")
		assert.Contains(t, page, "["+name+"](../troubleshooting.md#"+strings.ToLower(name)+")")
	}

	path, err := tools.Promtool(t.Context())
	requireTool(t, err)
	promtool := exec.CommandContext(t.Context(), path, "test", "rules", "minutes.yaml", "weeks.yaml")
	promtool.Dir = t.TempDir()
	for name, content := range map[string]string{"rules.yaml": string(rules), "minutes.yaml": minutes, "weeks.yaml": weeks} {
		require.NoError(t, os.WriteFile(filepath.Join(promtool.Dir, name), []byte(content), 0o600))
	}
	output, err := promtool.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
