//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/hack/chart"
	"bootlace/hack/release"
	"bootlace/tests/framework/lab/labtest"
)

// runbook is the commands of "Rotate a password", up to the step that revokes the old one.
type runbook struct {
	*labtest.Cluster
	t           *testing.T
	dir, script string
}

func readRunbook(t *testing.T, c *labtest.Cluster) runbook {
	t.Helper()
	page, err := os.ReadFile("../../docs/credentials.md")
	require.NoError(t, err)
	steps := regexp.MustCompile(`(?s)## Rotate a password\n.*?revoke the old password`).Find(page)
	r := runbook{Cluster: c, t: t, dir: t.TempDir()}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(steps, -1) {
		r.script += string(block[1])
	}
	require.NotEmpty(t, r.script)
	_, err = release.BuildPlugin(t.Context(), r.dir)
	require.NoError(t, err)
	return r
}

// follow reports whether its reader comes to the last step.
func (r runbook) follow(login labtest.Login) (revoke bool, said string) {
	r.t.Helper()
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "auth.json"), r.AuthFile(login), 0o600))
	shell := exec.CommandContext(r.Context(), "/bin/sh", "-ec", r.script)
	shell.Dir, shell.Env = r.dir, []string{"PATH=" + r.dir + ":" + filepath.Dir(r.KubectlPath), "HOME=" + r.dir, "KUBECONFIG=" + r.Kubeconfig}
	output, err := shell.CombinedOutput()
	return err == nil, string(output)
}

// requireOnlyTheRightOneGoes rotates to next, first with a slip in its password.
func (r runbook) requireOnlyTheRightOneGoes(old, next labtest.Login, assertOnHosts func(labtest.Login)) {
	r.t.Helper()
	mistyped := next
	mistyped.Password += "x"
	revoke, said := r.follow(mistyped)
	require.False(r.t, revoke, said)
	assert.Contains(r.t, said, "Revoke nothing")
	assertOnHosts(old)

	revoke, said = r.follow(next)
	require.True(r.t, revoke, said)
	assertOnHosts(next)
}

func TestTheRunbookStopsAtAWrongGlobalPassword(t *testing.T) {
	c := labtest.Use(t)
	old := c.NewLogin(newHost(c), "runbook-old")
	source := c.CreateSource(platformSecret, old)
	useGlobalSecret(c, chart.GlobalPullSecret{SecretRef: &platformSecret})
	_, nodes := splitNodes(c)
	c.CreatePool("workers", credentialsPool("", nodes...)).AwaitSynced("platform", source)

	readRunbook(t, c).requireOnlyTheRightOneGoes(old, c.NewLogin(old.Key, "runbook-next"), func(login labtest.Login) {
		for _, node := range nodes {
			labtest.AssertLogins(t, node.KubeletCredentials(), login)
		}
	})
}

func TestTheRunbookStopsAtAWrongPoolPassword(t *testing.T) {
	c := use(t, defaults)
	_, nodes := splitNodes(c)
	account := func(user string) labtest.Login {
		login := labtest.Login{Key: c.OSRegistry.Host, User: user, Password: rand.Text()}
		require.NoError(t, c.OSRegistry.SetPassword(login.User, login.Password))
		return login
	}
	old, image := account("runbook-old"), newImage(t, c, "")
	c.CreateSource(platformSecret, old)
	spec := followingPool(t, c, nodes[0])
	spec.PullSecretRef, spec.Rollout.HealthGate.ReadySeconds = &platformSecret, new(briefly)
	c.CreatePool("workers", spec).AwaitDeployed(image.Digest)

	readRunbook(t, c).requireOnlyTheRightOneGoes(old, account("runbook-next"), func(login labtest.Login) { assertLogin(t, c, nodes[0], login) })
}
