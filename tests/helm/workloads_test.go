package helm_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
	"bootlace/hack/chart"
)

func TestArgumentsParseWithTheRealFlags(t *testing.T) {
	manifest := render(t, chart.Values{
		TrustedCA:  chart.TrustedCA{ConfigMap: "corp-ca", Key: "root.pem"},
		Controller: chart.Component{ExtraArgs: []string{"--tag-resolution-interval", "1m"}},
		Daemon:     chart.Component{ExtraArgs: []string{"--bootc-poll-interval=30s"}},
	})

	controller := controllerOptions(t, manifest)
	assert.True(t, controller.LeaderElect)
	assert.Equal(t, release.Namespace, controller.Namespace)
	assert.Equal(t, manifest.Daemon().Spec.ServiceAccountName, controller.DaemonServiceAccount)
	assert.Equal(t, "corp-ca", controller.TrustedCAConfigMap)
	assert.Equal(t, "root.pem", controller.TrustedCAKey)
	assert.Equal(t, time.Minute, controller.TagResolutionInterval)

	daemon := daemonOptions(t, manifest)
	assert.Equal(t, "node-1", daemon.NodeName)
	assert.Equal(t, 30*time.Second, daemon.BootcPollInterval)
}

func TestExtraArgumentsArriveAsWritten(t *testing.T) {
	const text = "/a: $(NODE_NAME) $$ {{ .Release.Name }} \"b\" \\ #c\n- d"
	extra := chart.Component{ExtraArgs: []string{"--kubeconfig=" + text}}
	manifest := render(t, chart.Values{Controller: extra, Daemon: extra})

	assert.Equal(t, text, controllerOptions(t, manifest).Kubeconfig)
	assert.Equal(t, text, daemonOptions(t, manifest).Kubeconfig)
}

func TestProbesFollowTheirFlag(t *testing.T) {
	for args, port := range map[string]int32{
		"":                                  8081,
		"--health-probe-bind-address=:9440": 9440,
		"-health-probe-bind-address 0.0.0.0:9441": 9441,
		"--health-probe-bind-address=0":           0,
	} {
		manifest := render(t, chart.Values{Controller: chart.Component{ExtraArgs: strings.Fields(args)}})
		container := manifest.Controller().Spec.Containers[0]
		if port == 0 {
			assert.Nil(t, container.LivenessProbe)
			assert.Nil(t, container.ReadinessProbe)
			continue
		}
		require.Len(t, container.Ports, 1, args)
		assert.Equal(t, port, container.Ports[0].ContainerPort, args)
		assert.Equal(t, container.Ports[0].Name, container.LivenessProbe.HTTPGet.Port.String(), args)
	}
}

func TestValuesOverrideTheReleasedImage(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	released, err := sourceChart(t).Package("1.2.3", "r.example:5000/bootlace:1.2.3@"+digest)
	require.NoError(t, err)

	for override, want := range map[chart.Image]string{
		{}:                                      "r.example:5000/bootlace:1.2.3@" + digest,
		{Repository: "m.example:443/b"}:         "m.example:443/b:1.2.3@" + digest,
		{Tag: "dev"}:                            "r.example:5000/bootlace:dev",
		{Tag: digest}:                           "r.example:5000/bootlace@" + digest,
		{Repository: "m.example/b", Tag: "1.0"}: "m.example/b:1.0",
	} {
		manifest, err := released.Render(release, chart.Values{Image: override})
		require.NoError(t, err)
		assert.Equal(t, want, manifest.Controller().Spec.Containers[0].Image)
		assert.Equal(t, want, manifest.Daemon().Spec.Containers[0].Image)
	}
}

