package rollout

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/plan/marks"
)

func TestANodePatchCarriesEachMarkAndItsUndoing(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: "7", Labels: map[string]string{"role": ""}, Annotations: map[string]string{"theirs": "kept"},
	}}
	for _, edit := range []func(*corev1.Node){
		marks.Manage,
		func(node *corev1.Node) { marks.Cordon(node, marks.Slot{ID: "a"}) },
		func(node *corev1.Node) { marks.Cordon(node, marks.Slot{ID: "b"}) },
		marks.Uncordon,
		func(node *corev1.Node) { marks.Mark(node, marks.Slot{ID: "c"}) },
		marks.Uncordon,
		marks.Unmanage,
	} {
		after := node.DeepCopy()
		edit(after)
		patch := nodePatch(node, after)
		assert.Contains(t, string(patch), `"resourceVersion":"7"`)
		assert.NotContains(t, string(patch), "theirs")

		stored, err := json.Marshal(node)
		require.NoError(t, err)
		stored, err = jsonpatch.MergePatch(stored, patch)
		require.NoError(t, err)
		node = &corev1.Node{}
		require.NoError(t, json.Unmarshal(stored, node))
		require.Equal(t, after, node)
	}
}
