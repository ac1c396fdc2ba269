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

// awaitTold waits for the last of the reasons, and requires that an object's events have just these.
func (s *scene) awaitTold(kind string, reasons ...string) {
	s.t.Helper()
	var told []string
	s.eventually("the events of the "+kind+" have come", func() bool {
		told = nil
		for _, event := range s.events() {
			if event.InvolvedObject.Kind == kind && event.Reason != v1alpha1.ReasonNodeDegraded {
				require.Nil(s.t, event.Series, "%s was sent again", event.Reason)
				told = append(told, event.Reason)
			}
		}
		return len(told) >= len(reasons) && slices.Contains(told, reasons[len(reasons)-1])
	})
	require.ElementsMatch(s.t, reasons, told)
}

func TestEventsTellEachStepOnce(t *testing.T) {
	s := newPrivateScene(t)
	n := s.addNode()
	budget := s.runWorkload(1, 1)
	s.push("2.0")
	pool := s.createPool()
	story := []string{"JoinedPool", "Downloading", "Draining", "DrainBlocked"}
	s.awaitTold("Node", story...)
	s.awaitTold("BootcNodePool", "NewTarget", "CredentialsSynced")

	s.Controller().Kill()
	pool.awaitRefresh()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	n.setFaults(fakebootc.Faults{FallsBack: true})
	pool.set(onBlocked(v1alpha1.BlockedForce))
	s.rules.Excused[n.Name] = []invariants.Kind{invariants.DisruptionBudget}
	story = append(story, "Rebooting", "UpdateFailed", "BackInService")
	s.awaitTold("Node", story...)
	s.awaitTold("BootcNodePool", "NewTarget", "CredentialsSynced", "RolloutHalted")

	pool.delete()
	s.awaitTold("Node", append(story, "LeftPool")...)
	described, err := s.kubectl("describe", "node", n.Name)
	require.NoError(t, err, described)
	assert.Regexp(t, corev1.EventTypeWarning+` +DrainBlocked .* bootlace .*default/`+budget.Name, described)
	assert.Regexp(t, `BackInService .* It runs 1\.0 `, described)
	t.Log(described)
}
