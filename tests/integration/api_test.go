package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/tools"
)

// tryPool shows a pool's spec to the API server, which stores nothing, and returns what it would have stored.
func (f *fixture) tryPool(spec string) (v1alpha1.BootcNodePool, error) {
	f.t.Helper()
	document := poolManifest(f.name, "{"+spec+"}")
	var object unstructured.Unstructured
	require.NoError(f.t, yaml.Unmarshal([]byte(document), &object))
	var stored v1alpha1.BootcNodePool
	if err := f.Client.Create(f.ctx, &object, client.DryRunAll); err != nil {
		return stored, err
	}
	return stored, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &stored)
}

func TestTheAPIServerRefusesNonsense(t *testing.T) {
	f := newFixture(t)
	nonsense := map[string][]string{
		"rollout.maxUnavailable":          {`0`, `-1`, `"abc"`, `"150%"`, `"0%"`, `"-5%"`, `"2"`, `""`, `1.5`, `4294967297`},
		"rollout.maxStaging":              {`0`, `-1`},
		"rollout.drainTimeoutSeconds":     {`-1`, `"5m"`},
		"rollout.rebootTimeoutSeconds":    {`0`, `-1`},
		"rollout.minReadySeconds":         {`-1`},
		"rollout.maxFailures":             {`0`, `101`},
		"rollout.onFailure":               {`Rollback`},
		"rollout.canary":                  {`{nodes: -1}`, `{nodes: 101}`, `{nodes: 0, soakSeconds: 60}`, `{soakSeconds: -1}`},
		"rollout.healthGate":              {`{mode: Off}`, `{readySeconds: -1}`, `{readySeconds: 86401}`, `{timeoutSeconds: 0}`, `{timeoutSeconds: "10m"}`},
		"globalPullSecret.kubeletRestart": {`Always`},
		"rollout.topologyKey":             {`"a zone"`},
		"rollout.after":                   {`[""]`, `[a, a]`},
		"rollout.windows":                 {`[{start: "22:00"}]`, `[{start: "10pm", end: "04:00"}]`, `[{start: "22:00", end: "22:00"}]`, `[{days: [Friday], start: "22:00", end: "04:00"}]`},
		"rollout.freezes":                 {`[{from: "2028-01-03T00:00:00Z", until: "2027-12-20T00:00:00Z"}]`, `[{from: "soon", until: "later"}]`},
		"disruption.drain":                {`{onBlocked: Ignore}`, `{mode: Skip}`, `{waitFor: "app=batch"}`},
		"disruption.rebootPolicy":         {`Never`, `""`},
		"image.ref":                       {`""`, `"https://registry.example/os"`, `"registry.example/os stable"`, `"--apply"`, `"registry.example/os@sha256:abc"`},
	}
	refuses := func(field, spec string) {
		_, err := f.tryPool(spec)
		if assert.True(t, apierrors.IsInvalid(err), "%s: got %v", spec, err) {
			assert.ErrorContains(t, err, "spec."+field)
		}
	}
	for field, values := range nonsense {
		parent, child, _ := strings.Cut(field, ".")
		for _, value := range values {
			refuses(field, fmt.Sprintf("nodeSelector: {matchLabels: {role: none}}, %s: {%s: %s}", parent, child, value))
		}
	}
	refuses("nodeSelector", "")
	refuses("image.approvedDigest", "nodeSelector: {matchLabels: {role: none}}, image: {ref: registry.example/os, approvedDigest: latest}")
	_, err := f.tryPool("nodeSelector: {matchLabels: {role: none}}, disruption: {drain: {onBlocked: Force}}")
	assert.ErrorContains(t, err, "needs rollout.drainTimeoutSeconds")
	refuses("image.ref", "nodeSelector: {matchLabels: {role: none}}, image: {}")
	refuses("pullSecretRef.namespace", "nodeSelector: {matchLabels: {role: none}}, pullSecretRef: {namespace: Team_A, name: os-pull}")
	refuses("pullSecretRef.namespace", "nodeSelector: {matchLabels: {role: none}}, pullSecretRef: {name: os-pull}")
	refuses("pullSecretRef.name", "nodeSelector: {matchLabels: {role: none}}, pullSecretRef: {namespace: team-a, name: ../other}")
}

