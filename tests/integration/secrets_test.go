package integration

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

// login returns a password as it stands in a Docker config.
func login(password string) string {
	return base64.StdEncoding.EncodeToString([]byte(sandbox.RegistryUser + ":" + password))
}

func (s *scene) publishedKey() string {
	return pullsecret.Key(v1alpha1.SecretReference{Namespace: s.secret.Namespace, Name: s.secret.Name})
}

// publishedEntry returns what bootc-pull-secrets has of the scene's Secret, or "".
func (s *scene) publishedEntry() string {
	s.t.Helper()
	if published := read[corev1.Secret](s, sandbox.Namespace, pullsecret.SecretName); published != nil {
		return string(published.Data[s.publishedKey()])
	}
	return ""
}

func (s *scene) setSecret(dockerConfig []byte) {
	s.t.Helper()
	update(s, s.secret.Namespace, s.secret.Name, func(secret *corev1.Secret) { secret.Data[corev1.DockerConfigJsonKey] = dockerConfig })
}

func (n *node) awaitCredentials(password string) {
	n.s.t.Helper()
	n.s.eventually(n.Name+" has the password", func() bool { return strings.Contains(n.credentials(), login(password)) })
}

func TestAPoolWithARefusedSecretClaimsNoNode(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		namespace, name string
		phrases         []string
	}{
		"namespace not allowed": {"default", "os-pull", []string{`"default" is not allowed`, "permitted: bootlace-system, team-a"}},
		"missing":               {allowedNamespace, "missing", []string{"team-a/missing does not exist"}},
		"key too long":          {allowedNamespace, strings.Repeat("n", 250), []string{"257 characters", "253"}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			n := s.addNode()
			image := s.push("2.0")
			pool := s.createPool(secretRef(c.namespace, c.name))

			status := pool.awaitHealth(v1alpha1.ReasonSecretError, c.phrases...)
			assert.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled))
			s.consistently("the node is not claimed", func() bool { return len(n.marks()) == 0 })
			assert.Zero(t, s.repository.Requests())

			pool.set(secretRef(s.secret.Namespace, s.secret.Name))
			pool.awaitDeployed(image)
		})
	}
}

func TestASecretInTheReleasesNamespaceIsAlwaysAllowed(t *testing.T) {
	s := newScene(t)
	s.addNode()
	s.create(fixtures.PullSecret(sandbox.Namespace, s.name, s.newPassword()))
	image := s.push("2.0")

	s.createPool(secretRef(sandbox.Namespace, s.name)).awaitDeployed(image)
}

func TestANewPasswordReachesTheHostsWithoutAReboot(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	s.createPool(withoutImage)
	n.awaitCredentials(s.passwords[0])
	info, err := os.Stat(filepath.Join(n.Host.Root(), authFile))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	s.setSecret(s.newPassword())
	n.awaitCredentials(s.passwords[1])
	assert.NotContains(t, n.credentials(), login(s.passwords[0]))
	assert.True(t, s.undisturbed())
	assert.True(t, n.daemonPodWasAnnotated(), "the kubelet was left to refresh the mount in its own time")
}

func (n *node) daemonPodWasAnnotated() bool {
	return n.pods()[0].Annotations[v1alpha1.RemountAnnotation] != ""
}

func TestDeletingTheSecretRemovesItEverywhere(t *testing.T) {
	s := newScene(t)
	s.addNodes(2)
	image := s.push("2.0")
	pool := s.createPool(paused)
	for _, n := range s.nodes {
		n.awaitActivity(v1alpha1.ReasonStaged)
	}
	require.Contains(t, s.publishedEntry(), login(s.passwords[0]))

	s.remove(s.secret)
	pool.awaitHealth(v1alpha1.ReasonSecretError, "does not exist")
	s.eventually("its entry is gone", func() bool { return s.publishedEntry() == "" })
	for _, n := range s.nodes {
		s.eventually(n.Name+" has no credentials", func() bool { return n.credentials() == "" })
	}
	pool.set(resumed)
	s.consistently("no node is drained", s.undisturbed)

	s.create(fixtures.PullSecret(s.secret.Namespace, s.secret.Name, s.newPassword()))
	pool.awaitDeployed(image)
}

func TestAMalformedSecretKeepsTheLastGoodEntry(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	pool := s.createPool(withoutImage)
	n.awaitCredentials(s.passwords[0])

	s.setSecret([]byte(`{"auths":{"registry.example":{"auth":"not base64!"}}}`))
	pool.awaitHealth(v1alpha1.ReasonSecretError, s.secret.Name, "registry.example")
	s.consistently("the old password stays in force", func() bool {
		return strings.Contains(s.publishedEntry(), login(s.passwords[0])) && strings.Contains(n.credentials(), login(s.passwords[0]))
	})
}

func TestTheHostsOwnCredentialsStayUsable(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	own := `{"auths":{"other.example":{"auth":"` + login("the host's own") + `"}}}`
	require.NoError(t, n.Host.WriteFile("/etc/ostree/auth.json", []byte(own)))
	pool := s.createPool(withoutImage)

	n.awaitCredentials(s.passwords[0])
	assert.Contains(t, n.credentials(), login("the host's own"), "bootc reads only the first auth.json that it finds")

	pool.delete()
	s.requireNoTrace()
}

func TestTheAllowlistFollowsHelmUpgrades(t *testing.T) {
	s := newPrivateScene(t)
	n := s.addNode()
	pool := s.createPool(withoutImage)
	n.awaitCredentials(s.passwords[0])

	undo := s.upgrade(func(values *chart.Values) { values.PullSecretNamespaces = nil })
	pool.awaitHealth(v1alpha1.ReasonSecretError, `"team-a" is not allowed`)
	s.eventually("the credentials are revoked", func() bool { return s.publishedEntry() == "" && n.credentials() == "" })

	undo()
	pool.awaitHealth(v1alpha1.ReasonHealthy)
	n.awaitCredentials(s.passwords[0])
}

func TestTheSharedSecretIsRepaired(t *testing.T) {
	s := newPrivateScene(t)
	published := func() *corev1.Secret { return read[corev1.Secret](s, sandbox.Namespace, pullsecret.SecretName) }
	s.eventually("it exists while no pool needs it", func() bool { return published() != nil && len(published().Data) == 0 })
	assert.Equal(t, "ServiceAccount", published().OwnerReferences[0].Kind)
	s.createPool(withoutImage)
	s.eventually("the entry is published", func() bool { return s.publishedEntry() != "" })
	want := s.publishedEntry()
	intact := func() bool {
		secret := published()
		return secret != nil && len(secret.Data) == 1 && string(secret.Data[s.publishedKey()]) == want
	}

	update(s, sandbox.Namespace, pullsecret.SecretName, func(secret *corev1.Secret) {
		secret.Data[s.publishedKey()], secret.Data["stray"] = []byte("{}"), []byte("{}")
	})
	s.eventually("an edit is undone", intact)

	s.remove(published())
	s.eventually("a deletion is undone", intact)
}
