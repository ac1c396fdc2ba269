package helm_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"sigs.k8s.io/yaml"

	"bootlace/hack/chart"
)

const chartDir = "../../" + chart.SourceDir

var valuesSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	return jsonschema.Compile(chartDir + "/values.schema.json")
})

func parseValues(t *testing.T, file chart.ValuesFile) chartutil.Values {
	t.Helper()
	values, err := chartutil.ReadValues([]byte(file))
	require.NoError(t, err)
	return values
}

func checkSchema(t *testing.T, file chart.ValuesFile) error {
	t.Helper()
	schema, err := valuesSchema()
	require.NoError(t, err)
	return schema.Validate(parseValues(t, file).AsMap())
}

// settingPaths returns the path of every value that the reference page lists.
func settingPaths(t *testing.T) []string {
	t.Helper()
	var paths []string
	for line := range strings.Lines(readFile(t, "../../docs/reference/values.md")) {
		if rest, ok := strings.CutPrefix(line, "| `"); ok {
			path, _, _ := strings.Cut(rest, "`")
			paths = append(paths, path)
		}
	}
	require.NotEmpty(t, paths)
	return paths
}

func TestEveryValueHasAnEffect(t *testing.T) {
	t.Parallel()
	all := render(t, everyValue(t)).YAML
	for _, path := range settingPaths(t) {
		if path == "proxy.existingSecret" {
			continue // It excludes its neighbours: see TestProxyComesFromOneSecret.
		}
		if path == "metrics.enabled" {
			continue // Its neighbours need it: see TestMetricsAreOffUntilEnabled.
		}
		values := parseValues(t, everyValue(t))
		group, keys := values, strings.Split(path, ".")
		for _, key := range keys[:len(keys)-1] {
			group, _ = group.Table(key)
		}
		require.Contains(t, group, keys[len(keys)-1], "add %s to testdata/every-value.yaml", path)
		delete(group, keys[len(keys)-1])
		without, err := yaml.Marshal(values)
		require.NoError(t, err)
		assert.NotEqual(t, all, render(t, chart.ValuesFile(without)).YAML, "%s changes nothing", path)
	}
}

// changedDefaults has the first release's defaults where they differ from today's.
// An upgrade with --reuse-values keeps them.
const changedDefaults chart.Set = "daemon.resources.requests.memory=32Mi"

// withDefaults returns the chart with another values.yaml, as --reuse-values does.
func withDefaults(t *testing.T, defaults string) *chart.Chart {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(chartDir)))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "values.yaml"), []byte(defaults), 0o600))
	loaded, err := chart.Load(dir)
	require.NoError(t, err)
	return loaded
}

func TestAbsentAndNullValuesTakeTheirDefaults(t *testing.T) {
	first := readFile(t, "testdata/first-values.yaml")
	reused, err := withDefaults(t, first).Render(release, chart.Values{})
	require.NoError(t, err)
	assert.Equal(t, render(t, changedDefaults).YAML, reused.YAML)

	// Unset resources are no resources; every other value falls back.
	want := render(t, chart.Set("controller.resources=null,daemon.resources=null")).YAML
	nulls := chart.Set(strings.Join(settingPaths(t), "=null,") + "=null")
	for _, settings := range []chart.Settings{chart.Values{}, nulls, chart.Set("crds=null,globalPullSecret=null,proxy=null,registry=null,controller=null,daemon=null,metrics=null")} {
		manifest, err := withDefaults(t, "{}").Render(release, settings)
		require.NoError(t, err)
		assert.Equal(t, want, manifest.YAML, settings)
	}
}

func TestWorksAsASubchart(t *testing.T) {
	child, err := loader.LoadArchive(bytes.NewReader(sourceChart(t).Archive))
	require.NoError(t, err)
	parent := &helmchart.Chart{Metadata: &helmchart.Metadata{APIVersion: "v2", Name: "platform", Version: "1.0.0"}}
	parent.AddDependency(child)
	path, err := chartutil.Save(parent, t.TempDir())
	require.NoError(t, err)
	umbrella, err := chart.Load(path)
	require.NoError(t, err)

	manifest, err := umbrella.Render(release, chart.Set("global.region=eu,other=1,bootlace.pullSecretNamespaces={team-a}"))
	require.NoError(t, err)
	assert.ElementsMatch(t, render(t, chart.Set("pullSecretNamespaces={team-a}")).Objects, manifest.Objects)
}

