package plan_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// down returns three nodes under RollBack, of which n1 has gone down to boot the image.
func down(t *testing.T) *world {
	w := rebooting(t, 3)
	w.rollout().OnFailure = v1alpha1.RollBack
	w.setReady("n1", false)
	w.settle()
	return w
}

func (w *world) deleteNode(name string) {
	w.settle()
	w.nodes[name].Object = nil
	w.settle()
}

// register has a deleted Node's machine, or another, come back on that image.
func (w *world) register(name, machine, digest string) {
	w.addNode(name)
	w.editNode(name, func(node *corev1.Node) { node.Status.NodeInfo.MachineID = machine })
	w.settle()
	w.comeBack(name, digest)
}

func TestANodeThatAnAutoscalerRemovesIsNoFailure(t *testing.T) {
	for name, w := range map[string]*world{"during its reboot": down(t), "during its soak": soaking(t)} {
		w.rollout().OnFailure = v1alpha1.RollBack
		w.taint("n1", "ToBeDeletedByClusterAutoscaler")
		w.settle()
		w.setReady("n1", false)
		w.elapse(time.Hour)
		w.deleteNode("n1")
		assert.Empty(t, w.failures(), name)
		assert.Equal(t, []string{"n2"}, w.cordoned(), "%s: it is the next canary", name)
	}
}

func TestAnAutoscalerThatClearsAwayADeadNodeDoesNotHideIt(t *testing.T) {
	w := down(t)
	w.elapse(20 * time.Minute)
	w.taint("n1", "ToBeDeletedByClusterAutoscaler")
	w.deleteNode("n1")
	assert.Equal(t, []plan.FailureCause{plan.Vanished}, w.failures())
}

func TestASoakingCanaryIsMarkedAgainstScaleDown(t *testing.T) {
	w := soaking(t)
	assert.Equal(t, "true", w.nodes["n1"].Object.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"])
	assert.Equal(t, "true", w.nodes["n1"].Object.Annotations["karpenter.sh/do-not-disrupt"])
	w.elapse(11 * time.Minute)
	assert.Empty(t, w.nodes["n1"].Object.Annotations)
}

func TestANodeThatVanishesHaltsThePoolAndOnlyASecondRejects(t *testing.T) {
	soak := soaking(t)
	soak.rollout().OnFailure = v1alpha1.RollBack
	soak.setReady("n1", false)
	soak.elapse(time.Minute)
	for name, w := range map[string]*world{"during its reboot": down(t), "during its soak": soak} {
		w.deleteNode("n1")
		w.elapse(time.Hour)
		assert.Equal(t, []plan.FailureCause{plan.Vanished}, w.failures(), name)
		assert.Equal(t, v1alpha1.ReasonRolloutHalted, w.condition(v1alpha1.ConditionDegraded).Reason, name)
		assert.Empty(t, w.rejectedDigests(), name)
	}

	w := staged(t, 3, func(w *world) {
		w.rollout().OnFailure, w.rollout().Canary, w.rollout().MaxUnavailable = v1alpha1.RollBack, noCanary, new(intstr.FromInt32(2))
	})
	w.permit("n1")
	w.permit("n2")
	w.deleteNode("n1")
	w.deleteNode("n2")
	assert.Equal(t, []string{newDigest}, w.rejectedDigests())
}

func TestANodeThatVanishedAndRegistersAgain(t *testing.T) {
	for name, test := range map[string]struct {
		machine, digest string
		goesOn          bool
	}{
		"on the target":                      {"machine-n1", newDigest, true},
		"installed anew":                     {"another", oldDigest, true},
		"the same machine, on the old image": {"machine-n1", oldDigest, false},
	} {
		w := down(t)
		w.deleteNode("n1")
		w.register("n1", test.machine, test.digest)
		assert.Equal(t, test.goesOn, len(w.failures()) == 0, name)
		assert.Equal(t, test.goesOn, !w.last.Pools[0].Halted, name)
		assert.Empty(t, w.rejectedDigests(), name)
	}
}

func TestAMachineThatIsInstalledAnewUnderItsNodeStartsClean(t *testing.T) {
	w := down(t)
	w.hostBoots("n1", oldDigest)
	assert.Empty(t, w.failures(), "its kubelet has yet to say which machine it is")
	w.editNode("n1", func(node *corev1.Node) { node.Status.NodeInfo.MachineID = "another" })
	w.kubeletReports("n1")
	assert.Contains(t, w.takeSteps(), "n1 Stage")
	assert.Empty(t, w.failures())
}

func TestAFallBackCountsOnAHostWhoseMachineIDChangesAtEachBoot(t *testing.T) {
	w := down(t)
	w.editNode("n1", func(node *corev1.Node) { node.Status.NodeInfo.MachineID = "another" })
	w.comeBack("n1", oldDigest)
	w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) { status.FallbackCause = "the boot menu went back" })
	assert.Equal(t, []string{newDigest}, w.rejectedDigests())
}

