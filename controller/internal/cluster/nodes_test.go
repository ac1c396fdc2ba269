package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/plan"
	"bootlace/controller/plan/marks"
)

func TestEachNodePatchIsConflictCheckedAndKeepsOthersAnnotations(t *testing.T) {
	ctx, core := t.Context(), server.Tenant(t, "secrets", "unused").Admin.CoreV1()
	store := &Store{core: core}
	original, err := core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: "n1", Labels: map[string]string{"role": ""}, Annotations: map[string]string{"theirs": "kept"},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	node, err := store.GetNode(ctx, "n1")
	require.NoError(t, err)
	require.Empty(t, node.Annotations, "a cached Node has only ours")

	for _, edit := range []func(*corev1.Node){
		marks.Manage,
		func(node *corev1.Node) { marks.Cordon(node, marks.Slot{ID: "a"}) },
		func(node *corev1.Node) { marks.Cordon(node, marks.Slot{ID: "b"}) },
		marks.Uncordon,
		func(node *corev1.Node) { marks.Mark(node, marks.Slot{ID: "c"}) },
		marks.Uncordon,
		marks.Unmanage,
	} {
		change := plan.NodeChange{Before: node, After: node.DeepCopy()}
		edit(change.After)
		node, err = store.PatchNode(ctx, change)
		require.NoError(t, err)
		_, err = store.PatchNode(ctx, change)
		assert.True(t, apierrors.IsConflict(err), "sent again: %v", err)

		change.After.ResourceVersion = node.ResourceVersion
		require.Equal(t, store.strings.trimNode(change.After), node)
	}

	final, err := core.Nodes().Get(ctx, "n1", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, original.Annotations, final.Annotations)
	assert.Equal(t, original.Labels, final.Labels)
	assert.Equal(t, original.Spec, final.Spec)
}

func TestAMissingNodeIsNoError(t *testing.T) {
	store := &Store{core: server.Tenant(t, "secrets", "unused").Admin.CoreV1()}
	node, err := store.GetNode(t.Context(), "missing")
	require.NoError(t, err)
	assert.Nil(t, node)
}
