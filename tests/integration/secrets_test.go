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

func (f *fixture) publishedKey() string {
	return pullsecret.Key(v1alpha1.SecretReference{Namespace: f.secret.Namespace, Name: f.secret.Name})
}

// publishedEntry returns what bootc-pull-secrets has of the fixture's Secret, or "".
func (f *fixture) publishedEntry() string {
	f.t.Helper()
	if published := read[corev1.Secret](f, sandbox.Namespace, pullsecret.SecretName); published != nil {
		return string(published.Data[f.publishedKey()])
	}
	return ""
}

func (f *fixture) setSecret(dockerConfig []byte) {
	f.t.Helper()
	update(f, f.secret.Namespace, f.secret.Name, func(secret *corev1.Secret) { secret.Data[corev1.DockerConfigJsonKey] = dockerConfig })
}

func (n *node) awaitCredentials(password string) {
	n.f.t.Helper()
	n.f.eventually(n.Name+" has the password", func() bool { return strings.Contains(n.credentials(), login(password)) })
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
			f := newFixture(t)
			n := f.addNode()
			image := f.push("2.0")
			if c.namespace != allowedNamespace {
				f.create(fixtures.PullSecret(c.namespace, c.name, f.secret.Data[corev1.DockerConfigJsonKey]))
			}
			pool := f.createPool(secretRef(c.namespace, c.name))

			status := pool.awaitHealth(v1alpha1.ReasonSecretError, c.phrases...)
			assert.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled))
			pool.holdsThroughPasses("the node is not claimed", func() bool { return len(n.leftovers()) == 0 })
			assert.Zero(t, f.repository.Requests())
			assert.Nil(t, n.staged())

			pool.set(secretRef(f.secret.Namespace, f.secret.Name))
			pool.awaitDeployed(image)
			pool.awaitHealth(v1alpha1.ReasonHealthy)
			f.requireOneRebootEach("2.0")
		})
	}
}

func TestASecretInTheReleasesNamespaceIsAlwaysAllowed(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	f.create(fixtures.PullSecret(sandbox.Namespace, f.name, f.newPassword()))
	image := f.push("2.0")

	f.createPool(secretRef(sandbox.Namespace, f.name)).awaitDeployed(image)
}

func TestANewPasswordReachesTheHostsWithoutAReboot(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	f.createPool(withoutImage)
	n.awaitCredentials(f.passwords[0])
	info, err := os.Stat(filepath.Join(n.Host.Root(), authFile))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	f.setSecret(f.newPassword())
	n.awaitCredentials(f.passwords[1])
	assert.NotContains(t, n.credentials(), login(f.passwords[0]))
	assert.True(t, f.undisturbed())
	assert.True(t, n.daemonPodWasAnnotated(), "the kubelet was left to refresh the mount in its own time")
}

func (n *node) daemonPodWasAnnotated() bool {
	return n.pods()[0].Annotations[v1alpha1.RemountAnnotation] != ""
}

func TestDeletingTheSecretRemovesItEverywhere(t *testing.T) {
	f := newFixture(t)
	f.addNodes(2)
	image := f.push("2.0")
	pool := f.createPool(paused)
	for _, n := range f.nodes {
		n.awaitActivity(v1alpha1.ReasonStaged)
	}
	require.Contains(t, f.publishedEntry(), login(f.passwords[0]))

	f.remove(f.secret)
	pool.awaitHealth(v1alpha1.ReasonSecretError, "does not exist")
	f.eventually("its entry is gone", func() bool { return f.publishedEntry() == "" })
	for _, n := range f.nodes {
		f.eventually(n.Name+" has no credentials", func() bool { return n.credentials() == "" })
	}
	pool.set(resumed)
	pool.holdsThroughPasses("no node is drained", f.undisturbed)

	f.create(fixtures.PullSecret(f.secret.Namespace, f.secret.Name, f.newPassword()))
	pool.awaitDeployed(image)
}

func TestAMalformedSecretKeepsTheLastGoodEntry(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	pool := f.createPool(withoutImage)
	n.awaitCredentials(f.passwords[0])

	f.setSecret([]byte(`{"auths":{"registry.example":{"auth":"not base64!"}}}`))
	pool.awaitHealth(v1alpha1.ReasonSecretError, f.secret.Name, "registry.example")
	f.consistently("the old password stays in force", func() bool {
		return strings.Contains(f.publishedEntry(), login(f.passwords[0])) && strings.Contains(n.credentials(), login(f.passwords[0]))
	})
}

func TestTheHostsOwnCredentialsStayUsable(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	own := `{"auths":{"other.example":{"auth":"` + login("the host's own") + `"}}}`
	require.NoError(t, n.Host.WriteFile("/etc/ostree/auth.json", []byte(own)))
	pool := f.createPool(withoutImage)

	n.awaitCredentials(f.passwords[0])
	assert.Contains(t, n.credentials(), login("the host's own"), "bootc reads only the first auth.json that it finds")

	pool.delete()
	f.requireNoTrace()
}

func TestTheAllowlistFollowsHelmUpgrades(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	pool := f.createPool(withoutImage)
	n.awaitCredentials(f.passwords[0])

	undo := f.upgrade(func(values *chart.Values) { values.PullSecretNamespaces = nil })
	pool.awaitHealth(v1alpha1.ReasonSecretError, `"team-a" is not allowed`)
	f.eventually("the credentials are revoked", func() bool { return f.publishedEntry() == "" && n.credentials() == "" })

	undo()
	pool.awaitHealth(v1alpha1.ReasonHealthy)
	n.awaitCredentials(f.passwords[0])
}

func TestTheSharedSecretIsRepaired(t *testing.T) {
	f := newPrivateFixture(t)
	published := func() *corev1.Secret { return read[corev1.Secret](f, sandbox.Namespace, pullsecret.SecretName) }
	f.eventually("it exists while no pool needs it", func() bool { return published() != nil && len(published().Data) == 0 })
	assert.Equal(t, "ServiceAccount", published().OwnerReferences[0].Kind)
	f.createPool(withoutImage)
	f.eventually("the entry is published", func() bool { return f.publishedEntry() != "" })
	want := f.publishedEntry()
	intact := func() bool {
		secret := published()
		return secret != nil && len(secret.Data) == 2 && secret.Data[pullsecret.HashKey] != nil && string(secret.Data[f.publishedKey()]) == want
	}

	update(f, sandbox.Namespace, pullsecret.SecretName, func(secret *corev1.Secret) {
		secret.Data[f.publishedKey()], secret.Data["stray"] = []byte("{}"), []byte("{}")
	})
	f.eventually("an edit is undone", intact)

	f.remove(published())
	f.eventually("a deletion is undone", intact)
}
