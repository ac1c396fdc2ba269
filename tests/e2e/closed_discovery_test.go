//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// proxyCRD has the shape of OpenShift's.
const proxyCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: proxies.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: Proxy, plural: proxies}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: &settings
              type: object
              properties: {httpProxy: {type: string}, httpsProxy: {type: string}, noProxy: {type: string}}
            status: *settings
`

// clusterProxy has a spec that leads nowhere: only its status counts.
const clusterProxy = `
apiVersion: config.openshift.io/v1
kind: Proxy
metadata: {name: cluster}
spec: {httpsProxy: "http://loopback.lab.test:1"}
`

func TestProxyAndCAAreDiscoveredAndFollowed(t *testing.T) {
	n := closeNetwork(t)
	first, second := n.Proxies[0], n.Proxies[1]
	firstRequests, secondRequests := watchProxy(t, first), watchProxy(t, second)
	crd := n.create(t, proxyCRD)
	proxy := n.create(t, clusterProxy)
	n.pointAt(t, proxy, first)
	n.values.TrustedCA = chart.TrustedCA{}
	n.Upgrade(n.values)
	n.injectCA(t)
	_, others := splitNodes(n.Cluster)
	node := others[0]
	image := newImage(t, n.Cluster, "")

	pool := n.hookedPool(image.Digest, 1, node)

	n.awaitStaged(image.Digest, node)
	n.assertBootlaceUsed(t, firstRequests(), node)
	containers := n.containers(t)

	// The hook gets through the first proxy, and then refuses this image.
	setPaused(pool, false)
	assert.Contains(t, pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonNodeDegraded), "exited with code 1")
	assert.Contains(t, firstRequests(), lab.ProxyRequest{Client: n.onlyHookPod(t).Status.PodIP, Target: n.HookHost()})
	assert.False(t, n.NodeObject(t, node).Spec.Unschedulable)
	n.Await("the failed Job is kept, without the credentials", func(t *assert.CollectT) {
		contents := strings.Join(n.Contents(t, n.hookNamespace), " ")
		assert.Contains(t, contents, "job.batch/before-")
		assert.NotContains(t, contents, "secret/")
	})
	setPaused(pool, true)

	require.NoError(t, n.RotateOSRegistryCA(t.Context()))
	require.NoError(t, n.PutTrustedCA(t.Context())) // for the other tests
	image = newImage(t, n.Cluster, "")
	n.pointAt(t, proxy, second)
	n.Await("the controller has gone the new way, and met a CA that it does not know", func(c *assert.CollectT) {
		require.NotEmpty(c, secondRequests())
		message := labtest.RequireReason(c, pool.Get(c).Status.Conditions, v1alpha1.ConditionDegraded, v1alpha1.ReasonTagResolutionError)
		assert.Contains(c, message, "certificate")
	})
	firstRequests = watchProxy(t, first)
	n.injectCA(t)

	n.awaitStaged(image.Digest, node)
	n.assertBootlaceUsed(t, secondRequests(), node)
	assert.ElementsMatch(t, containers, n.containers(t), "no pod has restarted")
	setPaused(pool, false)
	pool.AwaitDeployed(image.Digest)
	n.assertHooksUsed(t, secondRequests(), image.Digest, node)
	assert.Empty(t, firstRequests())

	// Without the API there is no proxy, and no complaint.
	require.NotEmpty(t, holders(t, node, rootUID, second.Password, "/run/bootlace"))
	require.NoError(t, n.Client.Delete(t.Context(), crd))
	n.Await("the CRD is gone", func(t *assert.CollectT) {
		assert.True(t, apierrors.IsNotFound(n.Client.Get(n.Context(), client.ObjectKeyFromObject(crd), crd)))
	})
	n.Await("the host has forgotten the proxy", func(c *assert.CollectT) {
		assert.Empty(c, holders(t, node, rootUID, second.Password, "/run/bootlace"))
	})
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Image = nil })
	n.values.Controller.ExtraArgs = []string{"--tag-resolution-interval=1h"} // for a new pod
	n.Upgrade(n.values)
	pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonHealthy)
	pool.Delete()
	n.assertControllerLogIsClean(t)
}

// create makes an object once its kind is served. It is gone when the test ends.
func (n *closedNetwork) create(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	var object unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte(manifest), &object))
	n.Await(object.GetName()+" exists", func(t *assert.CollectT) { assert.NoError(t, n.Client.Create(n.Context(), &object)) })
	n.Cleanup(func(ctx context.Context) { assert.NoError(t, client.IgnoreNotFound(n.Client.Delete(ctx, &object))) })
	return &object
}

// pointAt writes the Proxy's status, as OpenShift's network operator would.
func (n *closedNetwork) pointAt(t *testing.T, object client.Object, proxy *lab.Proxy) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"status":{"httpProxy":%[1]q,"httpsProxy":%[1]q,"noProxy":".svc,localhost"}}`, proxy.URL())
	require.NoError(t, n.Client.Status().Patch(t.Context(), object, client.RawPatch(types.MergePatchType, patch)))
}

// injectCA fills the ConfigMap that asks for it, as that operator would too.
func (n *closedNetwork) injectCA(t *testing.T) {
	t.Helper()
	var asking corev1.ConfigMapList
	require.NoError(t, n.Client.List(t.Context(), &asking, client.MatchingLabels{"config.openshift.io/inject-trusted-cabundle": "true"}))
	require.Len(t, asking.Items, 1)
	asking.Items[0].Data = map[string]string{"ca-bundle.crt": string(n.OSRegistry.CA.CertPEM)}
	require.NoError(t, n.Client.Update(t.Context(), &asking.Items[0]))
}

func (n *closedNetwork) onlyHookPod(t *testing.T) corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	require.NoError(t, n.Client.List(t.Context(), &pods, client.InNamespace(n.hookNamespace)))
	require.Len(t, pods.Items, 1)
	return pods.Items[0]
}

// containers returns the IDs of the controller's container and of the one daemon's.
func (n *closedNetwork) containers(t *testing.T) (ids []string) {
	t.Helper()
	for _, component := range []string{v1alpha1.ComponentController, v1alpha1.ComponentDaemon} {
		pods := n.Pods(t, component)
		require.Len(t, pods, 1)
		id := n.Container(t, &pods[0]).ContainerID
		require.NotEmpty(t, id)
		ids = append(ids, id)
	}
	return ids
}

func (n *closedNetwork) assertControllerLogIsClean(t *testing.T) {
	t.Helper()
	pods := n.Pods(t, v1alpha1.ComponentController)
	require.Len(t, pods, 1)
	logs, err := n.PodLogs(lab.Namespace)
	require.NoError(t, err)
	var text strings.Builder
	for _, log := range logs {
		if strings.Contains(log.Name, string(pods[0].UID)) {
			text.WriteString(log.Text)
		}
	}
	assert.Contains(t, text.String(), "level=INFO")
	assert.NotRegexp(t, `level=(WARN|ERROR)| err(or)?=`, text.String())
}
