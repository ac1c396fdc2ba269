//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// closedNetwork is the lab with no direct way to the OS registry, private images of
// Bootlace and the hooks, and a namespace each for the release, the daemon and the hooks.
type closedNetwork struct {
	*labtest.Cluster
	t *testing.T
	// values are all that the release needs but a proxy.
	values                   chart.Values
	hookNamespace, hookImage string
	watcher                  *invariants.Watcher
}

// closeNetwork sets all that up until the test ends. The test gives the release its values.
func closeNetwork(t *testing.T) *closedNetwork {
	t.Helper()
	c := labtest.Use(t)
	awaitNoDaemons(c)
	n := &closedNetwork{Cluster: c, t: t, values: privateImageValues(t, c), hookNamespace: newNamespace(t, c, "hooks")}
	n.values.HookNamespaces = []string{n.hookNamespace}
	n.values.Daemon.Namespace = newNamespace(t, c, "daemons")
	n.hookImage = c.PrivateRegistry.Name("hook:1")
	require.NoError(t, c.PushWorkload(t.Context(), c.PrivateRegistry, "hook:1"))
	newLogin(t, c)
	n.enforce(t, n.hookNamespace, "restricted")
	n.enforce(t, lab.Namespace, "restricted")
	c.Cleanup(func(context.Context) { n.enforce(t, lab.Namespace, "privileged") })

	require.NoError(t, c.CloseNetwork(t.Context()))
	c.Cleanup(func(ctx context.Context) { assert.NoError(t, c.OpenNetwork(ctx)) })
	for _, node := range c.Nodes {
		_, err := node.Output(t.Context(), "skopeo", "inspect", "--raw", "docker://"+c.OSImage(ownName(t)))
		require.ErrorContains(t, err, "connection refused")
	}
	return n
}

func newNamespace(t *testing.T, c *labtest.Cluster, prefix string) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-"}}
	require.NoError(t, c.Client.Create(t.Context(), namespace))
	return namespace.Name
}

// enforce sets a namespace's Pod Security level.
func (n *closedNetwork) enforce(t *testing.T, namespace, level string) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":%q}}}`, level)
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
	require.NoError(t, n.Client.Patch(n.Context(), object, client.RawPatch(types.MergePatchType, patch)))
}

// hookedPool is a paused pool whose two hooks each fetch a page from the OS
// registry. Its preDrain hook then refuses that digest, if one is given.
func (n *closedNetwork) hookedPool(refused string, budget int, nodes ...*lab.Node) labtest.Pool {
	n.watcher = n.KeepPromises(invariants.Rules{MaxUnavailable: budget})
	spec := pausedPool(n.t, n.Cluster, nodes...)
	spec.Rollout.MaxUnavailable, spec.Rollout.Canary = new(intstr.FromInt(budget)), &v1alpha1.Canary{Nodes: v1alpha1.NoCanary}
	fetch := "-fetch=https://" + n.HookHost() + "/"
	spec.Hooks.PreDrain = n.CreateHook(n.hookNamespace, "before", n.hookImage, fetch, "-fail-if=BOOTLACE_NEW_DIGEST="+refused)
	spec.Hooks.PostReboot = n.CreateHook(n.hookNamespace, "after", n.hookImage, fetch)
	return n.CreatePool("workers", spec)
}

func (n *closedNetwork) awaitStaged(digest string, nodes ...*lab.Node) {
	n.Await("the image is staged", func(t *assert.CollectT) {
		for _, node := range nodes {
			require.True(t, n.BootcNode(t, node).Status.Staged.Is(digest), node.Name)
		}
	})
}

// hookPods returns the last version of each pod that the hooks' namespace has had.
func (n *closedNetwork) hookPods(t *testing.T) map[string]*corev1.Pod {
	t.Helper()
	history, err := n.watcher.History(t.Context())
	require.NoError(t, err)
	pods := map[string]*corev1.Pod{}
	for _, change := range history.Changes {
		if pod, ok := change.Object.(*corev1.Pod); ok && pod.Namespace == n.hookNamespace && pod.Status.PodIP != "" {
			pods[pod.Name] = pod
		}
	}
	return pods
}

// assertHooksUsed asserts that each hook ran once for each node and that digest, and went through the proxy.
func (n *closedNetwork) assertHooksUsed(t *testing.T, requests []lab.ProxyRequest, digest string, nodes ...*lab.Node) {
	t.Helper()
	var wanted, ran []string
	for _, node := range nodes {
		wanted = append(wanted, "before "+node.Name, "after "+node.Name)
	}
	for _, pod := range n.hookPods(t) {
		container := pod.Spec.Containers[0]
		variables := map[string]string{}
		for _, variable := range container.Env {
			variables[variable.Name] = variable.Value
		}
		if variables["BOOTLACE_NEW_DIGEST"] != digest {
			continue
		}
		ran = append(ran, container.Name+" "+variables["BOOTLACE_NODE"])
		assert.Contains(t, requests, lab.ProxyRequest{Client: pod.Status.PodIP, Target: n.HookHost()}, pod.Name)
	}
	assert.ElementsMatch(t, wanted, ran)
}

// assertBootlaceUsed asserts that the controller and the hosts asked for the OS registry, and nobody for anything else.
func (n *closedNetwork) assertBootlaceUsed(t *testing.T, requests []lab.ProxyRequest, nodes ...*lab.Node) {
	t.Helper()
	controllers := n.Pods(t, v1alpha1.ComponentController)
	require.Len(t, controllers, 1)
	wanted := []lab.ProxyRequest{{Client: controllers[0].Status.PodIP, Target: n.OSRegistry.Host}}
	for _, node := range nodes {
		wanted = append(wanted, lab.ProxyRequest{Client: node.Address(), Target: n.OSRegistry.Host})
	}
	assert.Subset(t, requests, wanted)
	assert.Subset(t, wanted, requests)
}

// watchProxy returns a function that returns the proxy's requests since now.
func watchProxy(t *testing.T, proxy *lab.Proxy) func() []lab.ProxyRequest {
	t.Helper()
	before, err := proxy.Requests()
	require.NoError(t, err)
	return func() []lab.ProxyRequest {
		all, err := proxy.Requests()
		require.NoError(t, err)
		return all[len(before):]
	}
}

// awaitOnly waits until a namespace holds nothing but these objects, as KIND/NAME, and those of Kubernetes itself.
func (n *closedNetwork) awaitOnly(namespace string, objects ...string) {
	objects = slices.Concat(objects, []string{"serviceaccount/default", "configmap/kube-root-ca.crt"})
	n.Await(namespace+" holds nothing of Bootlace's", func(t *assert.CollectT) {
		assert.ElementsMatch(t, objects, n.Contents(t, namespace))
	})
}

// holders returns the files under dirs in which that user of the node can find the text.
func holders(t *testing.T, node *lab.Node, uid, text string, dirs ...string) []string {
	t.Helper()
	result, err := node.Run(t.Context(), asUser(uid, slices.Concat([]string{"grep", "-rlsF", "--devices=skip", text}, dirs)...)...)
	require.NoError(t, err)
	require.Empty(t, string(result.Stderr))
	return strings.Fields(string(result.Stdout))
}

func asUser(uid string, argv ...string) []string {
	return append([]string{"setpriv", "--reuid=" + uid, "--regid=" + uid, "--clear-groups"}, argv...)
}
