package credentials

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/publish"
	"bootlace/tests/framework/apiserver"
)

type globalFixture struct {
	*fixture
	global               *Global
	platform, additional v1alpha1.SecretReference
}

func newGlobalFixture(t *testing.T) *globalFixture {
	f := &globalFixture{fixture: &fixture{t: t, Tenant: server.Tenant(t, "secrets", pullsecret.GlobalSecretName), stop: func() {}}}
	f.own = f.Admin.CoreV1().Secrets(f.Namespace)
	f.platform = v1alpha1.SecretReference{Namespace: f.NewNamespace(), Name: "platform"}
	f.additional = v1alpha1.SecretReference{Namespace: f.platform.Namespace, Name: "additional"}
	f.Grant(f.platform.Namespace, "sources", apiserver.Rule("secrets", apiserver.Read))
	return f
}

func (f *globalFixture) run(platform, additional v1alpha1.SecretReference) {
	f.stop()
	options := GlobalOptions{Namespace: f.Namespace, DaemonServiceAccount: apiserver.Owner, Platform: platform, Additional: additional}
	f.global = NewGlobal(f.User, logr.Discard(), options, func() {})
	f.stop = apiserver.Start(f.t, f.global.Start)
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
		secret, err := f.Admin.CoreV1().Secrets(ref.Namespace).Get(f.t.Context(), ref.Name, metav1.GetOptions{})
		require.NoError(f.t, err)
		return v1alpha1.SecretVersion{SecretReference: ref, ResourceVersion: secret.ResourceVersion}
	}
	platform, additional := version(f.platform, want.platform), version(f.additional, want.additional)
	apiserver.Eventually(f.t, func(c *assert.CollectT) {
		state := f.global.State()
		secret, err := f.own.Get(f.t.Context(), pullsecret.GlobalSecretName, metav1.GetOptions{})
		require.NoError(c, err)
		host, _ := state.Config.Lookup("r.example/os")
		team, _ := state.Config.Lookup("r.example/team/os")
		assert.False(c, state.Pending)
		assert.Equal(c, []string{want.host, want.team}, []string{host.Password, team.Password})
		assert.Equal(c, pullsecret.Hash(secret.Data[pullsecret.GlobalKey]), state.Hash)
		assert.Contains(c, state.Problem, want.problem)
		assert.Equal(c, want.problem == "", state.Problem == "", state.Problem)
		assert.Contains(c, strings.Join(state.Warnings, "\n"), want.warning)
		assert.Equal(c, platform, state.Platform)
		assert.Equal(c, additional, state.Additional)
	})
}

func TestEachGlobalSourceKeepsItsLastGoodEntriesAcrossRestarts(t *testing.T) {
	t.Parallel()
	f := newGlobalFixture(t)
	f.put(f.additional, teamLogin("a1"))
	f.run(f.platform, f.additional)
	f.expect(globalWant{problem: "platform does not exist"})
	f.put(f.platform, login("p1"))
	f.expect(globalWant{host: "p1", team: "a1", warning: `additional: entry "https://r.example" is shadowed`, platform: true, additional: true})

	f.put(f.additional, "{")
	f.run(f.platform, f.additional)
	f.put(f.platform, login("p2"))
	f.expect(globalWant{host: "p2", team: "a1", problem: "not valid JSON", platform: true})

	f.remove(f.platform.Namespace, f.platform.Name)
	f.run(f.platform, f.additional)
	f.put(f.additional, teamLogin("a2"))
	missing := globalWant{host: "p2", team: "a2", problem: "does not exist; nodes keep its last good entries", additional: true}
	f.expect(missing)
	f.remove(f.Namespace, pullsecret.GlobalSecretName)
	f.expect(missing)

	f.put(f.platform, login("p3"))
	f.remove(f.additional.Namespace, f.additional.Name)
	f.expect(globalWant{host: "p3", team: "p3", warning: "additional: it does not exist", platform: true})

	f.put(f.additional, teamLogin("a3"))
	f.run(v1alpha1.SecretReference{}, f.additional)
	f.expect(globalWant{host: "a3", team: "a3", additional: true})
}

func TestAGlobalVersionWaitsForItsContentToBePublished(t *testing.T) {
	t.Parallel()
	f := newGlobalFixture(t)
	f.put(f.platform, login("p1"))
	f.run(f.platform, v1alpha1.SecretReference{})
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

func TestWithNoSourceTheGlobalSecretIsEmptiedAndNeverMade(t *testing.T) {
	t.Parallel()
	f := newGlobalFixture(t)
	f.put(f.platform, login("p1"))
	f.run(f.platform, v1alpha1.SecretReference{})
	f.expect(globalWant{host: "p1", team: "p1", platform: true})

	f.run(v1alpha1.SecretReference{}, v1alpha1.SecretReference{})
	assert.Zero(t, f.global.State())
	apiserver.Eventually(t, func(c *assert.CollectT) {
		secret, err := f.own.Get(t.Context(), pullsecret.GlobalSecretName, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Empty(c, secret.Data)
	})
	writes := f.Writes.Load()
	f.remove(f.Namespace, pullsecret.GlobalSecretName)
	time.Sleep(time.Second)
	assert.Equal(t, writes, f.Writes.Load())
}

func TestAPoolsVersionIsGivenOnlyBesideItsHash(t *testing.T) {
	ref := v1alpha1.SecretReference{Namespace: "n", Name: "s"}
	judged := func(config string) source {
		return judge(ref, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}, Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(config)},
		}, nil)
	}
	holding := func(e entry) publish.Outcome {
		return publish.Outcome{Known: true, Data: publish.Data{pullsecret.Key(ref): e.data}}
	}
	old, current := judged(login("old")).entry, judged(login("new"))

	assert.Equal(t, "7", stateOf(current, current.entry, old, holding(current.entry)).Version.ResourceVersion)
	assert.Zero(t, stateOf(current, current.entry, old, holding(old)).Version, "not written")
	assert.Zero(t, stateOf(current, old, old, holding(old)).Version, "does not fit")
	assert.Zero(t, stateOf(judged("{"), old, old, holding(old)).Version, "broken")
	assert.Zero(t, stateOf(judged("{"), entry{}, entry{}, holding(entry{})).Version, "never good")
}
