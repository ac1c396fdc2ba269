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

func TestACachedNodeKeepsWhatThePlannerReads(t *testing.T) {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Message: "node is shutting down"}
	noNetwork := corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue}
	want := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: map[string]string{"role": ""}, DeletionTimestamp: new(metav1.Now())},
		Spec:       corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{ready, noNetwork},
			NodeInfo:   corev1.NodeSystemInfo{MachineID: "machine", BootID: "boot", KubeletVersion: "v1.34.3", Architecture: "arm64"},
		},
	}
	node := want.DeepCopy()
	node.Status.NodeInfo.OSImage, node.Status.Conditions[1].Message = "Example Linux", "no route"
	node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionTrue})
	strings := &new(Store).strings

	trimmed := strings.trimNode(node)
	assert.Equal(t, want.Spec, trimmed.Spec)
	assert.Equal(t, want.Status, trimmed.Status)
	assert.Equal(t, want.DeletionTimestamp, trimmed.DeletionTimestamp)

	node.Status.Conditions[1].Status = corev1.ConditionFalse
	assert.Equal(t, []corev1.NodeCondition{ready}, strings.trimNode(node).Status.Conditions, "a network that is up costs no memory")
}

func TestAMissingNodeIsNoError(t *testing.T) {
	store := &Store{core: server.Tenant(t, "secrets", "unused").Admin.CoreV1()}
	node, err := store.GetNode(t.Context(), "missing")
	require.NoError(t, err)
	assert.Nil(t, node)
}
