//go:build e2e && linux

package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

var (
	platformSecret   = v1alpha1.SecretReference{Namespace: lab.Namespace, Name: "platform-pull"}
	additionalSecret = v1alpha1.SecretReference{Namespace: allowedNamespace, Name: "additional-pull"}
)

func TestEveryWayOutRestoresTheKubeletsFile(t *testing.T) {
	c := labtest.Use(t)
	first, late, outsider := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	ours := c.NewLogin(newHost(c), "platform")
	replaced, foreign := c.NewLogin(ours.Key, "replaced"), c.NewLogin(newHost(c), "foreign")
	for _, node := range []*lab.Node{first, outsider} {
		require.NoError(t, os.WriteFile(node.KubeletCredentials(), c.AuthFile(replaced, foreign), 0o640))
		c.Cleanup(func(context.Context) { assert.NoError(t, os.Remove(node.KubeletCredentials())) })
	}
	original, kubelets := kubeletFiles(t, c.Nodes...), kubeletRuns(c)
	awaitWritten := func() {
		t.Helper()
		c.Await("the files have the credentials", func(t *assert.CollectT) {
			labtest.AssertLogins(t, first.KubeletCredentials(), ours, foreign)
			labtest.AssertLogins(t, late.KubeletCredentials(), ours)
		})
	}
	awaitRestored := func() {
		t.Helper()
		c.Await("the files are as they were", func(t *assert.CollectT) { assert.Equal(t, original, kubeletFiles(t, c.Nodes...)) })
	}
	outsiders, err := os.Stat(outsider.KubeletCredentials())
	require.NoError(t, err)
	c.CreateSource(platformSecret, ours)
	values := useGlobalSecret(c, chart.GlobalPullSecret{SecretRef: &platformSecret})
	spec := credentialsPool(v1alpha1.KubeletRestartNever)
	spec.NodeSelector = metav1.LabelSelector{MatchLabels: map[string]string{"role": "worker"}}

	labelAsWorker(t, c, first)
	pool := c.CreatePool("workers", spec)
	c.CreatePool("others", v1alpha1.BootcNodePoolSpec{NodeSelector: labtest.Only(outsider)})
	c.AwaitNodeReason(outsider, v1alpha1.ConditionIdle, v1alpha1.ReasonIdle)
	c.Await("the first node has the credentials", func(t *assert.CollectT) { labtest.AssertLogins(t, first.KubeletCredentials(), ours, foreign) })
	assert.NoFileExists(t, late.KubeletCredentials())

	t.Log("A node joins")
	labelAsWorker(t, c, late)
	awaitWritten()

	t.Log("The pool opts out, and in again")
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.GlobalPullSecret.Enabled = false })
	awaitRestored()
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.GlobalPullSecret.Enabled = true })
	awaitWritten()

	t.Log("The release is uninstalled and installed again, and the pool deleted")
	uninstall(t, c)
	awaitWritten()
	c.Upgrade(values)
	pool.Delete()
	assert.Equal(t, original, kubeletFiles(t, c.Nodes...))

	t.Log("The chart's value is removed, and only then does the pool opt out")
	pool = c.CreatePool("workers", spec)
	awaitWritten()
	upgradeDaemonsFirst(t, c, defaults)
	assert.Contains(t, pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonSecretError), "globalPullSecret.secretRef")
	awaitWritten()
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.GlobalPullSecret.Enabled = false })
	awaitRestored()

	now, err := os.Stat(outsider.KubeletCredentials())
	require.NoError(t, err)
	assert.Equal(t, outsiders.ModTime(), now.ModTime(), "the file outside the pool was rewritten")
	assert.Equal(t, kubelets, kubeletRuns(c), "a kubelet was restarted")
}

// newHost returns a name of the private registry for which no kubelet has credentials in its cache.
func newHost(c *labtest.Cluster) string {
	return c.PrivateRegistry.Alias(strings.ToLower(rand.Text()[:8]))
}

