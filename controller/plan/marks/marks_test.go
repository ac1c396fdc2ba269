package marks

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

// A deposed leader can mark a Node under a slot that the ledger no longer has.
func TestOneUncordonUndoesAMarkOnTopOfAnother(t *testing.T) {
	kinds := map[string]func(*corev1.Node, Slot){"cordon": Cordon, "mark": Mark}
	for firstName, first := range kinds {
		for secondName, second := range kinds {
			for _, cordoned := range []bool{false, true} {
				node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: cordoned}}
				first(node, Slot{ID: "1"})
				second(node, Slot{ID: "2"})
				Uncordon(node)

				order := firstName + ", then " + secondName
				assert.Equal(t, cordoned, node.Spec.Unschedulable, order)
				assert.Empty(t, node.Labels, order)
				assert.Empty(t, node.Annotations, order)
			}
		}
	}
}
