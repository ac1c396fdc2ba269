package credentials

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/apiserver"
)

var server apiserver.Server

func TestMain(m *testing.M) { os.Exit(server.Run(m)) }

type fixture struct {
	*apiserver.Tenant
	*Aggregator
	t       *testing.T
	ref     v1alpha1.SecretReference
	own     typedcorev1.SecretInterface
	stop    func()
	changes atomic.Int64
}

// newFixture returns a running aggregator that has published password "one".
func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, Tenant: server.Tenant(t, "secrets", pullsecret.SecretName), stop: func() {}}
	f.own = f.Admin.CoreV1().Secrets(f.Namespace)
	f.ref = v1alpha1.SecretReference{Namespace: f.NewNamespace(), Name: "pull"}
	f.Grant(f.ref.Namespace, "sources", apiserver.Rule("secrets", apiserver.Read))
	f.put(f.ref, login("one"))
	f.restart(f.ref.Namespace)
	f.SetReferences([]v1alpha1.SecretReference{f.ref, f.ref})
	f.expect(f.ref, "one", "")
	return f
}

func (f *fixture) restart(allowed ...string) {
	f.stop()
	options := Options{Namespace: f.Namespace, DaemonServiceAccount: apiserver.Owner, AllowedNamespaces: allowed, Recheck: 500 * time.Millisecond}
	f.Aggregator = New(f.User, logr.Discard(), options, func() { f.changes.Add(1) })
	f.stop = apiserver.Start(f.t, f.Start)
}

func login(password string) string {
	return fmt.Sprintf(`{"auths":{"r.example":{"username":"u","password":%q}}}`, password)
}

func (f *fixture) put(ref v1alpha1.SecretReference, config string) {
	secrets := f.Admin.CoreV1().Secrets(ref.Namespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}, StringData: map[string]string{corev1.DockerConfigJsonKey: config}}
	if _, err := secrets.Update(f.t.Context(), secret, metav1.UpdateOptions{}); err != nil {
		_, err = secrets.Create(f.t.Context(), secret, metav1.CreateOptions{})
		require.NoError(f.t, err)
	}
}

func (f *fixture) edit(patch string) {
	_, err := f.own.Patch(f.t.Context(), pullsecret.SecretName, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(f.t, err)
}

func (f *fixture) remove(namespace, name string) {
	require.NoError(f.t, f.Admin.CoreV1().Secrets(namespace).Delete(f.t.Context(), name, metav1.DeleteOptions{}))
}

func (f *fixture) expectSecret(check func(*assert.CollectT, *corev1.Secret)) {
	f.t.Helper()
	apiserver.Eventually(f.t, func(c *assert.CollectT) {
		secret, err := f.own.Get(f.t.Context(), pullsecret.SecretName, metav1.GetOptions{})
		require.NoError(c, err)
		check(c, secret)
	})
}

// expect waits until State and Secret agree on a password, or on none, with that problem.
func (f *fixture) expect(ref v1alpha1.SecretReference, password, problem string) {
	f.t.Helper()
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) {
		state := f.State(ref)
		credential, _ := state.Config.Lookup("r.example/os")
		assert.False(c, state.Pending)
		assert.Equal(c, password, credential.Password)
		assert.Equal(c, pullsecret.Hash(secret.Data[pullsecret.Key(ref)]), state.Hash)
		assert.Contains(c, state.Problem, problem)
		assert.Equal(c, problem == "", state.Problem == "", state.Problem)
	})
}

func TestASourceIsFollowedThroughRotationDamageAndDeletion(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put(f.ref, login("two"))
	f.expect(f.ref, "two", "")
	f.put(f.ref, "{")
	f.expect(f.ref, "two", "not valid JSON")
	f.remove(f.ref.Namespace, f.ref.Name)
	f.expect(f.ref, "", "does not exist")
	f.put(f.ref, login("three"))
	f.expect(f.ref, "three", "")

	f.SetReferences(nil)
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) { assert.Empty(c, secret.Data) })
	assert.True(t, f.State(f.ref).Pending)
	assert.Positive(t, f.changes.Load())
}