// useGlobalSecret gives the release that globalPullSecret, and returns its values.
func useGlobalSecret(c *labtest.Cluster, sources chart.GlobalPullSecret) chart.Values {
	values := defaults
	values.GlobalPullSecret = sources
	awaitNoDaemons(c)
	c.Upgrade(values)
	return values
}

// credentialsPool has no image: it only keeps the kubelets' credentials.
func credentialsPool(restart v1alpha1.KubeletRestart, nodes ...*lab.Node) v1alpha1.BootcNodePoolSpec {
	return v1alpha1.BootcNodePoolSpec{
		NodeSelector:     labtest.Only(nodes...),
		GlobalPullSecret: v1alpha1.GlobalPullSecretSpec{Enabled: true, KubeletRestart: restart},
	}
}

func labelAsWorker(t *testing.T, c *labtest.Cluster, node *lab.Node) {
	t.Helper()
	label := func(ctx context.Context, value string) {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"role":`+value+`}}}`))
		require.NoError(t, c.Client.Patch(ctx, c.NodeObject(t, node), patch))
	}
	label(t.Context(), `"worker"`)
	c.Cleanup(func(ctx context.Context) { label(ctx, "null") })
}

// uninstall removes the release, and waits until its pods and the merged Secret are collected.
func uninstall(t *testing.T, c *labtest.Cluster) {
	t.Helper()
	merged := client.ObjectKey{Namespace: lab.Namespace, Name: pullsecret.GlobalSecretName}
	require.NoError(t, c.Client.Get(t.Context(), merged, &corev1.Secret{}))
	require.NoError(t, chart.UninstallWithoutHooks(c.Config, lab.Release))
	c.Await("the pods and the merged Secret are collected", func(t *assert.CollectT) {
		assert.True(t, apierrors.IsNotFound(c.Client.Get(c.Context(), merged, &corev1.Secret{})))
		assert.Empty(t, c.Pods(t, v1alpha1.ComponentController))
		assert.Empty(t, c.Pods(t, v1alpha1.ComponentDaemon))
	})
	// The controller lost its account before it could give up the lease, and its successor would wait that out.
	require.NoError(t, c.Client.Delete(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: lab.Controller.Name}}))
}

// upgradeDaemonsFirst removes the global pull secret in the harder order: the daemons
// have lost the kubelet's folder before the new controller asks them to restore it.
func upgradeDaemonsFirst(t *testing.T, c *labtest.Cluster, values chart.Values) {
	t.Helper()
	unschedulable := values
	unschedulable.Controller.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10000")}
	require.NoError(t, c.Apply(t.Context(), unschedulable))
	c.Await("no daemon mounts the kubelet's folder", func(t *assert.CollectT) {
		for _, pod := range c.Pods(t, v1alpha1.ComponentDaemon) {
			for _, mount := range pod.Spec.Containers[0].VolumeMounts {
				assert.NotEqual(t, "/host/var/lib/kubelet", mount.MountPath)
			}
		}
	})
	require.FileExists(t, c.Nodes[1].KubeletCredentials(), "the file was restored too soon for this test")
	c.Upgrade(values)
}

type fileState struct {
	Content string
	Mode    fs.FileMode
}

// kubeletFiles reads config.json on those of the nodes that have one.
func kubeletFiles(t require.TestingT, nodes ...*lab.Node) map[string]fileState {
	files := map[string]fileState{}
	for _, node := range nodes {
		info, err := os.Stat(node.KubeletCredentials())
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		require.NoError(t, err)
		content, err := os.ReadFile(node.KubeletCredentials())
		require.NoError(t, err)
		files[node.Name] = fileState{Content: string(content), Mode: info.Mode()}
	}
	return files
}

// kubeletRuns returns, by node, the ID that systemd gave the kubelet at its last start.
func kubeletRuns(c *labtest.Cluster) map[string]string {
	runs := map[string]string{}
	for _, node := range c.Nodes {
		runs[node.Name] = c.Output(node, "systemctl", "show", "--value", "--property=InvocationID", "kubelet")
	}
	return runs
}
