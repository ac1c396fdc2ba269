//go:build e2e && linux

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const (
	updateTimer = "bootc-fetch-apply-updates.timer"
	undoTimer   = "bootlace-undo.timer"
)

func TestHostsFollowTheSecretAndAreLeftAsTheyWere(t *testing.T) {
	c := use(t, defaults)
	c.KeepPromises(invariants.Rules{})
	login := newLogin(t, c)
	image := newImage(t, c, "")
	filesBefore := map[string]string{}
	for _, node := range c.Nodes {
		require.Equal(t, "loaded active", timerState(t, node))
		filesBefore[node.Name] = configurationFiles(c, node)
	}

	pool := c.CreatePool("workers", pausedPool(t, c, c.Nodes...))

	for _, node := range c.Nodes {
		c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
		assert.Equal(t, "masked inactive", timerState(t, node), node.Name)
		assertLogin(t, c, node, login)
		deployment := staged(t, node)
		require.NotNil(t, deployment, node.Name)
		assert.Equal(t, image.Digest, deployment.Digest, node.Name)
		assert.True(t, deployment.Locked, "%s, with bootc %s, has not locked its stage", node.Name, node.Release)
	}

	t.Log("The password changes")
	rotateLogin(t, c, c.Nodes...)

	t.Log("The Secret is deleted, and made again")
	source := pullSecret(t)
	require.NoError(t, c.Client.Delete(t.Context(), fixtures.PullSecret(source.Namespace, source.Name, nil)))
	c.Await("the hosts have no auth file", func(t *assert.CollectT) {
		for _, node := range c.Nodes {
			_, err := os.Stat(authFile(node))
			assert.ErrorIs(t, err, fs.ErrNotExist)
		}
	})
	pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonSecretError)
	rotateLogin(t, c, c.Nodes...)

	t.Log("The pool is deleted")
	for _, node := range c.Nodes {
		c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	}
	pool.Delete()
	awaitNoDaemons(c)
	assert.Empty(t, c.NodeLeftovers(t))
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

// rotateLogin shows that the whole way from the team's Secret to the hosts is open.
func rotateLogin(t *testing.T, c *labtest.Cluster, nodes ...*lab.Node) {
	t.Helper()
	login := newLogin(t, c)
	c.Await("the hosts have the Secret's new password", func(t *assert.CollectT) {
		for _, node := range nodes {
			assertLogin(t, c, node, login)
		}
	})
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

func assertLogin(t require.TestingT, c *labtest.Cluster, node *lab.Node, login labtest.Login) {
	content, err := os.ReadFile(authFile(node))
	require.NoError(t, err)
	assert.JSONEq(t, string(c.OSRegistry.DockerConfig(login.User, login.Password)), string(content), node.Name)
	info, err := os.Stat(authFile(node))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode(), node.Name)
}
