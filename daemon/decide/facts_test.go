package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "bootlace/controller/api/v1alpha1"
)

func TestReleasedTakesAWholeAnswerToThePresentSpec(t *testing.T) {
	node := &api.BootcNode{
		Spec:   api.BootcNodeSpec{ReleaseRequestedAt: new(metav1.Now())},
		Status: api.BootcNodeStatus{Conditions: []metav1.Condition{{Type: api.ConditionIdle, Reason: api.ReasonReleased}}},
	}
	assert.True(t, Facts{Node: node}.Released())
	assert.False(t, Facts{}.Released(), "a BootcNode may be deleted before its host is clean")

	for name, change := range map[string]func(*api.BootcNode){
		"taken back":          func(n *api.BootcNode) { n.Spec.ReleaseRequestedAt = nil },
		"an earlier release":  func(n *api.BootcNode) { n.Generation++ },
		"still cleaning":      func(n *api.BootcNode) { n.Status.Conditions[0].Reason = api.ReasonIdle },
		"the kubelet's entry": func(n *api.BootcNode) { n.Status.KubeletCredentials.State = api.KubeletWritten },
	} {
		changed := node.DeepCopy()
		change(changed)
		assert.False(t, Facts{Node: changed}.Released(), name)
	}
}