func TestARestartKeepsTheLastGoodEntryAndWritesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put(f.ref, "{")
	writes := f.Writes.Load()
	f.restart(f.ref.Namespace)
	time.Sleep(time.Second)
	assert.True(t, f.State(f.ref).Pending)

	f.SetReferences([]v1alpha1.SecretReference{f.ref})
	f.expect(f.ref, "one", "not valid JSON")
	f.SetReferences([]v1alpha1.SecretReference{f.ref})
	time.Sleep(1500 * time.Millisecond)
	assert.Equal(t, writes, f.Writes.Load())
}

func TestALostRoleKeepsTheEntryAndHeals(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Revoke(f.ref.Namespace, "sources")
	f.expect(f.ref, "one", "forbidden")
	f.put(f.ref, login("two"))
	f.Grant(f.ref.Namespace, "sources", apiserver.Rule("secrets", apiserver.Read))
	f.expect(f.ref, "two", "")
}

func TestBadReferencesHarmNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	nowhere := v1alpha1.SecretReference{Namespace: "nowhere", Name: "pull"}
	long := v1alpha1.SecretReference{Namespace: f.ref.Namespace, Name: strings.Repeat("x", 253-len(f.ref.Namespace))}
	longest := v1alpha1.SecretReference{Namespace: f.ref.Namespace, Name: long.Name[1:]}
	huge := v1alpha1.SecretReference{Namespace: f.ref.Namespace, Name: "huge"}
	f.put(longest, login("fits"))
	f.put(huge, login(strings.Repeat("x", 900_000)))
	f.restart(f.ref.Namespace, "nowhere")
	f.SetReferences([]v1alpha1.SecretReference{nowhere, long, longest, huge, f.ref})
	f.expect(nowhere, "", "forbidden")
	f.expect(long, "", "has 254 characters")
	f.expect(longest, "fits", "")
	f.expect(huge, "", "the limit for one Secret")
	f.expect(f.ref, "one", "")
}

func TestANamespaceNoLongerAllowedLosesItsEntry(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.restart("b", "a")
	f.SetReferences([]v1alpha1.SecretReference{f.ref})
	f.expect(f.ref, "", fmt.Sprintf(`namespace %q is not allowed (permitted: a, b); add it to the chart value pullSecretNamespaces`, f.ref.Namespace))
}

func TestAFullSecretRefusesTheNewcomer(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	big := strings.Repeat("x", 180_000)
	var refs []v1alpha1.SecretReference
	for i := range 5 {
		ref := v1alpha1.SecretReference{Namespace: f.ref.Namespace, Name: fmt.Sprint("big-", i)}
		f.put(ref, login(big))
		refs = append([]v1alpha1.SecretReference{ref}, refs...)
		f.SetReferences(refs)
		if i < 4 {
			f.expect(ref, big, "")
		}
	}
	f.expect(refs[0], "", "does not fit")
	f.SetReferences(refs[:4])
	f.expect(refs[0], big, "")
}

func TestEditsAndDeletionAreRepairedEvenWhileTheSourceIsBroken(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put(f.ref, "{")
	f.expect(f.ref, "one", "not valid JSON")
	f.edit(fmt.Sprintf(`{"metadata":{"ownerReferences":null},"stringData":{"foreign":"x",%q:%q}}`, pullsecret.Key(f.ref), login("edited")))
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) {
		assert.Len(c, secret.Data, 1)
		assert.Len(c, secret.OwnerReferences, 1)
	})
	f.expect(f.ref, "one", "not valid JSON")

	require.NoError(t, f.Admin.CoreV1().ServiceAccounts(f.Namespace).Delete(t.Context(), apiserver.Owner, metav1.DeleteOptions{}))
	f.remove(f.Namespace, pullsecret.SecretName)
	apiserver.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, f.State(f.ref).Problem, "its owner does not exist") })
	owner := f.CreateOwner()
	f.expect(f.ref, "one", "not valid JSON")
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) {
		assert.Equal(c, []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: owner.Name, UID: owner.UID}}, secret.OwnerReferences)
	})
}

func TestAFailedWriteReportsWhatIsReallyThere(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.edit(`{"immutable":true}`)
	f.put(f.ref, login("two"))
	f.expect(f.ref, "one", "marked immutable")
	f.remove(f.Namespace, pullsecret.SecretName)
	f.expect(f.ref, "two", "")
}

func TestTheSecretIsMadeBeforeAnyReferenceIsKnown(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stop()
	f.remove(f.Namespace, pullsecret.SecretName)
	f.restart()
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) { assert.Empty(c, secret.Data) })
}