func TestTheAPIServerAcceptsEveryFormThatMakesSense(t *testing.T) {
	f := newFixture(t)
	digest := "@sha256:" + strings.Repeat("a", 64)
	for _, field := range []string{
		`rollout: {maxUnavailable: 3}`, `rollout: {maxUnavailable: "1%"}`, `rollout: {maxUnavailable: "100%"}`,
		`rollout: {drainTimeoutSeconds: 0}`, `disruption: {rebootPolicy: AllowSoftReboot}`,
		`rollout: {canary: {nodes: 0}}`, `rollout: {canary: {soakSeconds: 60}}`, `rollout: {healthGate: {mode: NodeReady}}`, `rollout: {healthGate: {readySeconds: 0}}`,
		`disruption: {drain: {mode: None}}`, `disruption: {drain: {waitFor: {matchLabels: {app: batch}}}}`,
		`image: {ref: "registry.example:5000/team/os:v1.2_rc-1"}`, `image: {ref: "[2001:db8::1]:5000/os:stable"}`,
		`image: {ref: "registry.example/os` + digest + `"}`, `image: {ref: "registry.example/os:stable` + digest + `"}`,
	} {
		_, err := f.tryPool("nodeSelector: {matchLabels: {role: none}}, " + field)
		assert.NoError(t, err, field)
	}
}

func TestAPoolsDefaults(t *testing.T) {
	f := newFixture(t)
	stored, err := f.tryPool("nodeSelector: {matchLabels: {role: none}}")
	require.NoError(t, err)
	assert.Equal(t, v1alpha1.BootcNodePoolSpec{
		NodeSelector:     metav1.LabelSelector{MatchLabels: map[string]string{"role": "none"}},
		GlobalPullSecret: v1alpha1.GlobalPullSecretSpec{KubeletRestart: v1alpha1.KubeletRestartAuto},
		Rollout: v1alpha1.RolloutSpec{
			MaxUnavailable: new(intstr.FromInt32(1)), RebootTimeoutSeconds: 1800, MaxFailures: 1, OnFailure: v1alpha1.Halt,
			Canary:     &v1alpha1.Canary{Nodes: 1},
			HealthGate: v1alpha1.HealthGate{Mode: v1alpha1.HealthGatePods, ReadySeconds: new(int32(30)), TimeoutSeconds: 600},
		},
		Disruption: v1alpha1.DisruptionSpec{
			RebootPolicy: v1alpha1.RebootOnly,
			Drain:        v1alpha1.DrainSpec{Mode: v1alpha1.DrainEvict, OnBlocked: v1alpha1.BlockedWait, DeleteEmptyDirData: new(true)},
		},
	}, stored.Spec)
	assert.EqualValues(t, -1, stored.Status.ObservedGeneration, "a new pool must not look finished")
}

func TestAZeroThatDiffersFromItsDefaultOutlivesAnUpdateFromGo(t *testing.T) {
	pool := newFixture(t).createPool(withoutImage, noCanary, podsReadyFor(0))
	pool.set(paused)
	rollout := pool.object().Spec.Rollout
	assert.Equal(t, v1alpha1.NoCanary, rollout.Canary.Nodes)
	assert.Contains(t, pool.manifest(), `"canary":{"nodes":0}`)
	assert.Zero(t, *rollout.HealthGate.ReadySeconds)
}

func TestACanaryFromGoThatNamesNoNumberIsOneNode(t *testing.T) {
	pool := newFixture(t).createPool(withoutImage, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Canary = &v1alpha1.Canary{} })
	assert.EqualValues(t, 1, pool.object().Spec.Rollout.Canary.Nodes)
}

