package status

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func TestLeavingTellsHowToFollowTheTagAgain(t *testing.T) {
	node := &v1alpha1.BootcNode{
		Spec:   v1alpha1.BootcNodeSpec{Pool: "workers"},
		Status: v1alpha1.BootcNodeStatus{Booted: &v1alpha1.Deployment{Image: "a.example/os:9"}, Followed: v1alpha1.FollowedTag{Image: "a.example/os:9"}},
	}
	assert.Equal(t, "The node left pool workers", BootcNodeEvents(plan.BootcNodeChange{Before: node})[0].Note)

	node.Spec.Previous.ReplacedBy, node.Status.Booted.Image = "sha256:new", "a.example/os@sha256:new"
	assert.Contains(t, BootcNodeEvents(plan.BootcNodeChange{Before: node})[0].Note, `"bootc switch a.example/os:9"`)
}

func TestOnlyTheRollbackDeploymentTakesEtcBack(t *testing.T) {
	for action, want := range map[v1alpha1.PermitAction]assert.ComparisonAssertionFunc{
		v1alpha1.ActionBootRollback: assert.Contains, v1alpha1.ActionBootStaged: assert.NotContains,
	} {
		permitted := &v1alpha1.BootcNode{Spec: v1alpha1.BootcNodeSpec{Permit: &v1alpha1.Permit{ID: "1", Action: action}}}
		events := BootcNodeEvents(plan.BootcNodeChange{Before: &v1alpha1.BootcNode{}, After: permitted})
		want(t, fmt.Sprint(events), "/etc")
	}
}