// Kubernetes refuses to change a selector, so other ones would fail every upgrade.
func TestSelectorsAreFrozen(t *testing.T) {
	frozen := func(component string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"bootc.dev/component": component}}
	}
	for _, settings := range []chart.Settings{chart.Values{}, everyValue(t)} {
		manifest := render(t, settings)
		assert.Equal(t, frozen("controller"), chart.Objects[*appsv1.Deployment](manifest)[0].Spec.Selector)
		assert.Equal(t, frozen("daemon"), chart.Objects[*appsv1.DaemonSet](manifest)[0].Spec.Selector)
		assert.Equal(t, v1alpha1.ComponentController, manifest.Controller().Labels[v1alpha1.ComponentLabel])
		assert.Equal(t, v1alpha1.ComponentDaemon, manifest.Daemon().Labels[v1alpha1.ComponentLabel])
		assert.Equal(t, map[string]string{v1alpha1.ManagedLabel: "true"}, manifest.Daemon().Spec.NodeSelector)
	}
}

func TestPlacementAndMetadataReachThePods(t *testing.T) {
	defaults, manifest := render(t, chart.Values{}).Controller().Spec, render(t, everyValue(t))
	controller, daemon := manifest.Controller(), manifest.Daemon()

	assert.Equal(t, map[string]string{"kubernetes.io/os": "linux", "role": "infra"}, controller.Spec.NodeSelector)
	assert.Equal(t, slices.Concat(defaults.Tolerations, []corev1.Toleration{{Key: "infra", Operator: "Exists"}}), controller.Spec.Tolerations)
	assert.NotNil(t, controller.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	assert.Equal(t, "infra", controller.Spec.PriorityClassName)
	assert.Empty(t, daemon.Spec.PriorityClassName)

	assert.Subset(t, controller.Labels, map[string]string{"team": "platform", "tier": "1e3"})
	assert.Subset(t, daemon.Labels, map[string]string{"team": "no"})
	assert.Equal(t, map[string]string{"note": "a: {{ b }}\n# c"}, controller.Annotations)
	assert.Equal(t, map[string]string{"scrape": "false"}, daemon.Annotations)
	assert.Equal(t, map[string]string{"owner": "a"}, chart.Objects[*appsv1.Deployment](manifest)[0].Annotations)
	assert.Equal(t, map[string]string{"owner": "b"}, chart.Objects[*appsv1.DaemonSet](manifest)[0].Annotations)
}

func TestTheDaemonNeedsNoPodNetwork(t *testing.T) {
	manifest := render(t, everyValue(t))
	pod := manifest.Daemon().Spec
	assert.True(t, pod.HostNetwork)
	assert.Equal(t, corev1.DNSDefault, pod.DNSPolicy)
	assert.Empty(t, pod.Containers[0].Ports)
	assert.Equal(t, "https://[fd00::1]:6443", daemonOptions(t, manifest).APIServer)
	assert.Empty(t, daemonOptions(t, render(t, chart.Values{})).APIServer)

	for _, address := range []string{"https://127.0.0.1:6443", "https://api.corp.example/"} {
		assert.Equal(t, address, daemonOptions(t, render(t, chart.Values{Daemon: chart.Component{APIServer: address}})).APIServer)
	}
	for _, address := range []string{"http://api", "api:6443", "https://", "https://api/k8s", "https://me@api", "https://api:0", "https://api:65536"} {
		_, err := sourceChart(t).Render(release, chart.Values{Daemon: chart.Component{APIServer: address}})
		assert.ErrorContains(t, err, "apiServer", address)
	}
}

func TestEachCriticalClassHasAQuotaThatLimitsNothing(t *testing.T) {
	for values, want := range map[chart.ValuesFile][]string{
		"":                           {"ops system-cluster-critical", "ops system-node-critical"},
		"daemon: {namespace: nodes}": {"ops system-cluster-critical", "nodes system-node-critical"},
		everyValue(t):                nil,
	} {
		var scopes []string
		for _, quota := range chart.Objects[*corev1.ResourceQuota](render(t, values)) {
			assert.Empty(t, quota.Spec.Hard)
			scopes = append(scopes, quota.Namespace+" "+strings.Join(quota.Spec.ScopeSelector.MatchExpressions[0].Values, ","))
		}
		assert.ElementsMatch(t, want, scopes)
	}
}

func TestAnUpgradeThatReusesValuesGetsTheSafeDefaults(t *testing.T) {
	manifest, err := withDefaults(t, readFile(t, "testdata/values-0.1.0.yaml")).Render(release, chart.Values{})
	require.NoError(t, err)
	assert.Equal(t, render(t, chart.Values{}).YAML, manifest.YAML)
	assert.Equal(t, "system-cluster-critical", manifest.Controller().Spec.PriorityClassName)
}

func TestNothingKeepsTheControllerOnANodeThatItDrains(t *testing.T) {
	manifest := render(t, chart.ValuesFile(`controller: {replicas: 2, affinity: {nodeAffinity: {
		preferredDuringSchedulingIgnoredDuringExecution: [{weight: 50, preference: {}}]}}}`))
	assert.NotContains(t, manifest.YAML, "kind: PodDisruptionBudget")
	preferred := manifest.Controller().Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	require.Len(t, preferred, 2)
	assert.EqualValues(t, 50, preferred[0].Weight)

	var node corev1.Node
	marks.Cordon(&node, marks.Slot{})
	assert.Contains(t, node.Labels, preferred[1].Preference.MatchExpressions[0].Key)
	assert.Equal(t, corev1.NodeSelectorOpDoesNotExist, preferred[1].Preference.MatchExpressions[0].Operator)
}

func TestSeveralReplicasAreSpreadAcrossNodes(t *testing.T) {
	for values, want := range map[chart.ValuesFile]int32{"": 1, "controller: {replicas: 0}": 0, "controller: {replicas: 3}": 3} {
		deployment := chart.Objects[*appsv1.Deployment](render(t, values))[0].Spec
		assert.Equal(t, want, *deployment.Replicas, values)
		if want > 1 {
			spread := deployment.Template.Spec.TopologySpreadConstraints
			require.Len(t, spread, 1)
			assert.Equal(t, corev1.LabelHostname, spread[0].TopologyKey)
			assert.Equal(t, deployment.Selector, spread[0].LabelSelector)
		}
	}
}

func TestControllerIsRestrictedWithNoFixedUser(t *testing.T) {
	pod := render(t, everyValue(t)).Controller().Spec

	assert.Equal(t, &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}, pod.SecurityContext)
	assert.Equal(t, &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}, pod.Containers[0].SecurityContext)
}

