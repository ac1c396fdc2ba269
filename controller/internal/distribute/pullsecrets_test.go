package distribute

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/options"
	"bootlace/tests/framework/apiserver"
)

type pullFixture struct {
	*fixture
	*pullSecrets
	ref v1alpha1.SecretReference
}

// newPullFixture has published password "one", and runs.
func newPullFixture(t *testing.T) *pullFixture {
	f := &pullFixture{fixture: newFixture(t, "secrets", pullsecret.SecretName)}
	f.ref = v1alpha1.SecretReference{Namespace: f.NewNamespace(), Name: "pull"}
	f.Grant(f.ref.Namespace, "sources", apiserver.Rule("secrets", apiserver.Read))
	f.put(f.ref, login("one"))
	f.restart(f.ref.Namespace)
	f.SetReferences([]v1alpha1.SecretReference{f.ref, f.ref})
	f.expect(f.ref, "one", "")
	return f
}

func (f *pullFixture) restart(allowed ...string) {
	f.pullSecrets = newPullSecrets(f.env(options.Options{PullSecretNamespaces: allowed}))
	f.run(f.pullSecrets.run)
}

func (f *fixture) put(ref v1alpha1.SecretReference, config string) {
	f.putSecret(ref.Namespace, ref.Name, corev1.DockerConfigJsonKey, config)
}

func (f *pullFixture) edit(patch string) {
	_, err := f.Admin.CoreV1().Secrets(f.Namespace).Patch(f.t.Context(), pullsecret.SecretName, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(f.t, err)
}

func (f *pullFixture) expectSecret(check func(*assert.CollectT, *corev1.Secret)) {
	f.t.Helper()
	apiserver.Eventually(f.t, func(c *assert.CollectT) { check(c, f.getSecret(c, f.Namespace, pullsecret.SecretName)) })
}

// expect waits until State and Secret agree on a password, or on none, with that problem.
func (f *pullFixture) expect(ref v1alpha1.SecretReference, password, problem string) {
	f.t.Helper()
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) {
		state := f.PullSecret(ref)
		credential, _ := state.Value.Lookup("r.example/os")
		assert.False(c, state.Pending)
		assert.Equal(c, password, credential.Password)
		assert.Equal(c, pullsecret.Keyed(secret.Data[pullsecret.HashKey], pullsecret.Hash(secret.Data[pullsecret.Key(ref)])), state.Hash)
		assertProblem(c, problem, state.Problem)
	})
}

func TestASourceIsFollowedThroughRotationDamageAndDeletion(t *testing.T) {
	f := newPullFixture(t)
	f.put(f.ref, login("two"))
	f.expect(f.ref, "two", "")
	f.put(f.ref, "{")
	f.expect(f.ref, "two", "not valid JSON")
	f.deleteSecret(f.ref.Namespace, f.ref.Name)
	f.expect(f.ref, "", "does not exist")
	f.put(f.ref, login("three"))
	f.expect(f.ref, "three", "")

	f.SetReferences(nil)
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) { assert.Empty(c, secret.Data) })
	assert.True(t, f.PullSecret(f.ref).Pending)
	assert.Positive(t, f.changes.Load())
}

func TestARestartKeepsTheLastGoodEntryAndWritesNothing(t *testing.T) {
	f := newPullFixture(t)
	f.put(f.ref, "{")
	writes := f.Writes.Load()
	f.restart(f.ref.Namespace)
	time.Sleep(time.Second)
	assert.True(t, f.PullSecret(f.ref).Pending)

	f.SetReferences([]v1alpha1.SecretReference{f.ref})
	f.expect(f.ref, "one", "not valid JSON")
	f.SetReferences([]v1alpha1.SecretReference{f.ref})
	time.Sleep(1500 * time.Millisecond)
	assert.Equal(t, writes, f.Writes.Load())
}

func TestALostRoleKeepsTheEntryAndHeals(t *testing.T) {
	f := newPullFixture(t)
	f.Revoke(f.ref.Namespace, "sources")
	apiserver.Eventually(t, func(c *assert.CollectT) {
		_, err := f.User.CoreV1().Secrets(f.ref.Namespace).List(t.Context(), metav1.ListOptions{})
		assert.ErrorContains(c, err, "forbidden")
	})
	f.restart(f.ref.Namespace) // watch_test.go shows that a running watch notices too.
	f.SetReferences([]v1alpha1.SecretReference{f.ref})
	f.expect(f.ref, "one", "forbidden")
	f.put(f.ref, login("two"))
	f.Grant(f.ref.Namespace, "sources", apiserver.Rule("secrets", apiserver.Read))
	f.expect(f.ref, "two", "")
}

func TestBadReferencesHarmNoOther(t *testing.T) {
	f := newPullFixture(t)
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
	f := newPullFixture(t)
	f.restart("b", "a")
	f.SetReferences([]v1alpha1.SecretReference{f.ref})
	f.expect(f.ref, "", fmt.Sprintf(`namespace %q is not allowed (permitted: a, b); add it to the chart value pullSecretNamespaces`, f.ref.Namespace))
}

func TestAFullSecretRefusesTheNewcomer(t *testing.T) {
	f := newPullFixture(t)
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
	f := newPullFixture(t)
	f.put(f.ref, "{")
	f.expect(f.ref, "one", "not valid JSON")
	f.edit(fmt.Sprintf(`{"metadata":{"ownerReferences":null},"stringData":{"foreign":"x",%q:%q}}`, pullsecret.Key(f.ref), login("edited")))
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) {
		assert.ElementsMatch(c, []string{pullsecret.HashKey, pullsecret.Key(f.ref)}, slices.Collect(maps.Keys(secret.Data)))
		assert.Len(c, secret.OwnerReferences, 1)
	})
	f.expect(f.ref, "one", "not valid JSON")

	require.NoError(t, f.Admin.CoreV1().ServiceAccounts(f.Namespace).Delete(t.Context(), apiserver.Owner, metav1.DeleteOptions{}))
	f.deleteSecret(f.Namespace, pullsecret.SecretName)
	apiserver.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, f.PullSecret(f.ref).Problem, "its owner does not exist") })
	owner := f.CreateOwner()
	f.expect(f.ref, "one", "not valid JSON")
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) {
		assert.Equal(c, []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: owner.Name, UID: owner.UID}}, secret.OwnerReferences)
	})
}

func TestAFailedWriteReportsWhatIsReallyThere(t *testing.T) {
	f := newPullFixture(t)
	f.edit(`{"immutable":true}`)
	f.put(f.ref, login("two"))
	f.expect(f.ref, "one", "marked immutable")
	f.deleteSecret(f.Namespace, pullsecret.SecretName)
	f.expect(f.ref, "two", "")
}

func TestTheSecretIsMadeBeforeAnyReferenceIsKnown(t *testing.T) {
	f := newPullFixture(t)
	f.stop()
	f.deleteSecret(f.Namespace, pullsecret.SecretName)
	f.restart()
	f.expectSecret(func(c *assert.CollectT, secret *corev1.Secret) { assert.Empty(c, secret.Data) })
}
