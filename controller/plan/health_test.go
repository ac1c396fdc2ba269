package plan_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const healthTimeout = 10*time.Minute + time.Second

// staged returns a world that prepare has set up, and whose nodes have then staged the image.
func staged(t *testing.T, nodes int, prepare func(*world)) *world {
	w := newWorld(t, nodes, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Paused = true })
	w.finishDownloads(slices.Sorted(maps.Keys(w.nodes))...)
	w.now = w.now.Add(time.Hour)
	prepare(w)
	w.rollout().Paused = false
	w.settle()
	return w
}

// gated returns three nodes with a DaemonSet, of which n1 has just come back on the image.
func gated(t *testing.T) *world {
	w := staged(t, 3, func(w *world) {
		w.rollout().OnFailure = v1alpha1.RollBack
		w.addEverywhere(v1alpha1.KindDaemonSet, "csi")
	})
	w.update("n1", newDigest)
	return w
}

func (w *world) setNetworkUnavailable(name string) {
	w.editNode(name, func(node *corev1.Node) {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue})
	})
}

func (w *world) rejectedDigests() []string {
	w.settle()
	return w.pool().Object.Status.RejectedDigests
}

func TestANodeIsBackOnceItsPodsHaveBeenReadyInNewContainers(t *testing.T) {
	w := gated(t)
	w.elapse(5 * time.Minute)
	assert.Empty(t, w.cordoned(), "its pods may need others that must be scheduled first")
	assert.Equal(t, "in service, but pod apps/csi-n1 has not been started since the reboot", w.state("n1").Detail)
	assert.Equal(t, v1alpha1.ReasonWaitingForPods, w.condition(v1alpha1.ConditionUpToDate).Reason)
	assert.Zero(t, w.pool().Object.Status.UpdatedCount)

	w.startPods("csi-n1")
	w.elapse(20 * time.Second)
	w.startPods("csi-n1") // It restarts between two looks.
	w.elapse(30 * time.Second)
	assert.Equal(t, []string{"n1"}, w.slots())
	w.elapse(time.Second)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestAnImageThatBreaksADaemonSetIsTriedOnOneNodeAndRolledBack(t *testing.T) {
	w := gated(t)
	w.rollout().MaxUnavailable = new(intstr.FromString("100%"))
	w.breakPod("csi-n1", "CrashLoopBackOff")
	w.elapse(healthTimeout - time.Second)
	assert.Empty(t, w.failures())
	w.elapse(time.Second)
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Equal(t, []string{newDigest}, w.rejectedDigests())
	assert.Contains(t, w.condition(v1alpha1.ConditionDegraded).Message, "n1: failed the health gate: pod apps/csi-n1 is not Ready: CrashLoopBackOff")

	w.readyRollback()
	w.update("n1", oldDigest)
	assert.Equal(t, v1alpha1.ReasonRolloutHalted, w.condition(v1alpha1.ConditionDegraded).Reason, "the pod has yet to work again")
	w.startPods("csi-n1")
	w.elapse(31 * time.Second)
	assert.Equal(t, v1alpha1.ReasonRolledBack, w.condition(v1alpha1.ConditionDegraded).Reason)
	assert.Empty(t, w.slots())
	assert.Nil(t, w.nodes["n2"].Bootc.Spec.Permit)
}

func TestASecondBadImageAnswersForThePodsThatTheFirstBroke(t *testing.T) {
	w := gated(t)
	w.breakPod("csi-n1", "CrashLoopBackOff")
	w.rollout().OnFailure = v1alpha1.Halt
	w.elapse(healthTimeout)
	w.pool().Target.Digest = nextDigest
	w.finishDownloads("n1", "n2", "n3")
	w.update("n1", nextDigest)
	w.elapse(healthTimeout)
	assert.Equal(t, []plan.FailureCause{plan.Unhealthy}, w.failures())
	assert.Equal(t, []string{"n1"}, w.cordoned())
}

func TestARetryTakesAFailedNodeThroughTheGateAgain(t *testing.T) {
	w := gated(t)
	w.rollout().OnFailure = v1alpha1.Halt
	w.elapse(healthTimeout)
	require.Equal(t, []string{"n1"}, w.cordoned())
	w.startPods("csi-n1")
	w.retry("1")
	assert.Empty(t, w.cordoned())
	w.elapse(31 * time.Second)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestAPodThatKeepsRestartingFailsTheGate(t *testing.T) {
	w := gated(t)
	for range 31 {
		w.startPods("csi-n1")
		w.elapse(20 * time.Second)
	}
	w.startPods("csi-n1")
	assert.Contains(t, w.state("n1").Problem, "pod apps/csi-n1 does not stay Ready")
}

func (w *world) failOnUnknownImages(since time.Time) {
	for _, node := range []string{"n2", "n3"} {
		w.nodes[node].Bootc = nil
		w.breakPod("csi-"+node, "Error")
		w.pod("csi-" + node).Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(since)}}
	}
}