// specBeforeTheHealthGate is a pool's spec with all the defaults that commit ebe7c9f stored.
const specBeforeTheHealthGate = `{
  "nodeSelector": {"matchLabels": {%q: %q}},
  "image": {"ref": %q, "approval": "Automatic"},
  "pullSecretRef": {"namespace": %q, "name": %q},
  "globalPullSecret": {"enabled": false, "kubeletRestart": "Rolling"},
  "rollout": {"maxUnavailable": 2, "drainTimeoutSeconds": 0, "rebootTimeoutSeconds": 1800, "minReadySeconds": 0, "maxFailures": 1, "onFailure": "Halt"},
  "disruption": {"rebootPolicy": "RebootOnly", "drain": {"onBlocked": "Wait", "deleteEmptyDirData": true, "deleteUnmanagedPods": false}}
}`

// The lab's upgrade test has a pool that the last release itself has stored.
func TestAPoolFromBeforeTheHealthGateGetsItAndKeepsItsOwnSettings(t *testing.T) {
	f := newFixture(t)
	f.addNodes(2)
	f.rules.MaxUnavailable = 2
	release := f.holdShutdowns()
	image := f.push("2.0")
	name := f.name + "-old"
	stored := fmt.Sprintf(specBeforeTheHealthGate, fixtureLabel, f.name, f.repository.Name+":stable", f.secret.Namespace, f.secret.Name)
	pool := f.applyPool(name, f.saveFile(poolManifest(name, stored)))

	spec := pool.object().Spec
	assert.Equal(t, v1alpha1.KubeletRestartRolling, spec.GlobalPullSecret.KubeletRestart)
	assert.Equal(t, v1alpha1.HealthGatePods, spec.Rollout.HealthGate.Mode)
	assert.Equal(t, v1alpha1.DrainEvict, spec.Disruption.Drain.Mode)
	pool.awaitState(v1alpha1.ReasonRolloutInProgress, "rebooting", "waiting for the canaries")
	release()
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
}

func TestEverySampleApplies(t *testing.T) {
	f := newFixture(t)
	root, err := tools.Root()
	require.NoError(t, err)

	require.NoError(t, client.IgnoreAlreadyExists(f.Client.Create(f.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "storage"}})))
	// The samples name registries that are not ours to contact, so nothing is stored.
	output, err := f.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", filepath.Join(root, "config", "samples"))
	require.NoError(t, err, output)
	assert.Contains(t, output, "bootcnodepool.node.bootc.dev/")
}

func TestASelectorThatMakesNoSenseChangesNothing(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	pool := f.createPool(withoutImage)
	n.awaitCredentials(f.passwords[0])

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.NodeSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "role", Operator: metav1.LabelSelectorOpIn}}
	})
	pool.awaitHealth(v1alpha1.ReasonInvalidSpec, "spec.nodeSelector")
	f.consistently("the node stays in the pool", func() bool { return n.bootcNode() != nil && n.credentials() != "" })
}

func TestKubectlShowsWhatMatters(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	f.push("2.0")
	pool := f.createPool(paused)
	pool.awaitState(v1alpha1.ReasonPaused, "staged, but")

	pools, err := f.kubectl("get", "bnp", pool.name)
	require.NoError(t, err, pools)
	assert.Regexp(t, `NAME +NODES +UPDATED +UPDATING +DEGRADED +STATE +HEALTH +AGE\n\S+ +1 +0 +0 +0 +Paused +Healthy `, pools)

	nodes, err := f.kubectl("get", "bn", n.Name)
	require.NoError(t, err, nodes)
	assert.Regexp(t, `NAME +POOL +STATE +HEALTH +BOOTED +STAGED +AGE\n\S+ +`+pool.name+` +Staged +Healthy +1.0 +2.0 `, nodes)

	explained, err := f.kubectl("explain", "bootcnodepool.spec.rollout.maxUnavailable")
	require.NoError(t, err, explained)
	assert.Contains(t, explained, "out of service")
}
