package publish

import (
	"os"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/tests/framework/apiserver"
)

var server apiserver.Server

func TestMain(m *testing.M) { os.Exit(server.Run(m)) }

type fixed Data

func (f fixed) Want(Data) Data  { return Data(f) }
func (fixed) Published(Outcome) {}

func TestOnlyOurOwnObjectIsChanged(t *testing.T) {
	ctx, tenant := t.Context(), server.Tenant(t, "secrets", "kept")
	tenant.Grant(tenant.Namespace, "delete", apiserver.Rule("secrets", []string{"delete"}, "kept"))
	secrets := tenant.Admin.CoreV1().Secrets(tenant.Namespace)
	p := Secret(tenant.User, logr.Discard(), Target{Namespace: tenant.Namespace, Name: "kept", ServiceAccount: apiserver.Owner})
	want, outcome := fixed{"key": []byte("ours")}, Outcome{}
	get := func() *corev1.Secret {
		secret, err := secrets.Get(ctx, "kept", metav1.GetOptions{})
		require.NoError(t, err)
		return secret
	}
	plain := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kept"}, Data: Data{"other": []byte("theirs")}}

	theirs, err := secrets.Create(ctx, plain, metav1.CreateOptions{})
	require.NoError(t, err)
	require.ErrorIs(t, p.pass(ctx, want, &outcome), errForeign)
	assert.Empty(t, outcome.Data)
	require.NoError(t, p.Remove(ctx))
	owners, err := p.owners(ctx)
	require.NoError(t, err)
	require.ErrorIs(t, p.create(ctx, owners, Data(want)), errRaced, "made between our read and our write")
	assert.Equal(t, theirs, get())
	require.NoError(t, secrets.Delete(ctx, "kept", metav1.DeleteOptions{}))

	_, err = secrets.Create(ctx, plain, metav1.CreateOptions{FieldManager: fieldManager})
	require.NoError(t, err)
	require.NoError(t, p.pass(ctx, want, &outcome), "one without the label or an owner is known by its field manager")

	stripped := plain.DeepCopy()
	stripped.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	_, err = secrets.Update(ctx, stripped, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.NoError(t, p.pass(ctx, want, &outcome), "an edit that removes every mark is repaired")
	assert.EqualValues(t, want, get().Data)
	assert.Equal(t, owners, get().OwnerReferences)
}

func TestContentPastTheLimitIsRefusedAndTheObjectStays(t *testing.T) {
	ctx, tenant := t.Context(), server.Tenant(t, "secrets", "kept")
	p := Secret(tenant.User, logr.Discard(), Target{Namespace: tenant.Namespace, Name: "kept", ServiceAccount: apiserver.Owner})
	full, outcome := fixed{"a": make([]byte, corev1.MaxSecretSize)}, Outcome{}
	tooFull := fixed{"a": full["a"], "b": {0}}

	require.ErrorIs(t, p.pass(ctx, tooFull, &outcome), errTooLarge)
	require.NoError(t, p.pass(ctx, full, &outcome))
	p.note(&outcome, p.pass(ctx, tooFull, &outcome))
	assert.Equal(t, "Secret "+tenant.Namespace+"/kept cannot be written: it would be too large: its content has 1048577 bytes, and the limit is 1048576", outcome.Problem)
	assert.Len(t, outcome.Data, 1)
}
