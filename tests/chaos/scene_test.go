//go:build e2e && linux

package chaos

import (
	"crypto/rand"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const tag = "stable"

var (
	poolSecret   = v1alpha1.SecretReference{Namespace: "team-a", Name: "os-pull"}
	globalSecret = v1alpha1.SecretReference{Namespace: lab.Namespace, Name: "platform-pull"}
)

// scene is one pool of all nodes, under a workload, and what has been asked of it so far.
type scene struct {
	*labtest.Cluster
	t    *testing.T
	pool labtest.Pool
	// images are the digests that the tag has had, oldest first.
	images                 []string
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

func newScene(t *testing.T) *scene {
	s := &scene{Cluster: labtest.Use(t), t: t}
	s.Patience = patience
	s.poolLogin, s.globalLogin = s.createLogin(poolSecret, s.OSRegistry), s.createLogin(globalSecret, s.PrivateRegistry)

	node, own := s.Nodes[0], s.NewLogin(s.PrivateRegistry.Alias("own"), "own")
	s.ownLogins = map[*lab.Node][]labtest.Login{node: {own}}
	require.NoError(t, os.WriteFile(node.KubeletCredentials(), s.AuthFile(own), 0o640))

	values := installed
	values.GlobalPullSecret = chart.GlobalPullSecret{SecretRef: new(globalSecret)}
	s.Upgrade(values)
	s.RunWorkload("web", 3, 2)
	return s
}

// createPool also takes it through a first rollout, in peace.
func (s *scene) createPool() {
	s.pushImage()
	s.pool = s.CreatePool("workers", v1alpha1.BootcNodePoolSpec{
		NodeSelector:     labtest.Only(s.Nodes...),
		Image:            &v1alpha1.ImageSpec{Ref: s.OSImage(tag)},
		PullSecretRef:    new(poolSecret),
		GlobalPullSecret: v1alpha1.GlobalPullSecretSpec{Enabled: true, KubeletRestart: v1alpha1.KubeletRestartRolling},
	})
	s.awaitConverged()
}

func (s *scene) createLogin(secret v1alpha1.SecretReference, registry *lab.Registry) *rotatingLogin {
	login := &rotatingLogin{registry: registry}
	login.current = s.newAccount(login)
	login.source = s.CreateSource(secret, login.current)
	return login
}

func (s *scene) newAccount(login *rotatingLogin) labtest.Login {
	account := labtest.Login{Key: login.registry.Host, User: fmt.Sprint("robot-", login.rotations), Password: rand.Text()}
	require.NoError(s.t, login.registry.SetPassword(account.User, account.Password))
	return account
}

// rotate keeps the old account valid, as the runbook says to.
func (s *scene) rotate(login *rotatingLogin) {
	login.rotations++
	login.old, login.current = append(login.old, login.current), s.newAccount(login)
	login.source.Set(login.current)
}

// revokeOldLogins ends the runbook. Any later pull with one of them fails.
func (s *scene) revokeOldLogins() {
	for _, login := range []*rotatingLogin{s.poolLogin, s.globalLogin} {
		for _, account := range login.old {
			require.NoError(s.t, login.registry.SetPassword(account.User, ""))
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

func (s *scene) describeHosts(t require.TestingT) map[string]string {
	hosts := map[string]string{}
	for _, node := range s.Nodes {
		description, err := node.Output(s.Context(), "sh", "-c", describeHost)
		require.NoError(t, err)
		hosts[node.Name] = description
	}
	return hosts
}

// requireNothingLeft checks P5, once the pool is gone.
func (s *scene) requireNothingLeft(untouched map[string]string) {
	// A daemon can still change its host while it stops.
	s.Await("the daemons are gone", func(t *assert.CollectT) { assert.Empty(t, s.Pods(t, v1alpha1.ComponentDaemon)) })
	var bootcNodes v1alpha1.BootcNodeList
	require.NoError(s.t, s.Client.List(s.Context(), &bootcNodes))
	require.Empty(s.t, bootcNodes.Items)
	require.Empty(s.t, s.NodeMarks(s.t))
	require.Equal(s.t, untouched, s.describeHosts(s.t))
	s.Say("All marks and host files are as they were")
}