func TestOnlyAHostThatTriedTheImageCondemnsIt(t *testing.T) {
	for name, test := range map[string]struct {
		mishap func(*world)
		want   []plan.FailureCause
	}{
		"its daemon never takes the permit": {func(*world) {}, []plan.FailureCause{plan.NotTried}},
		"it loses power first":              {func(w *world) { w.setReady("n1", false) }, []plan.FailureCause{plan.NotTried}},
		"a stray reboot comes first":        {func(w *world) { w.comeBack("n1", oldDigest) }, nil},
		"the permit is revoked as it reboots": {func(w *world) {
			w.runDaemon("n1", v1alpha1.ReasonRebooting)
			w.rollout().Paused = true
			w.settle()
			w.comeBack("n1", oldDigest)
		}, nil},
	} {
		w := draining(t, 1)
		w.rollout().OnFailure = v1alpha1.RollBack
		w.reportDrain("n1", plan.DrainReport{})
		w.settle()
		test.mishap(w)
		w.elapse(time.Hour)
		assert.Equal(t, test.want, w.failures(), name)
		assert.Empty(t, w.rejectedDigests(), name)
	}
}

func TestAHookThatNeverRanBlamesNoImage(t *testing.T) {
	w := checking(t)
	w.rollout().OnFailure = v1alpha1.RollBack
	w.settle()
	w.nodes["n1"].Hook = plan.HookReport{Run: w.last.Hooks[0], State: plan.HookFailed, NeverRan: true}
	assert.Equal(t, []plan.FailureCause{plan.HookNeverRan}, w.failures())
	assert.Empty(t, w.rejectedDigests())
}

func TestAMissingCronJobStopsThePoolBeforeItsFirstDrain(t *testing.T) {
	w := staged(t, 2, func(w *world) { w.pool().Hooks.Problem = "there is no CronJob storage/check" })
	assert.Empty(t, w.cordoned())
	assert.Equal(t, v1alpha1.ReasonHookError, w.condition(v1alpha1.ConditionDegraded).Reason)
}

func TestEveryNodeThatTookTheImageGoesBackThoughThePoolWasMadeAgain(t *testing.T) {
	w := soaking(t)
	w.rollout().OnFailure = v1alpha1.RollBack
	// A new pool starts with no status and no canary, and n1's new BootcNode knows only what the host says.
	status := w.nodes["n1"].Bootc.Status
	w.pool().Object.Status, w.ledger, w.nodes["n1"].Bootc = v1alpha1.BootcNodePoolStatus{}, plan.Ledger{}, nil
	w.settle()
	w.report("n1", v1alpha1.ReasonIdle, func(fresh *v1alpha1.BootcNodeStatus) {
		fresh.Boot, fresh.Booted, fresh.Rollback = status.Boot, status.Booted, status.Rollback
	})
	w.elapse(time.Hour)
	w.update("n2", oldDigest)
	require.Equal(t, []string{newDigest}, w.rejectedDigests())
	assert.Equal(t, v1alpha1.ReasonRolloutHalted, w.condition(v1alpha1.ConditionDegraded).Reason)

	w.finishDownloads("n1")
	w.update("n1", oldDigest)
	assert.Equal(t, v1alpha1.ReasonRolledBack, w.condition(v1alpha1.ConditionDegraded).Reason)
}

func TestRolledBackIsSaidOnlyWhenItIsSo(t *testing.T) {
	dead, failed := down(t), rejected(t)
	dead.elapse(time.Hour)
	failed.readyRollback()
	failed.update("n1", newDigest)
	for name, w := range map[string]*world{"a node that stays down": dead, "a rollback that failed": failed} {
		degraded := w.condition(v1alpha1.ConditionDegraded)
		assert.Equal(t, v1alpha1.ReasonRolloutHalted, degraded.Reason, name)
		assert.Contains(t, degraded.Message, "is rejected, but has not been rolled back on n1", name)
		assert.Equal(t, v1alpha1.OutcomeHalted, w.pool().Object.Status.History[0].Outcome, name)
	}
}

