//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/hack/chart"
	"bootlace/hack/release"
	"bootlace/tests/framework/lab/labtest"
	"bootlace/tests/framework/manual"
)

// runbook has the commands of "Rotate a password". Its last step, to revoke the old one, is in words.
type runbook struct {
	*labtest.Cluster
	t      *testing.T
	reader manual.Reader
}

func readRunbook(t *testing.T, c *labtest.Cluster) runbook {
	t.Helper()
	dir := t.TempDir()
	_, err := release.BuildPlugin(t.Context(), dir)
	require.NoError(t, err)
	return runbook{c, t, manual.Reader{T: t, Dir: dir, Patience: 10 * time.Minute, Path: []string{dir, filepath.Dir(c.KubectlPath)}, Env: []string{"KUBECONFIG=" + c.Kubeconfig}}}
}

// follow reports whether its reader comes to the last step.
func (r runbook) follow(login labtest.Login) (revoke bool, said string) {
	r.t.Helper()
	r.reader.Save("auth.json", r.AuthFile(login))
	said, err := r.reader.Try(strings.Join(manual.Blocks(r.t, "tasks/rotate-a-password.md"), ""))
	return err == nil, said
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