func TestDaemonMountsWhatTheControllerWrites(t *testing.T) {
	pod := render(t, chart.Values{}).Daemon().Spec
	mounted := map[string]corev1.VolumeSource{}
	for _, mount := range pod.Containers[0].VolumeMounts {
		assert.Empty(t, mount.SubPath)
		for _, volume := range pod.Volumes {
			if volume.Name == mount.Name {
				mounted[mount.MountPath] = volume.VolumeSource
			}
		}
	}

	secret, bundle := mounted[pullsecret.MountPath].Secret, mounted[cabundle.MountPath].ConfigMap
	require.NotNil(t, secret)
	require.NotNil(t, bundle)
	assert.Equal(t, pullsecret.SecretName, secret.SecretName)
	assert.Equal(t, cabundle.ConfigMapName, bundle.Name)
	assert.Equal(t, new(true), secret.Optional)
	assert.Equal(t, new(true), bundle.Optional)
	assert.Equal(t, &corev1.SecretVolumeSource{SecretName: pullsecret.GlobalSecretName, Optional: new(true), DefaultMode: new(int32(0o400))},
		mounted[pullsecret.GlobalMountPath].Secret)
	assert.Equal(t, &corev1.SecretVolumeSource{SecretName: proxy.SecretName, Optional: new(true), DefaultMode: new(int32(0o400))},
		mounted[proxy.MountPath].Secret)
}

func TestUninstallKeepsTheCRDs(t *testing.T) {
	crds := chart.Objects[*apiextensionsv1.CustomResourceDefinition](render(t, chart.Values{}))

	require.Len(t, crds, 2)
	for _, crd := range crds {
		assert.Equal(t, "keep", crd.Annotations["helm.sh/resource-policy"], crd.Name)
	}
}

func TestCRDsCanBeLeftOut(t *testing.T) {
	manifest := render(t, chart.ValuesFile("crds: {install: false}"))
	assert.Empty(t, chart.Objects[*apiextensionsv1.CustomResourceDefinition](manifest))
}
