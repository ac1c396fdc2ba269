package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/marks"
)

func TestALeavingNodeSaysThatItWaitsForItsKubelet(t *testing.T) {
	w := rotating(t)
	w.settle()
	w.deletePool()
	state := w.state("n1")
	assert.Equal(t, plan.PhaseLeaving, state.Phase)
	assert.Equal(t, "leaving, once its kubelet's restart has ended", state.Detail)
}

func TestARebootOutlivesItsBootcNodeAndItsPool(t *testing.T) {
	w := rebooting(t, 1)
	w.nodes["n1"].Bootc = nil
	w.deletePool()
	assert.Equal(t, []string{"n1 Adopt"}, w.takeSteps())
	assert.True(t, w.last.Pools[0].NeedsFinalizer)

	w.report("n1", v1alpha1.ReasonRebooting, nil)
	assert.Empty(t, w.takeSteps())
	w.hostBoots("n1", newDigest)
	assert.Empty(t, w.takeSteps(), "its kubelet has not said Ready in that boot")
	w.kubeletReports("n1")
	assert.Equal(t, []string{"n1 Revoke", "n1 Uncordon", "n1 Release"}, w.takeSteps())
}

func TestAKubeletRestartOutlivesItsBootcNode(t *testing.T) {
	w := rotating(t)
	w.takeSteps()
	slot := w.ledger.Slots[0].ID
	w.nodes["n1"].Bootc = nil
	assert.Equal(t, []string{"n1 Adopt"}, w.takeSteps())

	w.report("n1", v1alpha1.ReasonIdle, nil)
	assert.Empty(t, w.takeSteps(), "the daemon has said nothing of the kubelet")
	w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
		status.KubeletCredentials = v1alpha1.KubeletCredentialsStatus{State: v1alpha1.KubeletWritten, Restarting: slot}
	})
	assert.Empty(t, w.takeSteps())
	w.reportKubelet("n1", v1alpha1.KubeletInUse)
	assert.Equal(t, []string{"n1 Revoke", "n1 Uncordon", "n2 Mark", "n2 PermitRestart"}, w.takeSteps())
}

// underRepair returns a world in which n1 is not Ready since its reboot, and downloads a fix.
func underRepair(t *testing.T) *world {
	w := rebooting(t, 1)
	w.setReady("n1", false)
	w.hostBoots("n1", newDigest)
	w.pool().Target.Digest = nextDigest
	w.settle()
	assert.True(t, w.ledger.Slots[0].Repair)
	return w
}

func TestANodeUnderRepairKeepsItsSlotWhileItIsDown(t *testing.T) {
	for name, test := range map[string]struct {
		change    func(*world)
		givenUpOn bool
	}{
		"on hold":                {func(w *world) { w.hold("n1") }, true},
		"leaving":                {(*world).deletePool, true},
		"with the image removed": {func(w *world) { w.pool().Object.Spec.Image, w.pool().Target = nil, plan.Target{} }, false},
		"on hold, with the ledger lost": {func(w *world) {
			w.ledger = plan.Ledger{}
			w.hold("n1")
		}, true},
		"in a ledger from before": {func(w *world) {
			w.ledger.Slots[0].Repair, w.ledger.Slots[0].Digest = false, newDigest
		}, false},
		"Ready, but in its last boot": {func(w *world) {
			w.setReady("n1", true)
			w.pool().Object.Spec.Image, w.pool().Target = nil, plan.Target{}
		}, false},
		"with the ledger lost": {func(w *world) { w.ledger = plan.Ledger{} }, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := underRepair(t)
			test.change(w)
			w.elapse(29 * time.Minute)
			assert.Equal(t, []string{"n1"}, w.cordoned())
			assert.Equal(t, plan.WaitNodeDown, w.state("n1").Wait)
			w.elapse(2 * time.Minute)
			assert.Equal(t, test.givenUpOn, len(w.cordoned()) == 0)
		})
	}
}

// failedItsHook returns a world in which n1 is cordoned, and about to go back.
func failedItsHook(t *testing.T) *world {
	w := newWorld(t, 1, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.OnFailure, spec.Hooks.PostReboot = v1alpha1.RollBack, hooks("check")
	})
	w.finishDownloads("n1")
	w.permit("n1")
	w.comeBack("n1", newDigest)
	w.endHook(plan.HookFailed)
	assert.True(t, w.state("n1").GoingBack)
	return w
}

