//go:build e2e && linux

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const (
	updateTimer = "bootc-fetch-apply-updates.timer"
	undoTimer   = "bootlace-undo.timer"
)

func TestDeletingThePoolLeavesHostsAsTheyWere(t *testing.T) {
	c := labtest.Use(t)
	c.KeepPromises(invariants.Rules{})
	password := newLogin(t, c, pullSecret)
	image := newImage(t, c, "")
	filesBefore := map[string]string{}
	for _, node := range c.Nodes {
		require.Equal(t, "loaded active", timerState(t, node))
		filesBefore[node.Name] = configurationFiles(c, node)
	}

	pool := c.CreatePool("workers", pausedPool(c, c.Nodes...))

	for _, node := range c.Nodes {
		c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
		assert.Equal(t, "masked inactive", timerState(t, node), node.Name)
		assertLogin(t, c, node, password)
		deployment := staged(t, node)
		require.NotNil(t, deployment, node.Name)
		assert.Equal(t, image.Digest, deployment.Digest, node.Name)
		assert.True(t, deployment.Locked, "%s, with bootc %s, has not locked its stage", node.Name, node.Release)
	}

	pool.Delete()

	// A daemon can still change its host while it stops.
	c.Await("the daemons are gone", func(t *assert.CollectT) { assert.Empty(t, c.Pods(t, v1alpha1.ComponentDaemon)) })
	assert.Empty(t, c.NodeMarks(t))
	var bootcNodes v1alpha1.BootcNodeList
	require.NoError(t, c.Client.List(t.Context(), &bootcNodes))
	assert.Empty(t, bootcNodes.Items)
	for _, node := range c.Nodes {
		assert.Equal(t, "loaded active", timerState(t, node), node.Name)
		assert.Nil(t, staged(t, node), node.Name)
		assert.Empty(t, c.Output(node, "find", "/run/ostree", "/run/bootlace", "-mindepth", "1"), node.Name)
		assert.Empty(t, c.Output(node, "systemctl", "list-units", "--all", "--no-legend", "bootlace*"), node.Name)
		assert.Equal(t, filesBefore[node.Name], configurationFiles(c, node), node.Name)
	}
}

func TestHostsFollowTheSourceSecret(t *testing.T) {
	c := labtest.Use(t)
	c.KeepPromises(invariants.Rules{})
	newImage(t, c, "")
	awaitLogin := func(password string) {
		c.Await("the hosts have the Secret's password", func(t *assert.CollectT) {
			for _, node := range c.Nodes {
				assertLogin(t, c, node, password)
			}
		})
	}
	first := newLogin(t, c, pullSecret)
	pool := c.CreatePool("workers", pausedPool(c, c.Nodes...))
	awaitLogin(first)

	awaitLogin(newLogin(t, c, pullSecret))

	source := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: pullSecret.Namespace, Name: pullSecret.Name}}
	require.NoError(t, c.Client.Delete(t.Context(), source))
	c.Await("the hosts have no auth file", func(t *assert.CollectT) {
		for _, node := range c.Nodes {
			_, err := os.Stat(authFile(node))
			assert.ErrorIs(t, err, fs.ErrNotExist)
		}
	})
	pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonSecretError)
}

func TestDownloadOutlivesTheDaemonAndDBus(t *testing.T) {
	c := labtest.Use(t)
	c.KeepPromises(invariants.Rules{})
	node := c.Nodes[0]
	newLogin(t, c, pullSecret)
	image := newImage(t, c, "")
	setFaults(t, c, node, fakebootc.Faults{PullDelay: time.Hour})
	downloads := func(t require.TestingT) int {
		journal, err := node.Journal(c.Context(), "--output=cat", "_PID=1")
		require.NoError(t, err)
		count := 0
		for line := range strings.Lines(journal) {
			if strings.HasPrefix(line, "Started ") && strings.Contains(line, " switch ") && strings.Contains(line, image.Digest) {
				count++
			}
		}
		return count
	}
	c.CreatePool("workers", pausedPool(c, node))
	c.Await("the download runs", func(t *assert.CollectT) { assert.Equal(t, 1, downloads(t)) })

	old := runningDaemon(c, node)
	since := fmt.Sprintf("--since=@%d", time.Now().Unix())
	require.NoError(t, c.Client.Delete(t.Context(), &old))
	c.Await("a new daemon has called off the old one's undo timer", func(t *assert.CollectT) {
		journal, err := node.Journal(c.Context(), "--output=cat", "--unit="+undoTimer, since)
		require.NoError(t, err)
		assert.Contains(t, journal, "Stopped "+undoTimer)
	})
	time.Sleep(3 * time.Second) // to show that it leaves the download alone
	c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaging)
	c.Await("the new daemon reports the progress", func(t *assert.CollectT) {
		half := &v1alpha1.DownloadProgress{Bytes: fakebootc.ImageBytes / 2, TotalBytes: fakebootc.ImageBytes}
		assert.Equal(t, half, c.BootcNode(t, node).Status.Download)
	})
	c.Output(node, "systemctl", "restart", "dbus")
	require.NoError(t, node.SetFaults(t.Context(), fakebootc.Faults{}))

	c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	deployment := staged(t, node)
	require.NotNil(t, deployment)
	assert.Equal(t, image.Digest, deployment.Digest)
	assert.True(t, deployment.Locked)
	assert.Equal(t, 1, downloads(t))
	assert.Nil(t, c.BootcNode(t, node).Status.Download)
}

// runningDaemon waits until the only daemon is that of the node.
func runningDaemon(c *labtest.Cluster, node *lab.Node) (pod corev1.Pod) {
	c.Await("one daemon runs", func(t *assert.CollectT) {
		pods := c.Pods(t, v1alpha1.ComponentDaemon)
		require.Len(t, pods, 1)
		pod = pods[0]
		assert.Equal(t, node.Name, pod.Spec.NodeName)
		assert.Equal(t, corev1.PodRunning, pod.Status.Phase)
	})
	return pod
}

func timerState(t *testing.T, node *lab.Node) string {
	t.Helper()
	output, err := node.Output(t.Context(), "systemctl", "show", "--value", "--property=LoadState,ActiveState", updateTimer)
	require.NoError(t, err)
	return strings.Join(strings.Fields(output), " ")
}

// configurationFiles lists the files by which a lasting change to the host would be made.
func configurationFiles(c *labtest.Cluster, node *lab.Node) string {
	return c.Output(node, "sh", "-c", `find /etc /run/systemd/system ! -type d -printf '%p %s %l\n' | sort`)
}

func authFile(node *lab.Node) string { return filepath.Join(node.Host().Root, "run/ostree/auth.json") }

func assertLogin(t require.TestingT, c *labtest.Cluster, node *lab.Node, password string) {
	content, err := os.ReadFile(authFile(node))
	require.NoError(t, err)
	assert.JSONEq(t, string(c.OSRegistry.DockerConfig(registryUser, password)), string(content), node.Name)
	info, err := os.Stat(authFile(node))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode(), node.Name)
}