func TestWhichPodsTheGateExcuses(t *testing.T) {
	for name, test := range map[string]struct {
		edit    func(*world)
		excused bool
	}{
		"no longer wanted there": {func(w *world) { w.removePod("csi-n1") }, true},
		"a new revision":         {func(w *world) { w.pod("csi-n1").Labels[appsv1.ControllerRevisionHashLabelKey] = "2" }, true},
		"opted out":              {func(w *world) { w.pod("csi-n1").Annotations[v1alpha1.HealthGateAnnotation] = "ignore" }, true},
		"its siblings fail too":  {func(w *world) { w.breakPod("csi-n2", "Error"); w.breakPod("csi-n3", "Error") }, true},
		"one sibling of two":     {func(w *world) { w.breakPod("csi-n2", "Error") }, false},
		"mode NodeReady":         {func(w *world) { w.rollout().HealthGate.Mode = v1alpha1.HealthGateNodeReady }, true},
		"siblings on the new image": {func(w *world) {
			for _, node := range []string{"n2", "n3"} {
				w.comeBack(node, newDigest)
				w.breakPod("csi-"+node, "Error")
			}
		}, false},
		"siblings on unknown images broke just now": {func(w *world) { w.failOnUnknownImages(w.now.Add(time.Second)) }, true},
		"they were broken before":                   {func(w *world) { w.failOnUnknownImages(w.now.Add(-time.Minute)) }, false},
		"they broke as their nodes came up": {func(w *world) {
			w.failOnUnknownImages(w.now.Add(time.Second))
			for _, node := range []string{"n2", "n3"} {
				w.setReady(node, false)
				w.setReady(node, true)
			}
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := gated(t)
			w.breakPod("csi-n1", "CrashLoopBackOff")
			test.edit(w)
			w.elapse(time.Minute)
			w.elapse(healthTimeout)
			assert.Equal(t, test.excused, len(w.failures()) == 0)
			assert.Equal(t, test.excused, w.state("n1").Updated)
		})
	}
}

func TestADaemonSetThatWasFailingAlreadyStopsNothing(t *testing.T) {
	w := staged(t, 2, func(w *world) {
		w.addEverywhere(v1alpha1.KindDaemonSet, "gpu")
		w.breakPod("gpu-n1", "CrashLoopBackOff")
	})
	w.update("n1", newDigest)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestAPodThatWaitsOnOthersHaltsThePoolAndBlamesNoImage(t *testing.T) {
	for name, holdUp := range map[string]func(*world){
		"its image cannot be pulled": func(w *world) { w.breakPod("csi-n1", "ImagePullBackOff") },
		"the shutdown rejected it": func(w *world) {
			w.pod("csi-n1").Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "NodeShutdown"}
		},
		"the shutdown ended it": func(w *world) {
			w.breakPod("csi-n1", "ContainerCreating")
			w.pod("csi-n1").Status.Phase, w.pod("csi-n1").Status.Reason = corev1.PodFailed, "Terminated"
		},
	} {
		w := gated(t)
		holdUp(w)
		w.elapse(healthTimeout)
		assert.Equal(t, []plan.FailureCause{plan.PodsHeldUp}, w.failures(), name)
		assert.True(t, w.last.Pools[0].Halted, name)
		assert.Empty(t, w.rejectedDigests(), name)
	}
}

func TestACanaryWithoutANetworkIsNotBack(t *testing.T) {
	for _, mode := range []v1alpha1.HealthGateMode{v1alpha1.HealthGatePods, v1alpha1.HealthGateNodeReady} {
		w := staged(t, 2, func(w *world) { w.rollout().HealthGate.Mode = mode })
		w.permit("n1")
		w.comeBack("n1", newDigest)
		w.setNetworkUnavailable("n1")
		w.elapse(time.Minute)
		assert.Equal(t, []string{"n1"}, w.slots(), mode)
		w.elapse(healthTimeout)
		assert.Equal(t, "failed the health gate: its Node has the condition NetworkUnavailable", w.state("n1").Problem, mode)
	}
}

func TestACanaryThatLosesItsNetworkIsRolledBackThoughItFillsTheBudget(t *testing.T) {
	w := soaking(t)
	w.rollout().OnFailure, w.rollout().MaxUnavailable = v1alpha1.RollBack, nil
	w.setNetworkUnavailable("n1")
	w.readyRollback()
	assert.Equal(t, []string{"n1"}, w.cordoned())
}