func TestValuesOfBootcOperatorWork(t *testing.T) {
	const values chart.ValuesFile = `
nameOverride: bootc-operator
crds: {install: true}
image: {repository: r.example/bootlace, tag: "", pullPolicy: ""}
imagePullSecrets: [{name: login}]
pullSecretNamespaces: [team-a]
controller:
  extraArgs: [--leader-elect, "--health-probe-bind-address=:9440", --tag-resolution-interval=1m, --allow-insecure-registry]
daemon: {extraArgs: [--bootc-poll-interval=1m]}`

	require.NoError(t, checkSchema(t, values))
	manifest := render(t, values)
	assert.True(t, controllerOptions(t, manifest).AllowInsecureRegistry)
	assert.Equal(t, "1m0s", daemonOptions(t, manifest).BootcPollInterval.String())
}

func TestSchemaAndHelmRefuseBadValues(t *testing.T) {
	require.NoError(t, checkSchema(t, everyValue(t)))
	for values, message := range map[chart.ValuesFile]string{
		`pullSecretNamespace: [a]`:                   `'pullSecretNamespace' not allowed`,
		`controller: {replica: 2}`:                   `'replica' not allowed`,
		`daemon: {resources: {limit: {}}}`:           `'limit' not allowed`,
		`pullSecretNamespaces: team-a`:               `'/pullSecretNamespaces': got string`,
		`pullSecretNamespaces: [null]`:               `'/pullSecretNamespaces/0': got null`,
		`pullSecretNamespaces: [-123]`:               `'/pullSecretNamespaces/0': minimum`,
		`imagePullSecrets: [login]`:                  `'/imagePullSecrets/0': got string`,
		`controller: {extraArgs: --v=1}`:             `'/controller/extraArgs': got string`,
		`controller: {replicas: -1}`:                 `'/controller/replicas': minimum`,
		`crds: {install: "false"}`:                   `'/crds/install': got string`,
		`image: {pullPolicy: always}`:                `'/image/pullPolicy': value must be one of`,
		`daemon: {namespace: Nodes}`:                 `'/daemon/namespace'`,
		`proxy: {noProxy: [a, b]}`:                   `'/proxy/noProxy': got array`,
		`registry: {pollInterval: 300}`:              `'/registry/pollInterval': got number`,
		`registry: {pollInterval: 500ms}`:            `'/registry/pollInterval'`,
		`registry: {pollInterval: 0s}`:               `'/registry/pollInterval'`,
		`registry: {insecure: true}`:                 `'/registry/insecure': got boolean`,
		`registry: {mirrors: [{source: a}]}`:         `missing property 'mirror'`,
		`metrics: {port: 443}`:                       `'/metrics/port': minimum`,
		`metrics: {prometheusRule: {docsURL: docs}}`: `'/metrics/prometheusRule/docsURL'`,
		`image: {tag: 1.10}`:                         `'/image/tag': value must be 'in quotes`,
		`daemon: {podAnnotations: {a: yes}}`:         `'/daemon/podAnnotations/a': value must be 'in quotes`,
	} {
		assert.Error(t, checkSchema(t, values), values)
		_, err := sourceChart(t).Render(release, values)
		assert.ErrorContains(t, err, message, values)
	}
}

func TestContradictoryValuesStopTheRender(t *testing.T) {
	for values, message := range map[chart.ValuesFile]string{
		`image: {repository: "r.example/b:v1.0"}`:                      `move that to image.tag`,
		`trustedCA: {configMap: bootc-trusted-ca}`:                     `give your ConfigMap another name`,
		`controller: {extraArgs: [--namespace=a]}`:                     `use Helm's --namespace`,
		`controller: {extraArgs: [--daemon-namespace=a]}`:              `use the value daemon.namespace`,
		`daemon: {namespace: 007}`:                                     `daemon.namespace: YAML gave the number 7`,
		`proxy: {httpsProxy: a, existingSecret: b}`:                    `proxy.httpsProxy and proxy.existingSecret cannot both be set`,
		`proxy: {noProxy: a, existingSecret: b}`:                       `proxy.noProxy and proxy.existingSecret cannot both be set`,
		`proxy: {existingSecret: bootc-proxy}`:                         `give your Secret another name`,
		`imagePullSecrets: [{name: bootc-image-pull}]`:                 `give your Secret another name`,
		`controller: {replicas: 2, extraArgs: [--leader-elect=false]}`: `all would act at once`,
		`metrics: {prometheusRule: {enabled: true}}`:                   `metrics.prometheusRule.enabled needs metrics.enabled`,
		`metrics: {enabled: true, port: 8081}`:                         `the controller's probes use 8081`,
		`commonLabels: {bootc.dev/component: a}`:                       `commonLabels may not set bootc.dev/component`,
		`controller: {podLabels: {bootc.dev/component: daemon}}`:       `controller.podLabels may not set bootc.dev/component`,
		`daemon: {podLabels: {app.kubernetes.io/name: a}}`:             `daemon.podLabels may not set app.kubernetes.io/name`,
	} {
		_, err := sourceChart(t).Render(release, values)
		assert.ErrorContains(t, err, message, values)
	}
}
