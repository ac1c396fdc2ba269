package distribute

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/options"
	"bootlace/tests/framework/apiserver"
)

type globalFixture struct {
	*fixture
	global               *globalMount
	platform, additional v1alpha1.SecretReference
}

func newGlobalFixture(t *testing.T) *globalFixture {
	f := &globalFixture{fixture: newFixture(t, "secrets", pullsecret.GlobalSecretName)}
	f.platform = v1alpha1.SecretReference{Namespace: f.NewNamespace(), Name: "platform"}
	f.additional = v1alpha1.SecretReference{Namespace: f.platform.Namespace, Name: "additional"}
	f.Grant(f.platform.Namespace, "sources", apiserver.Rule("secrets", apiserver.Read))
	return f
}

func (f *globalFixture) restart(platform, additional v1alpha1.SecretReference) {
	f.global = newGlobalMount(f.env(options.Options{GlobalPullSecret: platform, AdditionalPullSecret: additional}))
	f.run(f.global.run)
}

// teamLogin has an entry that stands beside login's, and one that it shadows.
func teamLogin(password string) string {
	return fmt.Sprintf(`{"auths":{"r.example/team":{"username":"u","password":%[1]q},"https://r.example":{"username":"u","password":%[1]q}}}`, password)
}

// globalWant is the passwords for r.example and r.example/team, a part of the
// problem and of the warnings, and which sources' current versions are given.
type globalWant struct {
	host, team, problem, warning string
	platform, additional         bool
}

func (f *globalFixture) expect(want globalWant) {
	f.t.Helper()
	version := func(ref v1alpha1.SecretReference, given bool) v1alpha1.SecretVersion {
		if !given {
			return v1alpha1.SecretVersion{}
		}
		return v1alpha1.SecretVersion{SecretReference: ref, ResourceVersion: f.getSecret(f.t, ref.Namespace, ref.Name).ResourceVersion}
	}
	platform, additional := version(f.platform, want.platform), version(f.additional, want.additional)
	apiserver.Eventually(f.t, func(c *assert.CollectT) {
		state := f.global.current()
		secret := f.getSecret(c, f.Namespace, pullsecret.GlobalSecretName)
		host, _ := state.Value.Lookup("r.example/os")
		team, _ := state.Value.Lookup("r.example/team/os")
		assert.False(c, state.Pending)
		assert.Equal(c, []string{want.host, want.team}, []string{host.Password, team.Password})
		assert.Equal(c, f.keyed(c, pullsecret.GlobalSecretName, pullsecret.Hash(secret.Data[pullsecret.GlobalKey])), state.Hash)
		assertProblem(c, want.problem, state.Problem)
		assert.Contains(c, strings.Join(state.Warnings, "\n"), want.warning)
		assert.Equal(c, platform, state.Platform)
		assert.Equal(c, additional, state.Additional)
	})
}

func TestEachGlobalSourceKeepsItsLastGoodEntriesAcrossRestarts(t *testing.T) {
	f := newGlobalFixture(t)
	f.put(f.additional, teamLogin("a1"))
	f.restart(f.platform, f.additional)
	f.expect(globalWant{problem: "platform does not exist"})
	f.put(f.platform, login("p1"))
	f.expect(globalWant{host: "p1", team: "a1", warning: `additional: entry "https://r.example" is shadowed`, platform: true, additional: true})

	f.put(f.additional, "{")
	f.restart(f.platform, f.additional)
	f.put(f.platform, login("p2"))
	f.expect(globalWant{host: "p2", team: "a1", problem: "not valid JSON", platform: true})

	f.deleteSecret(f.platform.Namespace, f.platform.Name)
	f.restart(f.platform, f.additional)
	f.put(f.additional, teamLogin("a2"))
	missing := globalWant{host: "p2", team: "a2", problem: "does not exist; nodes keep its last good entries", additional: true}
	f.expect(missing)
	f.deleteSecret(f.Namespace, pullsecret.GlobalSecretName)
	f.expect(missing)

	f.put(f.platform, login("p3"))
	f.deleteSecret(f.additional.Namespace, f.additional.Name)
	f.expect(globalWant{host: "p3", team: "p3", warning: "additional: it does not exist", platform: true})

	f.put(f.additional, teamLogin("a3"))
	f.restart(v1alpha1.SecretReference{}, f.additional)
	f.expect(globalWant{host: "p3", team: "a3", problem: "no longer sets globalPullSecret.secretRef", additional: true})
	f.global.setInUse(false)
	f.expect(globalWant{host: "a3", team: "a3", additional: true})
}

func TestAGlobalVersionWaitsForItsContentToBePublished(t *testing.T) {
	f := newGlobalFixture(t)
	f.put(f.platform, login("p1"))
	f.restart(f.platform, v1alpha1.SecretReference{})
	f.expect(globalWant{host: "p1", team: "p1", platform: true})

	f.Revoke(f.Namespace, "write")
	apiserver.Eventually(t, func(c *assert.CollectT) {
		_, err := f.User.CoreV1().Secrets(f.Namespace).Update(t.Context(),
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: pullsecret.GlobalSecretName}}, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.ErrorContains(c, err, "forbidden")
	})
	f.put(f.platform, login("p2"))
	f.expect(globalWant{host: "p1", team: "p1", problem: "cannot be written"})
	f.Grant(f.Namespace, "write", apiserver.Rule("secrets", apiserver.Write, pullsecret.GlobalSecretName))
	f.expect(globalWant{host: "p2", team: "p2", platform: true})
}

func TestWithNoSourceTheGlobalSecretIsEmptiedOnceUnusedAndNeverMade(t *testing.T) {
	f := newGlobalFixture(t)
	f.put(f.platform, login("p1"))
	f.restart(f.platform, v1alpha1.SecretReference{})
	f.expect(globalWant{host: "p1", team: "p1", platform: true})

	f.restart(v1alpha1.SecretReference{}, v1alpha1.SecretReference{})
	f.expect(globalWant{host: "p1", team: "p1", problem: "no longer sets globalPullSecret.secretRef"})
	assert.False(t, f.global.current().Configured)
	f.global.setInUse(false)
	apiserver.Eventually(t, func(c *assert.CollectT) {
		secret := f.getSecret(c, f.Namespace, pullsecret.GlobalSecretName)
		assert.Empty(c, secret.Data)
	})
	writes := f.Writes.Load()
	f.deleteSecret(f.Namespace, pullsecret.GlobalSecretName)
	time.Sleep(time.Second)
	assert.Equal(t, writes, f.Writes.Load())
}

func TestAPoolsVersionIsGivenOnlyBesideItsHash(t *testing.T) {
	ref := v1alpha1.SecretReference{Namespace: "n", Name: "s"}
	read := func(config string) secretSource {
		seen := secretWith(config)
		seen.ResourceVersion = "7"
		return readSecret(ref, seen, nil)
	}
	holding := func(e credentials) outcome { return outcome{known: true, files: files{pullsecret.Key(ref): e.file}} }
	old, current := read(login("old")).entry, read(login("new"))

	assert.Equal(t, "7", reportPullSecret(current, current.entry, old, holding(current.entry)).Version.ResourceVersion)
	assert.Zero(t, reportPullSecret(current, current.entry, old, holding(old)).Version, "not written")
	assert.Zero(t, reportPullSecret(current, old, old, holding(old)).Version, "does not fit")
	assert.Zero(t, reportPullSecret(read("{"), old, old, holding(old)).Version, "broken")
	assert.Zero(t, reportPullSecret(read("{"), credentials{}, credentials{}, holding(credentials{})).Version, "never good")
}