func TestOneCanaryGoesFirstUnlessThePoolAsksForNone(t *testing.T) {
	quarter := func(w *world) { w.rollout().MaxUnavailable = new(intstr.FromString("25%")) }
	w := newWorld(t, 8, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.MaxStaging = new(int32(8)) })
	quarter(w)
	w.finishDownloads(slices.Sorted(maps.Keys(w.nodes))...)
	assert.Equal(t, []string{"n1"}, w.cordoned())
	w.update("n1", newDigest)
	assert.Equal(t, []string{"n2", "n3"}, w.cordoned(), "with no soak")

	w = staged(t, 3, func(w *world) { w.rollout().MaxUnavailable, w.rollout().Canary = new(intstr.FromInt32(2)), noCanary })
	assert.Equal(t, []string{"n1", "n2"}, w.cordoned())
}

func TestAHostThatGoesBackByItselfFailsWhileTheRolloutLasts(t *testing.T) {
	w := draining(t, 3)
	w.update("n1", newDigest)
	w.comeBack("n1", oldDigest)
	assert.Equal(t, []plan.FailureCause{plan.WentBack}, w.failures())
	assert.Empty(t, w.cordoned(), "n2's drain is undone")

	w.retry("1")
	assert.Contains(t, w.takeSteps(), "n1 Stage")
}

// withWeb returns two nodes with a pod of one workload each, of which n1 has lost its own and come back.
func withWeb(t *testing.T) *world {
	w := staged(t, 2, func(w *world) { w.addEverywhere("StatefulSet", "web") })
	w.update("n1", newDigest)
	return w
}

func TestTheNextDrainWaitsForTheWorkloadsOfTheLast(t *testing.T) {
	w := withWeb(t)
	w.elapse(4 * time.Minute)
	assert.Equal(t, "in service, but StatefulSet apps/web has 1 Ready pods, and had 2", w.state("n1").Detail)
	assert.Equal(t, []string{"web-n1"}, w.evicted)
	w.addPod("StatefulSet", "web", "n1")
	assert.Equal(t, []string{"n2"}, w.cordoned())
	assert.Empty(t, w.shortfalls)
}

func TestAWorkloadThatDoesNotRecoverDelaysFiveMinutesAndBlamesNoImage(t *testing.T) {
	w := withWeb(t)
	w.elapse(5 * time.Minute)
	assert.Equal(t, []string{"n2"}, w.cordoned())
	assert.Equal(t, []plan.Shortfall{{Node: "n1", Detail: "StatefulSet apps/web has 1 Ready pods, and had 2"}}, w.shortfalls)
	assert.Empty(t, w.failures())
}

func TestTheNextDrainWaitsForTheWorkloadsOfOneThatWasUndone(t *testing.T) {
	w := staged(t, 2, func(w *world) { w.addEverywhere("StatefulSet", "web") })
	w.rollout().Paused = true
	require.Empty(t, w.cordoned())
	w.rollout().Paused = false
	assert.Empty(t, w.cordoned())
	w.addPod("StatefulSet", "web", "n1")
	assert.Len(t, w.cordoned(), 1)
}

// strand adds a pod of web that has been scheduled, and gets no sandbox.
func (w *world) strand(node string) {
	w.addPod("StatefulSet", "web", node).Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)},
		{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse},
	}}
}

func TestBrokenPodNetworkingIsCaughtWithoutADaemonSet(t *testing.T) {
	t.Run("on the node that is back", func(t *testing.T) {
		w := withWeb(t)
		w.strand("n1")
		w.elapse(time.Minute)
		w.elapse(healthTimeout)
		assert.Equal(t, "failed the health gate: pod apps/web-n1 gets no network", w.state("n1").Problem)
	})
	t.Run("on the one before, which was empty", func(t *testing.T) {
		w := staged(t, 3, func(w *world) {
			w.addPod("StatefulSet", "web", "n2")
			w.rollout().Canary = &v1alpha1.Canary{Nodes: v1alpha1.NoCanary}
		})
		w.update("n1", newDigest)
		w.update("n2", newDigest)
		w.strand("n1")
		w.elapse(time.Minute)
		w.elapse(time.Hour)
		assert.Equal(t, []string{"n2"}, w.slots())
		assert.Contains(t, w.condition(v1alpha1.ConditionStalled).Message, "pod apps/web-n1 gets no network on n1, which runs the new image")
	})
}

