package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func TestPreviewTellsOfNoStepThatIsOnlyPlanned(t *testing.T) {
	preview := func(w *world) plan.NodeState {
		pools, _ := plan.Preview(w.snapshot())
		return pools[0].Nodes[0]
	}

	w := newWorld(t, 1, nil)
	assert.Equal(t, plan.NodeState{Behind: true, Name: "n1", Phase: plan.PhasePending, Wait: plan.WaitTurn, Detail: "next to download"}, preview(w))

	w.settle()
	assert.Equal(t, plan.PhaseStaging, preview(w).Phase)

	w.report("n1", v1alpha1.ReasonStaged, func(status *v1alpha1.BootcNodeStatus) { status.Staged = deployment(newDigest) })
	assert.Equal(t, plan.NodeState{Behind: true, Name: "n1", Phase: plan.PhaseStaged, Wait: plan.WaitTurn, Detail: "next to be drained"}, preview(w))

	w.reportDrain("n1", plan.DrainReport{})
	w.nodes["n1"].Pods = w.drains["n1"]
	assert.Equal(t, plan.NodeState{Behind: true, Name: "n1", Phase: plan.PhaseDraining, Wait: plan.WaitDrain, Detail: "drained, and next to reboot", UsesBudget: true}, preview(w))

	w.settle()
	assert.Equal(t, plan.PhaseRebooting, preview(w).Phase)

	next := preview(rotating(t))
	assert.False(t, next.RestartsKubelet || next.UsesBudget, "the restart has no slot yet")
}

func TestAStagedNodeLeavesItToAHaltedPoolToSayWhy(t *testing.T) {
	w := rebooting(t, 2)
	w.comeBack("n1", oldDigest)
	assert.Equal(t, plan.NodeState{Behind: true, Name: "n2", Phase: plan.PhaseStaged, Wait: plan.WaitPool}, w.state("n2"))
}