func TestWhatACanaryHasProvedOutlivesItsNode(t *testing.T) {
	w := soaking(t)
	w.rollout().Paused = true
	w.elapse(11 * time.Minute)
	w.deleteNode("n1")
	w.rollout().Paused = false
	assert.Equal(t, []string{"n2", "n3"}, w.cordoned())
}

func TestADigestThatThePoolOnceCompletedIsNotRejected(t *testing.T) {
	w := draining(t, 2)
	w.rollout().OnFailure = v1alpha1.RollBack
	status := &w.pool().Object.Status
	status.History = append(status.History, v1alpha1.Rollout{Image: repository + "@" + newDigest, StartedAt: metav1.NewTime(w.now), Outcome: v1alpha1.OutcomeCompleted})
	w.update("n1", oldDigest)
	assert.True(t, w.last.Pools[0].Halted)
	assert.Empty(t, w.rejectedDigests())
}

// installAnew has another machine, with no earlier deployment, take over n1's Node.
func (w *world) installAnew(kubeletFirst bool) {
	w.settle()
	steps := []func(){
		func() {
			w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
				status.Boot, status.Booted, status.Rollback = v1alpha1.Boot{ID: "fresh"}, deployment(oldDigest), nil
			})
		},
		func() {
			w.editNode("n1", func(node *corev1.Node) {
				node.Status.NodeInfo.BootID, node.Status.NodeInfo.MachineID = "fresh", "another"
			})
		},
	}
	if kubeletFirst {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		step()
		w.settle()
	}
}

func TestAnUpdatedMachineThatIsInstalledAnewIsUpdatedAgain(t *testing.T) {
	for _, kubeletFirst := range []bool{true, false} {
		updated := draining(t, 3)
		updated.update("n1", newDigest)
		for name, w := range map[string]*world{"during the rollout": updated, "during its soak": soaking(t)} {
			w.rollout().OnFailure = v1alpha1.RollBack
			w.installAnew(kubeletFirst)
			assert.Empty(t, w.failures(), name)
			assert.Empty(t, w.rejectedDigests(), name)
			assert.Equal(t, plan.WaitDownload, w.state("n1").Wait, name)
		}
	}
}

func TestANodeThatIsDeletedBeforeItTriesTheImageIsNoFailure(t *testing.T) {
	w := draining(t, 2)
	w.reportDrain("n1", plan.DrainReport{})
	w.deleteNode("n1")
	assert.Empty(t, w.failures())
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestANodeThatVanishesLateInItsSlotHasNotTimedOut(t *testing.T) {
	for cause, end := range map[plan.FailureCause]func(*world){
		plan.Vanished: func(w *world) { w.deleteNode("n1") },
		plan.TimedOut: func(w *world) { w.elapse(time.Minute) },
	} {
		w := draining(t, 2)
		w.rollout().MinReadySeconds = 3600
		w.update("n1", newDigest)
		w.elapse(45 * time.Minute)
		w.setReady("n1", false)
		w.elapse(time.Minute)
		assert.Empty(t, w.failures())
		end(w)
		assert.Equal(t, []plan.FailureCause{cause}, w.failures())
	}
}

func TestAHookThatFailsWithItsNodeGoneSilentIsRunAgain(t *testing.T) {
	w := checking(t)
	w.rollout().OnFailure = v1alpha1.RollBack
	w.settle()
	w.setReady("n1", false)
	first := w.endHook(plan.HookFailed)
	assert.Empty(t, w.failures())
	w.setReady("n1", true)
	assert.Equal(t, first.Attempt+1, w.endHook(plan.HookSucceeded).Attempt)
	assert.True(t, w.state("n1").Updated)
}

func TestACanaryIsNotBlamedForTheLossOfItsBootcNode(t *testing.T) {
	w := soaking(t)
	w.rollout().OnFailure = v1alpha1.RollBack
	last := w.loseBootcNode()
	w.elapse(time.Hour)
	assert.Empty(t, w.failures())
	assert.Empty(t, w.cordoned(), "nor has it passed, before its daemon has reported")

	w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
		status.Boot, status.Booted, status.Rollback = last.Boot, last.Booted, last.Rollback
	})
	w.elapse(time.Second)
	assert.Empty(t, w.failures())
	assert.Equal(t, []string{"n2", "n3"}, w.cordoned())

	w = soaking(t)
	w.loseBootcNode()
	w.setReady("n1", false)
	w.elapse(time.Hour)
	assert.Equal(t, []plan.FailureCause{plan.LostReady}, w.failures(), "its Node is evidence still")
}
