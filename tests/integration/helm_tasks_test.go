//go:build e2e

package integration

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/hack/tools"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/manual"
	"bootlace/tests/framework/sandbox"
)

// admin follows the manual's tasks, in a cluster of one node, with the chart in its registry.
type admin struct {
	manual.Reader
	u    *user
	node *sandbox.Node
	os   *sandbox.Repository
}

func newAdmin(t *testing.T, helm string) *admin {
	t.Helper()
	u := newUser(t, helm)
	node, err := u.AddNode(t.Context(), sandbox.NodeConfig{Name: "worker", Labels: map[string]string{"node-restriction.kubernetes.io/role": "storage"}})
	require.NoError(t, err)
	a := &admin{Reader: newReader(t, u.Cluster, filepath.Dir(u.program)), u: u, node: node, os: u.Registry.Repository("inside/os")}
	a.Reader = a.With("CHART=oci://"+u.Registry.Repository("charts/bootlace").Name, "VERSION=999.0.0", "NODE="+node.Name, "SSL_CERT_FILE="+a.Dir+"/ca.pem")
	a.Save("ca.pem", u.Registry.CA.CertPEM)
	a.Save("auth.json", u.Registry.Repository("private").SetPassword(rand.Text()))
	a.Run(fmt.Sprintf("helm push %s oci://%s/charts", localChart(t).path, u.Registry.Host))
	return a
}

func (a *admin) push(repository *sandbox.Repository, tag, version string) (digest string) {
	a.T.Helper()
	image, err := repository.Push(a.T.Context(), tag, osimage.Spec{Version: version})
	require.NoError(a.T, err)
	return "DIGEST=" + image.Digest
}

// install gives the release the registry's CA.
func (a *admin) install() {
	a.T.Helper()
	a.Run(`kubectl create namespace bootlace-system
		kubectl -n bootlace-system create configmap ca --from-file=ca-bundle.crt=ca.pem
		helm install bootlace "$CHART" --version "$VERSION" -n bootlace-system --wait --set trustedCA.configMap=ca`)
}

func (a *admin) applyWorkers(rollout string) {
	a.T.Helper()
	a.Save("pool.yaml", []byte(poolManifest("workers", fmt.Sprintf(
		"{nodeSelector: {matchLabels: {kubernetes.io/hostname: worker}}, image: {ref: %q}, rollout: {%s}}", a.os.Name+":stable", rollout))))
	a.Run("kubectl apply -f pool.yaml")
}

// awaitBoots waits for the versions that the host has booted since it was installed.
func (a *admin) awaitBoots(versions ...string) {
	a.T.Helper()
	require.EventuallyWithT(a.T, func(t *assert.CollectT) {
		boots, err := a.node.Host.Journal()
		require.NoError(t, err)
		var booted []string
		for _, boot := range boots[1:] {
			booted = append(booted, boot.Version)
		}
		assert.Equal(t, versions, booted)
	}, timeout, helmPollInterval)
}

func TestHelmTasksOfANightOnCall(t *testing.T) {
	a := newAdmin(t, tools.Helm4)
	a.install()
	a.push(a.os, "stable", "2.0")
	a.applyWorkers("")
	a.Run("kubectl bootlace wait workers")
	a.Follow("tasks/reboot.md")
	a.awaitBoots("2.0", "2.0")

	a.applyWorkers(`freezes: [{from: "2000-01-01T00:00:00Z", until: "2999-01-01T00:00:00Z"}]`)
	fix := a.With(a.push(a.os, "stable", "3.0"))
	fix.Follow("tasks/ship-a-fix.md")
	a.awaitBoots("2.0", "2.0", "3.0")

	stop := manual.Blocks(t, "tasks/stop-a-bad-image.md")
	fix.Run(stop[:2]...)
	a.awaitBoots("2.0", "2.0", "3.0", "2.0")
	require.NoError(t, a.node.Host.SetFaults(fakebootc.Faults{FallsBack: true}))
	fix.Run(stop[2:]...)
	a.applyWorkers("")

	a.Run(`kubectl wait bootcnodepool/workers --timeout=2m --for='jsonpath={.status.conditions[?(@.type=="Degraded")].reason}=RolloutHalted'`)
	rescue := manual.Blocks(t, "tasks/rescue.md")
	assert.Contains(t, a.Run(rescue[:2]...), "came back on another")
	require.NoError(t, a.node.Host.SetFaults(fakebootc.Faults{}))
	a.Run(rescue[2:]...)
	a.awaitBoots("2.0", "2.0", "3.0", "2.0", "2.0", "3.0")
	assert.Positive(t, a.u.pool().Spec.Disruption.WatchdogSeconds)
}