func TestANodeIsNotSaidToBeGoingBackOnceItsPoolOnlyHalts(t *testing.T) {
	w := failedItsHook(t)
	w.rollout().OnFailure = v1alpha1.Halt
	assert.False(t, w.state("n1").GoingBack)
}

func TestANodeThatCouldNotGoBackIsNotSaidToBeGoingBack(t *testing.T) {
	w := failedItsHook(t)
	w.report("n1", v1alpha1.ReasonStaged, nil)
	w.permit("n1")
	assert.True(t, w.state("n1").GoingBack)

	w.elapse(31 * time.Minute)
	w.report("n1", v1alpha1.ReasonStaged, nil)
	assert.Equal(t, []plan.FailureCause{plan.RollbackFailed}, w.failures())
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.False(t, w.state("n1").GoingBack)
}

func TestALaggingLeaderDoesNotCordonANodeThatIsDone(t *testing.T) {
	for name, lag := range map[string]func(w *world, beforePermit plan.Slot){
		"after a soft reboot": func(*world, plan.Slot) {},
		"with a rebuilt ledger": func(w *world, beforePermit plan.Slot) {
			w.ledger.Slots[0] = beforePermit
			w.editNode("n1", func(node *corev1.Node) { node.Status.NodeInfo.BootID = "later" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := draining(t, 1)
			staged, slot := w.nodes["n1"].Bootc, w.ledger.Slots[0]
			w.permit("n1")
			w.editNode("n1", marks.Uncordon)
			lag(w, slot)

			snapshot := w.snapshot()
			snapshot.Nodes[0].Bootc = staged
			assert.Empty(t, plan.Next(snapshot).Nodes)
		})
	}
}

func TestARepairThatIsAbortedWaitsForReadyInThisBoot(t *testing.T) {
	w := underRepair(t)
	w.finishDownloads("n1")
	w.permit("n1")
	w.setReady("n1", true) // As its kubelet said before the first reboot.
	w.elapse(time.Hour)
	w.report("n1", v1alpha1.ReasonStaged, nil)
	assert.NotContains(t, w.takeSteps(), "n1 Uncordon")
	w.kubeletReports("n1")
	assert.Contains(t, w.takeSteps(), "n1 Uncordon")
}

func TestAHostThatWasGivenUpOnIsNotTakenToRunItsLastReport(t *testing.T) {
	w := rebooting(t, 1)
	w.setReady("n1", false)
	w.hold("n1")
	w.pool().Target.Digest = oldDigest
	w.settle()
	w.elapse(time.Hour)
	require.Empty(t, w.slots())

	w.editNode("n1", func(node *corev1.Node) { delete(node.Annotations, v1alpha1.HoldAnnotation) })
	w.settle()
	w.comeBack("n1", newDigest)
	w.finishDownloads("n1")
	assert.Equal(t, []string{"n1"}, w.cordoned())
}

func TestASlotThatIsRebuiltDuringARepairGivesNoSecondPermit(t *testing.T) {
	w := rebooting(t, 1)
	spent := w.ledger.Slots[0].ID
	w.setReady("n1", false)
	w.hostBoots("n1", oldDigest)
	w.settle()
	w.retry("1")
	w.settle()
	require.True(t, w.ledger.Slots[0].Repair)

	w.ledger = plan.Ledger{}
	w.kubeletReports("n1")
	w.finishDownloads("n1")
	w.permit("n1")
	assert.NotEqual(t, spent, w.nodes["n1"].Bootc.Spec.Permit.ID)
}

func TestARebuiltSlotIsStillARollback(t *testing.T) {
	w := rejected(t)
	w.readyRollback()
	w.permit("n1")
	w.ledger.Slots = nil
	w.settle()
	assert.True(t, w.ledger.Slots[0].Rollback)
}

// The ledger was lost just as a deposed leader cordoned a node.
func TestASlotKnownOnlyFromItsMarkMustFitTheBudgets(t *testing.T) {
	for name, limit := range map[string]func(*world){
		"the pool's":    func(*world) {},
		"the cluster's": func(w *world) { wideOpen(&w.pool().Object.Spec); w.clusterBudget = new(intstr.FromInt32(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := rebooting(t, 2)
			limit(w)
			w.editNode("n2", func(node *corev1.Node) {
				marks.Cordon(node, marks.Slot{ID: "late", Pool: "workers", Digest: newDigest})
			})
			assert.Equal(t, []string{"n2 Revoke", "n2 Uncordon"}, w.takeSteps())
		})
	}
}
