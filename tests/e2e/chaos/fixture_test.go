//go:build e2e && linux

package chaos

import (
	"crypto/rand"
	"fmt"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fixtures/signing"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const (
	tag      = "stable"
	poolName = "workers"
)

var (
	poolSecret   = v1alpha1.SecretReference{Namespace: "team-a", Name: "os-pull"}
	globalSecret = v1alpha1.SecretReference{Namespace: lab.Namespace, Name: "platform-pull"}
)

// fixture is one pool of all nodes, under a workload, and what has been asked of it so far.
type fixture struct {
	*labtest.Cluster
	t      *testing.T
	pool   labtest.Pool
	steer  func(args ...string)
	cosign *signing.Cosign
	hooks  *hookLog
	// images counts those that the tag has had.
	images int
	// rollbacks counts the boots that run no hooks.
	rollbacks int
	// boots are the digests that each node should have rebooted into, oldest first.
	boots                  []string
	poolLogin, globalLogin *rotatingLogin
	// ownLogins are those that a node's kubelet had before Bootlace came.
	ownLogins map[*lab.Node][]labtest.Login
}

// rotatingLogin is a pull Secret, and the accounts that it has held.
type rotatingLogin struct {
	registry  *lab.Registry
	source    *labtest.Source
	current   labtest.Login
	old       []labtest.Login // still valid
	rotations int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Cluster: labtest.Use(t), t: t}
	f.Timeout, f.steer, f.cosign = timeout, f.Steering(), f.newSigner()
	f.poolLogin, f.globalLogin = f.createLogin(poolSecret, f.OSRegistry), f.createLogin(globalSecret, f.PrivateRegistry)

	node, own := f.Nodes[0], f.NewLogin(f.PrivateRegistry.Alias("own"), "own")
	f.ownLogins = map[*lab.Node][]labtest.Login{node: {own}}
	require.NoError(t, os.WriteFile(node.KubeletCredentials(), f.AuthFile(own), 0o640))

	values := installed
	values.GlobalPullSecret = chart.GlobalPullSecret{SecretRef: new(globalSecret)}
	f.Upgrade(values)
	f.RunWorkload("web", 3, 2)
	return f
}

// createPool also takes it through a first rollout, in peace.
func (f *fixture) createPool() {
	f.pushImage()
	f.hooks = f.watchHooks()
	f.pool = f.CreatePool(poolName, v1alpha1.BootcNodePoolSpec{
		NodeSelector: labtest.Only(f.Nodes...),
		Image:        &v1alpha1.ImageSpec{Ref: f.OSImage(tag), Verify: &v1alpha1.Verify{PublicKeys: []string{f.cosign.PublicKey}}},
		Hooks:        f.createHooks(),
		// No disaster lasts that long, so the watchdog must always be disarmed.
		Disruption:       v1alpha1.DisruptionSpec{WatchdogSeconds: int32(timeout.Seconds())},
		PullSecretRef:    new(poolSecret),
		GlobalPullSecret: v1alpha1.GlobalPullSecretSpec{Enabled: true, KubeletRestart: v1alpha1.KubeletRestartRolling},
	})
	f.awaitConverged()
}

func (f *fixture) newSigner() *signing.Cosign {
	tunnel := httptest.NewServer(f.OSRegistry.Tunnel())
	f.t.Cleanup(tunnel.Close)
	password := rand.Text()
	require.NoError(f.t, f.OSRegistry.SetPassword("signer", password))
	cosign, err := signing.NewCosign(f.Context(), tools.Cosign3, f.t.TempDir(), f.OSRegistry.DockerConfig("signer", password), f.OSRegistry.CA.CertPEM)
	require.NoError(f.t, err)
	cosign.Env = append(cosign.Env, "HTTPS_PROXY="+tunnel.URL)
	return cosign
}

func (f *fixture) createLogin(secret v1alpha1.SecretReference, registry *lab.Registry) *rotatingLogin {
	login := &rotatingLogin{registry: registry}
	login.current = f.newAccount(login)
	login.source = f.CreateSource(secret, login.current)
	return login
}

func (f *fixture) newAccount(login *rotatingLogin) labtest.Login {
	account := labtest.Login{Key: login.registry.Host, User: fmt.Sprint("robot-", login.rotations), Password: rand.Text()}
	require.NoError(f.t, login.registry.SetPassword(account.User, account.Password))
	return account
}

// rotate keeps the old account valid, as the runbook says to.
func (f *fixture) rotate(login *rotatingLogin) {
	login.rotations++
	login.old, login.current = append(login.old, login.current), f.newAccount(login)
	login.source.Set(login.current)
}

// revokeOldLogins ends the runbook. Any later pull with one of them fails.
func (f *fixture) revokeOldLogins() {
	for _, login := range []*rotatingLogin{f.poolLogin, f.globalLogin} {
		for _, account := range login.old {
			require.NoError(f.t, login.registry.SetPassword(account.User, ""))
		}
		login.old = nil
	}
}

// describeHost prints all that Bootlace may change on a host, but for its image.
const describeHost = `
find /etc /run/systemd/system /run/ostree /run/bootlace ! -type d -printf '%p %m %s %l\n' 2>/dev/null | sort
find /var/lib/kubelet -maxdepth 1 '(' -name '*config.json*' -o -name '*bootlace*' ')' -printf '%p %m ' -exec sha256sum {} ';'
systemctl show --property=LoadState,ActiveState bootc-fetch-apply-updates.timer
systemctl list-units --all --no-legend 'bootlace*'
`

func (f *fixture) describeHosts(t require.TestingT) map[string]string {
	hosts := map[string]string{}
	for _, node := range f.Nodes {
		description, err := node.Output(f.Context(), "sh", "-c", describeHost)
		require.NoError(t, err)
		hosts[node.Name] = description
	}
	return hosts
}

// requireNothingLeft checks P5, once the pool is gone.
func (f *fixture) requireNothingLeft(untouched map[string]string) {
	// A daemon can still change its host while it stops.
	f.Await("the daemons are gone", func(t *assert.CollectT) { assert.Empty(t, f.Pods(t, v1alpha1.ComponentDaemon)) })
	var bootcNodes v1alpha1.BootcNodeList
	require.NoError(f.t, f.Client.List(f.Context(), &bootcNodes))
	require.Empty(f.t, bootcNodes.Items)
	require.Empty(f.t, f.NodeLeftovers(f.t))
	require.Equal(f.t, untouched, f.describeHosts(f.t))
	f.Say("All Nodes and host files are as they were")
}
