package ledger

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/plan"
)

func TestARebuiltLedgerHasEachNodesLatestSlot(t *testing.T) {
	early, late := metav1.Unix(1, 0), metav1.Unix(2, 0)
	remembered := []plan.Slot{
		{Node: "n1", ID: "ended", GrantedAt: early},
		{Node: "n2", ID: "same", Repair: true},
		{Node: "n4", ID: "back in service", Heartbeat: early},
		{Node: "n5", ID: "renewed", GrantedAt: late},
		{Node: "n6", ID: "not begun"},
	}
	annotated := []plan.Slot{
		{Node: "n1", ID: "successor's", GrantedAt: late},
		{Node: "n2", ID: "same"},
		{Node: "n3", ID: "unknown"},
		{Node: "n5", ID: "spent", GrantedAt: early},
	}
	assert.Equal(t, []plan.Slot{annotated[0], remembered[1], annotated[2], remembered[2], remembered[3]}, merge(remembered, annotated))
}
