//go:build e2e && linux

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const (
	rootUID   = "0"
	nobodyUID = "65534"
)

func TestRolloutWithHooksInAClosedNetwork(t *testing.T) {
	c := labtest.Use(t)
	c.Upgrade(privateImageValues(t, c))
	c.Await("the pull secrets are beside the release", func(t *assert.CollectT) {
		assert.NoError(t, c.Client.Get(c.Context(), client.ObjectKey{Namespace: lab.Namespace, Name: "bootc-pull-secrets"}, &corev1.Secret{}))
	})
	n := closeNetwork(t)
	proxy := n.Proxies[0]
	requests := watchProxy(t, proxy)
	n.values.Proxy.HTTPSProxy = proxy.URL()
	n.Upgrade(n.values)
	image := newImage(t, n.Cluster, "")
	setFaults(t, n.Cluster, n.Nodes[0], fakebootc.Faults{PullDelay: time.Hour})

	pool := n.hookedPool("", 2, n.Nodes...)

	assertPasswordIsRootsAlone(t, n, n.Nodes[0], image.Digest, proxy.Password)
	require.NoError(t, n.Nodes[0].SetFaults(t.Context(), fakebootc.Faults{}))
	n.awaitStaged(image.Digest, n.Nodes...)
	n.assertBootlaceUsed(t, requests(), n.Nodes...)
	assert.NotContains(t, n.Contents(t, lab.Namespace), "secret/bootc-pull-secrets", "it has moved with the daemons")

	setPaused(pool, false)
	pool.AwaitDeployed(image.Digest)
	for _, node := range n.Nodes {
		assert.Equal(t, image.Digest, currentBoot(t, node).Digest, node.Name)
	}
	n.assertHooksUsed(t, requests(), image.Digest, n.Nodes...)
	n.awaitOnly(n.hookNamespace, "cronjob.batch/before", "cronjob.batch/after",
		"role.rbac.authorization.k8s.io/bootlace-controller-hooks", "rolebinding.rbac.authorization.k8s.io/bootlace-controller-hooks")

	before := observe(t, n.Cluster)
	moveDaemons(t, n, pool)
	deleteHookNamespace(t, n, pool)
	assert.Equal(t, before.hosts, observe(t, n.Cluster).hosts, "no node has rebooted, or is cordoned")
}

// assertPasswordIsRootsAlone looks round a host as an unprivileged user, while a download's unit exists.
func assertPasswordIsRootsAlone(t *testing.T, n *closedNetwork, node *lab.Node, digest, password string) {
	t.Helper()
	var properties string
	n.Await("the download runs", func(t *assert.CollectT) {
		var err error
		properties, err = node.Output(n.Context(), asUser(nobodyUID, "systemctl", "show", "*")...)
		require.NoError(t, err)
		assert.Positive(t, strings.Count(properties, digest), "no unit names the image")
	})
	assert.Zero(t, strings.Count(properties, password), "a unit's properties have the password")
	processes := n.Output(node, asUser(nobodyUID, "sh", "-c", "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ || true")...)
	assert.Contains(t, processes, digest)
	assert.NotContains(t, processes, password)
	assert.NotEmpty(t, holders(t, node, rootUID, password, "/run/bootlace"))
	assert.Empty(t, holders(t, node, nobodyUID, password, "/etc", "/run", "/tmp", "/var"))
}

// moveDaemons changes daemon.namespace, and has the new daemons download an image.
func moveDaemons(t *testing.T, n *closedNetwork, pool labtest.Pool) {
	t.Helper()
	old := n.values.Daemon.Namespace
	require.Subset(t, n.Contents(t, old), []string{
		"secret/bootc-pull-secrets", "secret/bootc-image-pull", "secret/bootc-proxy", "configmap/bootc-trusted-ca",
	})
	n.values.Daemon.Namespace = newNamespace(t, n.Cluster, "daemons")

	n.Upgrade(n.values)

	n.awaitOnly(old)
	setPaused(pool, true)
	image := newImage(t, n.Cluster, "")
	pool.Refresh()
	n.awaitStaged(image.Digest, n.Nodes...)
}

// deleteHookNamespace resumes a rollout, and deletes the namespace while its first hook runs.
func deleteHookNamespace(t *testing.T, n *closedNetwork, pool labtest.Pool) {
	t.Helper()
	slow := n.CreateHook(n.hookNamespace, "slow", n.hookImage, "-wait=1h")
	pool.Edit(func(pool *v1alpha1.BootcNodePool) {
		pool.Spec.Hooks.PreDrain, pool.Spec.Rollout.Paused, pool.Spec.Rollout.MaxUnavailable = slow, false, new(intstr.FromInt32(1))
	})
	n.Await("the hook runs", func(t *assert.CollectT) {
		var pods corev1.PodList
		require.NoError(t, n.Client.List(n.Context(), &pods, client.InNamespace(n.hookNamespace), client.MatchingFields{"status.phase": "Running"}))
		assert.Len(t, pods.Items, 1)
	})
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.hookNamespace}}
	deleted := time.Now()

	require.NoError(t, n.Client.Delete(t.Context(), namespace))

	n.Await("the namespace is gone", func(t *assert.CollectT) {
		err := n.Client.Get(n.Context(), client.ObjectKeyFromObject(namespace), namespace)
		assert.True(t, apierrors.IsNotFound(err), "error: %v; conditions: %v", err, namespace.Status.Conditions)
	})
	n.Await("the pool says why it has stopped", func(t *assert.CollectT) {
		message := labtest.RequireReason(t, pool.Get(t).Status.Conditions, v1alpha1.ConditionDegraded, v1alpha1.ReasonNodeDegraded)
		assert.Regexp(t, "failed its preDrain hook: Job "+n.hookNamespace+"/[^;]*(with its namespace|is being deleted)", message)
		assert.Regexp(t, "^[^;]*deleted", message, "the first node's hook was the one that ran")
	})
	time.Sleep(5 * time.Second) // to show that the controller does not spin
	assertFewAttempts(t, n, deleted)
}

// assertFewAttempts bounds the controller's requests in the hooks' namespace, of each verb and resource.
func assertFewAttempts(t *testing.T, n *closedNetwork, since time.Time) {
	t.Helper()
	requests, err := n.Requests()
	require.NoError(t, err)
	attempts := map[string]int{}
	for _, request := range requests {
		if request.Time.After(since) && request.Object.Namespace == n.hookNamespace &&
			strings.HasPrefix(request.User.Name, "system:serviceaccount:"+lab.Namespace+":") {
			attempts[request.Verb+" "+request.Object.Resource]++
		}
	}
	t.Logf("requests in the %.0f s since the namespace was deleted: %v", time.Since(since).Seconds(), attempts)
	require.NotEmpty(t, attempts)
	for attempt, count := range attempts {
		assert.LessOrEqual(t, count, 20, attempt)
	}
}