// rotatingUnder returns two kubelets of that version that have new credentials, each with a probed pod.
func rotatingUnder(t *testing.T, restart v1alpha1.KubeletRestart, version string) *world {
	w := rotating(t)
	w.pool().Object.Spec.GlobalPullSecret.KubeletRestart = restart
	for node := range w.nodes {
		w.editNode(node, func(node *corev1.Node) { node.Status.NodeInfo.KubeletVersion = version })
		w.addPod("StatefulSet", "web", node).Spec.Containers[0].ReadinessProbe = &corev1.Probe{}
	}
	return w
}

func TestAutoRestartsAKubeletOnlyWhereNoPodWouldNotice(t *testing.T) {
	w := rotatingUnder(t, v1alpha1.KubeletRestartAuto, "v1.34.3+k3s1")
	assert.Empty(t, w.takeSteps())
	w.pod("web-n2").Spec.Containers[0].ReadinessProbe = nil
	assert.Equal(t, []string{"n2 Mark", "n2 PermitRestart"}, w.takeSteps())

	w = rotatingUnder(t, v1alpha1.KubeletRestartAuto, "v1.35.0")
	assert.Equal(t, []string{"n1 Mark", "n1 PermitRestart"}, w.takeSteps())
}

func TestRollingKeepsTheSlotUntilProbedPodsAreReady(t *testing.T) {
	w := rotatingUnder(t, v1alpha1.KubeletRestartRolling, "v1.34.3")
	w.settle()
	w.reportKubelet("n1", v1alpha1.KubeletInUse)
	w.setReady("n1", true)
	w.elapse(5 * time.Second)
	require.Equal(t, []string{"n1"}, w.slots(), "the kubelet may not have reported its pods yet")
	w.breakPod("web-n1", "")
	w.elapse(time.Minute)
	require.Equal(t, []string{"n1"}, w.slots())
	w.startPods("web-n1")
	w.elapse(11 * time.Second)
	assert.Equal(t, []string{"n2"}, w.slots())
}

func TestAPodThatIsReadyBetweenTwoCrashesIsNotWaitedFor(t *testing.T) {
	for readyFor, waited := range map[time.Duration]bool{time.Second: false, time.Minute: true} {
		w := staged(t, 1, func(w *world) {
			w.addPod(v1alpha1.KindDaemonSet, "csi", "n1").Status.ContainerStatuses[0].RestartCount = 7
		})
		w.elapse(readyFor)
		w.update("n1", newDigest)
		assert.Equal(t, waited, w.state("n1").Wait == plan.WaitHealth)
	}
}

func TestAPauseGivesNoPermitToANodeThatIsOutAlready(t *testing.T) {
	w := gated(t)
	w.elapse(healthTimeout)
	w.readyRollback()
	w.startPods("csi-n1")
	w.comeBack("n1", newDigest) // This boot has failed no check.
	w.report("n1", v1alpha1.ReasonStaged, nil)
	w.reportDrain("n1", plan.DrainReport{})
	w.steps, w.rollout().Paused = nil, true
	assert.NotContains(t, w.takeSteps(), "n1 Permit")
	assert.Empty(t, w.cordoned())
}

func TestARebootThatCameBeforeThePermitLeavesNoPodInDoubt(t *testing.T) {
	w := staged(t, 2, func(w *world) { w.addEverywhere(v1alpha1.KindDaemonSet, "csi") })
	w.reportDrain("n1", plan.DrainReport{})
	w.settle()
	w.comeBack("n1", oldDigest)
	w.settle()
	w.elapse(time.Minute)
	assert.NotEqual(t, plan.WaitHealth, w.state("n1").Wait)
}

func TestARepairWaitsForPodsThatBeganToWorkAfterTheFailure(t *testing.T) {
	w := gated(t)
	w.elapse(healthTimeout)
	w.addPod(v1alpha1.KindDaemonSet, "gpu", "n1")
	w.readyRollback()
	w.update("n1", oldDigest)
	w.startPods("csi-n1")
	w.elapse(time.Minute)
	assert.Equal(t, "in service, but pod apps/gpu-n1 has not been started since the reboot", w.state("n1").Detail)
}

func TestARepairWhoseDownloadFailsSaysSo(t *testing.T) {
	w := gated(t)
	w.rollout().OnFailure = v1alpha1.Halt
	w.elapse(healthTimeout)
	w.pool().Target.Digest = nextDigest
	w.settle()
	w.failDownload("n1", false)
	assert.Equal(t, plan.WaitHost, w.state("n1").Wait)
}

func TestARollbackNamesItsCauseOnce(t *testing.T) {
	w := gated(t)
	w.elapse(healthTimeout)
	assert.Equal(t, 1, strings.Count(w.condition(v1alpha1.ConditionDegraded).Message, "failed the health gate"))
}
