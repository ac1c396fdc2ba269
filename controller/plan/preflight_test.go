package plan_test

import (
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

func (w *world) drainSpec() *v1alpha1.DrainSpec { return &w.pool().Object.Spec.Disruption.Drain }

// stalledBy returns the message of the first pool's Stalled condition; empty unless that is true.
func (w *world) stalledBy() string {
	if stalled := w.condition(v1alpha1.ConditionStalled); stalled.Status == metav1.ConditionTrue {
		return stalled.Message
	}
	return ""
}

func protectedDB(w *world) {
	w.addPod("StatefulSet", "db", "n1")
	w.protect("db")
}

func TestAPodThatToleratesTheCordonIsEvictedOnce(t *testing.T) {
	addOperator := func(w *world) {
		w.addPod("ReplicaSet", "operator", "n1").Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	w := staged(t, 2, addOperator) // In the very second of the cordon, as is its replacement.
	addOperator(w)
	w.permit("n1")
	assert.Equal(t, []string{"operator-n1"}, w.evicted)
}

func TestAPodThatNamesItsNodeIsNotEvictedForEver(t *testing.T) {
	w := staged(t, 2, func(w *world) { w.addPod("ReplicaSet", "pinned", "n1") })
	w.now = w.now.Add(11 * time.Second)
	w.addPod("ReplicaSet", "pinned", "n1")
	w.permit("n1")
	assert.Len(t, w.evicted, 1)
}

func TestADrainThatMakesNoProgressStallsThePoolWithItsCause(t *testing.T) {
	for cause, block := range map[string]func(*world){
		"pod apps/db-n1 is protected by PodDisruptionBudget apps/db": protectedDB,
		"pod apps/db-n1 is past its grace period, and held by the finalizer example.com/backup": func(w *world) {
			w.addPod("StatefulSet", "db", "n1").Finalizers = []string{"example.com/backup"}
		},
		"pod apps/batch-n1 matches waitFor, and has yet to finish": func(w *world) {
			w.addEverywhere("Job", "batch")
			w.drainSpec().WaitFor = &metav1.LabelSelector{}
		},
	} {
		w := staged(t, 3, func(w *world) {
			wideOpen(&w.pool().Object.Spec)
			w.rollout().DrainTimeoutSeconds = 86400
			block(w)
		})
		for range 8 {
			w.elapse(time.Minute)
		}
		assert.Empty(t, w.stalledBy())
		w.elapse(2 * time.Minute)
		assert.Contains(t, w.stalledBy(), cause)
	}
}

func TestADrainThatMovesSlowlyDoesNotStall(t *testing.T) {
	names := []string{"a", "b", "c", "d"}
	w := staged(t, 2, func(w *world) {
		for _, name := range names {
			w.addPod("StatefulSet", name, "n1")
			w.protect(name)
		}
	})
	for i := range names {
		w.elapse(time.Minute)
		w.elapse(7 * time.Minute)
		assert.Empty(t, w.stalledBy())
		w.budgets[i].Status.DisruptionsAllowed = 1
	}
}

func TestForceStillWaitsForAPodThatIsStuck(t *testing.T) {
	w := staged(t, 2, func(w *world) {
		w.addPod("StatefulSet", "db", "n1").Finalizers = []string{"example.com/backup"}
		w.rollout().DrainTimeoutSeconds, w.drainSpec().OnBlocked = 10, v1alpha1.BlockedForce
	})
	w.elapse(2 * time.Minute)
	assert.Equal(t, plan.WaitDrainBlocked, w.state("n1").Wait)
	assert.Contains(t, w.state("n1").Problem, "the finalizer example.com/backup")
}

func TestANodeThatLosesPowerInItsDrainSaysSo(t *testing.T) {
	w := staged(t, 2, func(w *world) { w.addPod("StatefulSet", "db", "n1").Finalizers = []string{"kubelet"} })
	w.setReady("n1", false)
	assert.Contains(t, w.stalledBy(), "n1: went down during its drain")
}

func TestANodeThatDoesNotReturnFromAStrayRebootInItsDrainSaysSo(t *testing.T) {
	w := draining(t, 2)
	w.report("n1", v1alpha1.ReasonRebooting, nil)
	w.settle()
	w.report("n1", v1alpha1.ReasonRebooting, nil)
	require.Equal(t, plan.WaitReboot, w.state("n1").Wait)
	w.setReady("n1", false)
	w.setReady("n2", false)
	assert.Equal(t, plan.WaitNodeDown, w.state("n1").Wait)
	w.elapse(10 * time.Minute)
	assert.Equal(t, metav1.ConditionTrue, w.condition(v1alpha1.ConditionStalled).Status)
}

func TestAHealthyDrainRaisesNoAlarmWhileItWaitsOnABudget(t *testing.T) {
	w := staged(t, 2, protectedDB)
	w.elapse(59 * time.Second)
	assert.Equal(t, plan.NoAlarm, w.state("n1").Alarm)
	w.elapse(time.Second)
	assert.Equal(t, plan.AlarmWarning, w.state("n1").Alarm)
}

func TestADrainThatCouldNotEndDoesNotStart(t *testing.T) {
	w := staged(t, 1, func(w *world) { protectedDB(w); w.addPod("ReplicaSet", "dns", "n1") })
	assert.Empty(t, w.cordoned())
	assert.Empty(t, w.evicted)
	assert.Contains(t, w.stalledBy(), "pod apps/db-n1 is protected by PodDisruptionBudget apps/db, and no other node can take it")
	assert.Equal(t, v1alpha1.ReasonDrainBlocked, w.condition(v1alpha1.ConditionUpToDate).Reason)

	w.drainSpec().Mode = v1alpha1.DrainNone
	w.update("n1", newDigest)
	assert.True(t, w.state("n1").Updated)
	assert.Empty(t, w.evicted)
}

func TestWhenABudgetRulesANodeOut(t *testing.T) {
	for name, test := range map[string]struct {
		prepare func(*world)
		starts  bool
	}{
		"another node can take the pod": {func(*world) {}, true},
		"the other is tainted":          {func(w *world) { w.taint("n2", "dedicated") }, false},
		"the other is cordoned":         {func(w *world) { w.setCordon("n2", true); w.hold("n2") }, false},
		"its taint is tolerated": {func(w *world) {
			w.taint("n2", "dedicated")
			w.pod("db-n1").Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
		}, true},
		"Force would end it": {func(w *world) { w.taint("n2", "dedicated"); w.drainSpec().OnBlocked = v1alpha1.BlockedForce }, true},
	} {
		w := staged(t, 2, func(w *world) { protectedDB(w); test.prepare(w) })
		assert.Equal(t, test.starts, w.state("n1").Phase == plan.PhaseDraining, name)
	}
}

func TestOtherNodesGoPastOneThatCannotBeDrained(t *testing.T) {
	w := staged(t, 2, func(w *world) { w.addPod(v1alpha1.KindPod, "debug", "n1") })
	w.update("n2", newDigest)
	assert.Contains(t, w.stalledBy(), "n1: its drain could not end: pod apps/debug-n1 has no owner")
	w.removePod("debug-n1")
	assert.Equal(t, []string{"n1"}, w.cordoned())
}

func TestAPauseUndoesADrainAndGivesNoPermit(t *testing.T) {
	w := staged(t, 2, protectedDB)
	w.takeSteps()
	w.rollout().Paused = true
	assert.Equal(t, []string{"n1 Revoke", "n1 Uncordon"}, w.takeSteps())
	w.budgets = nil
	w.elapse(time.Hour)
	assert.Empty(t, w.evicted)
	assert.Empty(t, w.takeSteps())

	w = rebooting(t, 2)
	w.rollout().Paused = true
	assert.Equal(t, []string{"n1 Revoke"}, w.takeSteps(), "the host may not have begun")
}

func TestCriticalPodsGoLast(t *testing.T) {
	w := staged(t, 2, func(w *world) {
		w.addPod("ReplicaSet", "a-storage", "n1").Spec.Priority = new(int32(2_000_001_000))
		w.addPod("ReplicaSet", "b-dns", "n1").Spec.Priority = new(int32(2_000_000_000))
		protectedDB(w)
	})
	assert.Empty(t, w.evicted)
	w.budgets = nil
	w.settle()
	assert.Equal(t, []string{"db-n1", "b-dns-n1", "a-storage-n1"}, w.evicted)
}

func TestAPodThatFinishesByItselfIsWaitedFor(t *testing.T) {
	for name, mark := range map[string]func(*world, *corev1.Pod){
		"Cluster Autoscaler": func(_ *world, pod *corev1.Pod) {
			pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
		},
		"Karpenter": func(_ *world, pod *corev1.Pod) { pod.Annotations["karpenter.sh/do-not-disrupt"] = "true" },
		"a hook's":  func(_ *world, pod *corev1.Pod) { pod.Labels[v1alpha1.HookLabel] = "postReboot" },
		"waitFor": func(w *world, _ *corev1.Pod) {
			w.drainSpec().WaitFor = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "backup"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := staged(t, 2, func(w *world) { mark(w, w.addPod("Job", "backup", "n1")); w.addPod("ReplicaSet", "web", "n1") })
			require.Equal(t, []string{"n2"}, w.cordoned(), "another node can go")
			assert.Equal(t, plan.WaitPodsToFinish, w.state("n1").Wait)

			w.update("n2", newDigest)
			assert.Equal(t, []string{"n1"}, w.cordoned(), "so that no new job arrives")
			assert.Empty(t, w.evicted)
			w.pod("backup-n1").Status.Phase = corev1.PodSucceeded
			w.permit("n1")
			assert.Equal(t, []string{"web-n1"}, w.evicted)
		})
	}
}

func TestABrokenWaitForStopsThePool(t *testing.T) {
	w := staged(t, 1, func(w *world) {
		w.drainSpec().WaitFor = &metav1.LabelSelector{MatchLabels: map[string]string{"a b": "c"}}
	})
	assert.Empty(t, w.cordoned())
	assert.Contains(t, w.stalledBy(), "spec.disruption.drain.waitFor")
}

func TestTheControllerMovesOnlyIfAnotherNodeCanRunIt(t *testing.T) {
	for name, test := range map[string]struct {
		prepare func(*world)
		evicted []string
	}{
		"there is room":         {func(*world) {}, []string{"web-n1", "bootlace-n1"}},
		"the other is tainted":  {func(w *world) { w.taint("n2", "dedicated") }, []string{"web-n1"}},
		"it is pinned to n1":    {func(w *world) { w.pod("bootlace-n1").Spec.NodeSelector = map[string]string{"ops": "yes"} }, []string{"web-n1"}},
		"the other is out, too": {func(w *world) { w.rollout().MaxUnavailable, w.rollout().Canary = new(intstr.FromInt32(2)), noCanary }, []string{"web-n1"}},
	} {
		w := staged(t, 2, func(w *world) {
			w.addPod("ReplicaSet", "web", "n1")
			controller := w.addPod("ReplicaSet", "bootlace", "n1")
			controller.Namespace, controller.Labels[v1alpha1.ComponentLabel] = "bootlace", v1alpha1.ComponentController
			test.prepare(w)
		})
		w.settle()
		assert.Equal(t, test.evicted, w.evicted, name)
	}
}

func TestAPodThatNeedsARebootingNodeIsNoProblem(t *testing.T) {
	w := staged(t, 2, func(w *world) {
		w.rollout().Canary = noCanary
		w.addPod("StatefulSet", "db", "n2")
		w.protect("db")
	})
	w.permit("n1")
	w.taint("n1", corev1.TaintNodeUnschedulable)
	w.rollout().MaxUnavailable = new(intstr.FromInt32(2))
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Contains(t, w.state("n2").Detail, "needs n1 to be back")
	assert.Empty(t, w.state("n2").Problem)
}

func TestADrainWhoseCordonIsAlwaysLiftedStallsThePool(t *testing.T) {
	w := draining(t, 1)
	for range 10 {
		w.setCordon("n1", false)
		w.elapse(time.Minute)
	}
	assert.Contains(t, w.stalledBy(), "its drain makes no progress")
}

func TestAPodThatRunsNothingAndCannotBeTornDownIsLeft(t *testing.T) {
	w := staged(t, 1, func(w *world) {
		pod := w.addPod("ReplicaSet", "web", "n1")
		pod.DeletionTimestamp = new(metav1.NewTime(w.now.Add(-time.Hour)))
		pod.Status = corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse}}}
	})
	w.update("n1", newDigest)
	assert.True(t, w.state("n1").Updated)
}
