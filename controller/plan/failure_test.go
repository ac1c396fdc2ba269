package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func (w *world) failures() []plan.FailureCause {
	w.settle()
	var causes []plan.FailureCause
	for _, failure := range w.ledger.Failures {
		causes = append(causes, failure.Cause)
	}
	return causes
}

func (w *world) retry(value string) { w.pool().Object.Annotations[v1alpha1.RetryAnnotation] = value }

func TestAFallBackHaltsThePool(t *testing.T) {
	w := rebooting(t, 2)
	w.comeBack("n1", oldDigest)
	assert.Equal(t, []string{"n1 Sync", "n1 Uncordon"}, w.takeSteps())
	assert.Equal(t, []plan.FailureCause{plan.FellBack}, w.failures())

	w.ledger = plan.Ledger{}
	assert.Empty(t, w.takeSteps(), "the spent permit outlives the ledger")

	w.retry("1")
	w.elapse(time.Hour) // For a while, n2 lets n1 go first.
	assert.Equal(t, []string{"n1 Stage", "n2 Cordon"}, sorted(w.takeSteps()))
	assert.Empty(t, w.failures())
}

func TestOnlyANewRetryValueResumes(t *testing.T) {
	w := draining(t, 2)
	w.retry("1")
	w.permit("n1")
	w.comeBack("n1", oldDigest)
	require.NotEmpty(t, w.failures())

	clear(w.pool().Object.Annotations)
	assert.NotEmpty(t, w.failures(), "the annotation was removed")
	w.image().Ref, w.pool().Target = repository+":other", plan.Target{Problem: "no such tag"}
	assert.NotEmpty(t, w.failures(), "the reference was mistyped")
	w.pool().Target = plan.Target{Repository: repository, Digest: nextDigest}
	assert.Empty(t, w.failures())
}

func TestANodeThatStaysDownKeepsItsSlot(t *testing.T) {
	w := rebooting(t, 2)
	w.rollout().Canary = noCanary
	w.elapse(30 * time.Minute)
	assert.Empty(t, w.failures())
	w.elapse(time.Second)
	assert.Equal(t, []plan.FailureCause{plan.NotTried}, w.failures())

	w.retry("1")
	w.elapse(365 * 24 * time.Hour)
	assert.Empty(t, w.failures())
	assert.Equal(t, []string{"n1"}, w.cordoned(), "though its Node still shows Ready")
	assert.Equal(t, plan.WaitNodeDown, w.state("n1").Wait)
	assert.Equal(t, plan.WaitBudget, w.state("n2").Wait)
}

func TestALateNodeReturnsToServiceButThePoolStaysHalted(t *testing.T) {
	w := rebooting(t, 2)
	w.setReady("n1", false)
	w.elapse(time.Hour)
	w.comeBack("n1", newDigest)
	assert.Empty(t, w.cordoned())
	assert.Equal(t, []plan.FailureCause{plan.TimedOut}, w.failures())
}

func TestANodeThatReturnedWhileTheControllerWasDownHasNotFailed(t *testing.T) {
	w := rebooting(t, 2)
	w.comeBack("n1", newDigest)
	w.now = w.now.Add(time.Hour)
	assert.Empty(t, w.failures())
}

func TestARevokedPermitFreesTheNodeOnlyOnTheDaemonsWord(t *testing.T) {
	w := rebooting(t, 1)
	w.hold("n1")
	assert.Equal(t, []string{"n1 Revoke"}, w.takeSteps())
	w.report("n1", v1alpha1.ReasonRebooting, nil)
	assert.Empty(t, w.takeSteps())
	w.report("n1", v1alpha1.ReasonStaged, nil)
	assert.Empty(t, w.cordoned())

	w.comeBack("n1", oldDigest)
	assert.Empty(t, w.failures(), "a later reboot is not the permit's")
}

func TestAHoldFreesADeadNodeAfterTheRebootTimeout(t *testing.T) {
	w := rebooting(t, 2)
	w.setReady("n1", false)
	w.elapse(time.Hour)
	w.hold("n1")
	w.retry("1")
	w.elapse(29 * time.Minute)
	assert.Equal(t, []string{"n1"}, w.cordoned())
	w.elapse(2 * time.Minute)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestAFixReachesAFailedNodeInTheSlotThatItHolds(t *testing.T) {
	w := rebooting(t, 2)
	w.setReady("n1", false)
	w.hostBoots("n1", newDigest)
	w.elapse(time.Hour)
	require.NotEmpty(t, w.failures())

	w.pool().Target.Digest = nextDigest
	w.finishDownloads("n1", "n2")
	w.permit("n1")
	assert.Equal(t, []string{"n1"}, w.cordoned())
	w.comeBack("n1", nextDigest)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestADeletedNodeFreesItsSlot(t *testing.T) {
	t.Run("during its drain", func(t *testing.T) {
		w := draining(t, 2)
		w.nodes["n1"].Object = nil
		assert.Equal(t, []string{"n2"}, w.cordoned())
		assert.Nil(t, w.nodes["n1"].Bootc)
	})
	t.Run("during its reboot, which is a failure", func(t *testing.T) {
		w := rebooting(t, 2)
		w.addNode("n1") // It registers again.
		assert.Equal(t, []plan.FailureCause{plan.Vanished}, w.failures())
		assert.Empty(t, w.ledger.Slots)
		assert.Nil(t, w.nodes["n1"].Bootc.Spec.Permit)
	})
}

func TestDeletingABootcNodeDoesNotFreeARebootingNode(t *testing.T) {
	w := rebooting(t, 2)
	w.nodes["n1"].Bootc = nil
	assert.Equal(t, []string{"n1"}, w.cordoned())
	w.comeBack("n1", newDigest)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}
