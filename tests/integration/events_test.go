package integration

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
)

// awaitEvents waits for the last of the reasons, and requires that an object's events have just these.
func (f *fixture) awaitEvents(kind string, reasons ...string) {
	f.t.Helper()
	var emitted []string
	f.eventually("the events of the "+kind+" have come", func() bool {
		emitted = nil
		for _, event := range f.events() {
			if event.InvolvedObject.Kind == kind && event.Reason != v1alpha1.ReasonNodeDegraded {
				require.Nil(f.t, event.Series, "%s was sent again", event.Reason)
				emitted = append(emitted, event.Reason)
			}
		}
		return len(emitted) >= len(reasons) && slices.Contains(emitted, reasons[len(reasons)-1])
	})
	require.ElementsMatch(f.t, reasons, emitted)
}

func TestAnUpdateThatGoesWellHasOneEvent(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitDeployed(image)
	pool.delete()
	f.awaitEvents("Node", "JoinedPool", "Draining", "LeftPool")
}

func TestEachMishapEmitsOneEvent(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	budget := n.blockDrain()
	f.push("2.0")
	// Without a timeout, DrainBlocked would take a minute.
	pool := f.createPool(onBlocked(v1alpha1.BlockedWait))
	story := []string{"JoinedPool", "Draining", "DrainBlocked"}
	f.awaitEvents("Node", story...)
	f.awaitEvents("BootcNodePool", "NewTarget", "CredentialsSynced")

	f.Controller().Kill()
	pool.awaitRefresh()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	n.setFaults(fakebootc.Faults{FallsBack: true})
	pool.set(onBlocked(v1alpha1.BlockedForce))
	f.rules.Excused[n.Name] = []invariants.Kind{invariants.DisruptionBudget}
	story = append(story, "UpdateFailed", "BackInService")
	f.awaitEvents("Node", story...)
	f.awaitEvents("BootcNodePool", "NewTarget", "CredentialsSynced", "RolloutHalted")

	pool.delete()
	f.awaitEvents("Node", append(story, "LeftPool")...)
	described, err := f.kubectl("describe", "node", n.Name)
	require.NoError(t, err, described)
	assert.Regexp(t, corev1.EventTypeWarning+` +DrainBlocked .* bootlace .*default/`+budget.Name, described)
	assert.Regexp(t, `BackInService .* It runs 1\.0 `, described)
	t.Log(described)
}
