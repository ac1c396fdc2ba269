package helm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"bootlace/hack/chart"
)

func TestMetricsAreOffUntilEnabled(t *testing.T) {
	off := render(t, chart.Set("metrics.port=9443,metrics.tlsSecret=tls"))
	assert.Equal(t, render(t, chart.Values{}).YAML, off.YAML)
	assert.Empty(t, controllerOptions(t, off).MetricsBindAddress)
	assert.Empty(t, grantsOn(t, off, "tokenreviews"))

	// An upgrade with --reuse-values brings none of the defaults.
	const all = chart.Set("metrics.enabled=true,metrics.serviceMonitor.enabled=true,metrics.prometheusRule.enabled=true,metrics.dashboard.enabled=true")
	reused, err := withDefaults(t, readFile(t, "testdata/first-values.yaml")).Render(release, all)
	require.NoError(t, err)
	assert.Equal(t, render(t, all+","+changedDefaults).YAML, reused.YAML)
	assert.Equal(t, ":8443", controllerOptions(t, reused).MetricsBindAddress)
	assert.Contains(t, reused.YAML, "runbook: docs/troubleshooting.md#bootlacerolledback")
}

func TestTheServiceMonitorLeadsToTheControllersPortAndCertificate(t *testing.T) {
	manifest := render(t, everyValue(t))
	pod, flags := manifest.Controller(), controllerOptions(t, manifest)
	service, container := chart.Objects[*corev1.Service](manifest)[0], pod.Spec.Containers[0]

	assert.Subset(t, pod.Labels, service.Spec.Selector)
	assert.Contains(t, container.Ports, corev1.ContainerPort{Name: service.Spec.Ports[0].TargetPort.StrVal, ContainerPort: 9443})
	assert.Equal(t, ":9443", flags.MetricsBindAddress)
	assert.Equal(t, flags.MetricsCertDir, container.VolumeMounts[0].MountPath)
	assert.Equal(t, &corev1.SecretVolumeSource{SecretName: "metrics-tls", Optional: new(true)}, pod.Spec.Volumes[0].Secret)

	monitor, err := manifest.Spec("ServiceMonitor")
	require.NoError(t, err)
	assert.YAMLEq(t, `
selector: {matchLabels: {bootc.dev/component: `+service.Labels["bootc.dev/component"]+`}}
endpoints:
  - port: `+service.Spec.Ports[0].Name+`
    scheme: https
    authorization: {credentials: {name: scraper, key: token}}
    tlsConfig: {serverName: `+service.Name+`.ops.svc, ca: {secret: {name: metrics-tls, key: ca.crt}}}`, string(monitor))
}

func TestPrometheusNeverSendsItsOwnToken(t *testing.T) {
	manifest := render(t, chart.Set("metrics.enabled=true,metrics.serviceMonitor.enabled=true"))
	monitor, err := manifest.Spec("ServiceMonitor")
	require.NoError(t, err)
	secret := chart.Objects[*corev1.Secret](manifest)[0]
	assert.NotContains(t, string(monitor), "bearerTokenFile")
	assert.Contains(t, string(monitor), "name: "+secret.Name)
	assert.Equal(t, corev1.SecretTypeServiceAccountToken, secret.Type)

	var roles []string
	for _, binding := range chart.Objects[*rbacv1.ClusterRoleBinding](manifest) {
		if binding.Subjects[0].Name == secret.Annotations[corev1.ServiceAccountNameKey] {
			roles = append(roles, binding.RoleRef.Name)
		}
	}
	assert.Equal(t, []string{"bootlace-metrics-reader"}, roles)
}
