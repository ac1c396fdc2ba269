package ledger

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"bootlace/controller/plan"
)

func TestARebuiltLedgerTrustsAMarkOverTheMemoryOfAnotherSlot(t *testing.T) {
	remembered := []plan.Slot{{Node: "n1", ID: "ended"}, {Node: "n2", ID: "same", Repair: true}, {Node: "n4", ID: "unmarked"}}
	marked := []plan.Slot{{Node: "n1", ID: "successor's"}, {Node: "n2", ID: "same"}, {Node: "n3", ID: "unknown"}}
	assert.Equal(t, []plan.Slot{marked[0], remembered[1], marked[2], remembered[2]}, merge(remembered, marked))
}