func TestHelmTasksFromCredentialsToUninstall(t *testing.T) {
	a := newAdmin(t, tools.Helm3)
	notifier, err := buildNotifier()
	require.NoError(t, errors.Join(err, a.u.AddProgram(notifier)))
	a.install()
	a.push(a.os, "stable", "2.0")
	a.applyWorkers("")
	a.Follow("tasks/pod-credentials.md")
	assert.Equal(t, "platform-pull", a.u.pool().Status.SyncedSecrets.Platform.Name)

	var messages atomic.Int64
	receiver := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { messages.Add(1) }))
	serving, err := a.u.Registry.CA.Server("127.0.0.1")
	require.NoError(t, err)
	receiver.TLS = &tls.Config{Certificates: []tls.Certificate{serving.TLS()}}
	receiver.StartTLS()
	defer receiver.Close()
	a.With("WEBHOOK=" + receiver.URL).Follow("tasks/notifications.md")
	assert.EqualValues(t, 1, messages.Load())

	assert.Contains(t, a.Follow("tasks/upgrade.md"), "Controller:  999.0.0")
	a.Follow("tasks/uninstall.md")
	a.awaitBoots("2.0")
	assert.Empty(t, a.node.Host.Leftovers())

	a.Follow("tasks/gitops.md")
	a.Run("kubectl -n bootlace-system rollout status deployment/bootlace-controller")
}

func TestHelmTasksOfAStorageClusterWithNoInternet(t *testing.T) {
	a := newAdmin(t, tools.Helm4)
	a.Follow("tasks/install.md")

	registry := a.u.Registry
	a.push(registry.Repository("outside/os"), "stable", "2.0")
	a.push(registry.Repository("outside/bootlace"), "999.0.0", "any")
	inside := registry.Repository("inside/bootlace")
	a.With("OUTSIDE="+registry.Host+"/outside", "INSIDE="+registry.Host+"/inside", "PROXY=http://127.0.0.1:1").Follow("tasks/no-internet.md")
	assert.Contains(t, a.Run("kubectl bootlace version"), inside.Name)

	sample, err := os.ReadFile("../../config/samples/storage.yaml")
	require.NoError(t, err)
	mine := strings.NewReplacer("registry.example/prod/os", a.os.Name, "namespace: team-a, name: os-pull", "namespace: bootlace-system, name: inside-pull")
	a.Save("storage.yaml", []byte(mine.Replace(string(sample))))
	a.Follow("tasks/storage.md")
	a.awaitBoots("2.0")
	assert.NoError(t, a.u.Client.Get(t.Context(), client.ObjectKey{Namespace: "bootlace-nodes", Name: "bootc-image-pull"}, &corev1.Secret{}))
}

// otherCRD stands for one of bootc-operator's, which is not run here.
const otherCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: bootcnodepools.node.bootc.dev}, spec: {
  group: node.bootc.dev, scope: Cluster, names: {plural: bootcnodepools, kind: BootcNodePool},
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestHelmTakesOverThePoolsOfBootcOperator(t *testing.T) {
	a := newAdmin(t, tools.Helm3)
	a.Save("crd.yaml", []byte(otherCRD))
	a.Run("kubectl apply -f crd.yaml; kubectl wait --for=condition=Established -f crd.yaml")
	a.push(a.os, "stable", "2.0")
	a.applyWorkers("maxUnavailable: 2, paused: false, drainTimeoutSeconds: 300")

	move := manual.Blocks(t, "tasks/from-bootc-operator.md")
	a.Run(move[:2]...)
	a.install()
	a.Run(move[2:]...)
	a.awaitBoots("2.0")
	assert.EqualValues(t, 300, a.u.pool().Spec.Rollout.DrainTimeoutSeconds)
}
