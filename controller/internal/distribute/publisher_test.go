package distribute

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/options"
	"bootlace/tests/framework/apiserver"
)

type fixed files

func (f fixed) want(files) files { return files(f) }
func (fixed) published(outcome)  {}

func TestOnlyOurOwnObjectIsChanged(t *testing.T) {
	ctx, f := t.Context(), newFixture(t, "secrets", "kept")
	f.Grant(f.Namespace, "delete", apiserver.Rule("secrets", []string{"delete"}, "kept"))
	secrets := f.Admin.CoreV1().Secrets(f.Namespace)
	e := f.env(options.Options{})
	p := newPublisher(e, e.store(secretKind, f.Namespace, "kept"))
	want, result := fixed{"key": []byte("ours")}, outcome{}
	get := func() *corev1.Secret { return f.getSecret(t, f.Namespace, "kept") }
	plain := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kept"}, Data: files{"other": []byte("theirs")}}

	theirs, err := secrets.Create(ctx, plain, metav1.CreateOptions{})
	require.NoError(t, err)
	require.ErrorIs(t, p.pass(ctx, want, &result), errForeign)
	assert.Empty(t, result.files)
	unowned := newPublisher(e, p.target)
	unowned.jobs = func() []metav1.OwnerReference { return nil }
	require.NoError(t, unowned.pass(ctx, want, &result), "nor is theirs deleted")
	owners, err := p.owners(ctx)
	require.NoError(t, err)
	require.ErrorIs(t, p.create(ctx, owners, files(want)), errRaced, "made between our read and our write")
	assert.Equal(t, theirs, get())
	require.NoError(t, secrets.Delete(ctx, "kept", metav1.DeleteOptions{}))

	_, err = secrets.Create(ctx, plain, metav1.CreateOptions{FieldManager: fieldManager})
	require.NoError(t, err)
	require.NoError(t, p.pass(ctx, want, &result), "one without the label or an owner is known by its field manager")

	stripped := plain.DeepCopy()
	stripped.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	_, err = secrets.Update(ctx, stripped, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.NoError(t, p.pass(ctx, want, &result), "an edit that removes its label and owners is repaired")
	assert.EqualValues(t, want, get().Data)
	assert.Equal(t, owners, get().OwnerReferences)
}

func TestContentPastTheLimitIsRefusedAndTheObjectStays(t *testing.T) {
	ctx, f := t.Context(), newFixture(t, "secrets", "kept")
	e := f.env(options.Options{})
	p := newPublisher(e, e.store(secretKind, f.Namespace, "kept"))
	full, result := fixed{"a": make([]byte, corev1.MaxSecretSize)}, outcome{}
	tooFull := fixed{"a": full["a"], "b": {0}}

	require.ErrorIs(t, p.pass(ctx, tooFull, &result), errTooLarge)
	require.NoError(t, p.pass(ctx, full, &result))
	p.note(&result, p.pass(ctx, tooFull, &result))
	assert.Equal(t, "Secret "+f.Namespace+"/kept cannot be written: it would be too large: its content has 1048577 bytes, and the limit is 1048576", result.problem)
	assert.Len(t, result.files, 1)
}

func TestChangesThatComeTogetherAreWrittenOnce(t *testing.T) {
	ctx, f := t.Context(), newFixture(t, "secrets", "kept")
	e := f.env(options.Options{})
	p, result := newPublisher(e, e.store(secretKind, f.Namespace, "kept")), outcome{}
	more := true
	p.moreComing = func() bool { return more }
	require.NoError(t, p.pass(ctx, fixed{"a": {0}}, &result), "a first write waits for nothing")
	made := f.getSecret(t, f.Namespace, "kept")

	require.ErrorIs(t, p.pass(ctx, fixed{"a": {1}}, &result), errGathering)
	assert.Equal(t, made, f.getSecret(t, f.Namespace, "kept"))
	time.Sleep(gatherTime)
	both := fixed{"a": {1}, "b": {1}}
	require.NoError(t, p.pass(ctx, both, &result), "a later change does not put the write off")
	assert.EqualValues(t, both, f.getSecret(t, f.Namespace, "kept").Data)

	more, p.writeAt = false, time.Time{}
	require.NoError(t, p.pass(ctx, fixed{"a": {2}}, &result), "a change that comes alone waits for nothing")
}
