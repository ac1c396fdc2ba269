package plan_test

import (
	"fmt"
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

var outages = map[string]func(w *world, node string){
	"cordoned by someone else":         func(w *world, node string) { w.setCordon(node, true) },
	"without a network":                (*world).setNetworkUnavailable,
	"short of disk space or processes": func(w *world, node string) { w.taint(node, corev1.TaintNodeDiskPressure) },
	"being removed":                    func(w *world, node string) { w.taint(node, "karpenter.sh/disrupted") },
}

func TestEveryNodeThatCannotTakeWorkUsesTheBudgetAndGetsNoSlot(t *testing.T) {
	for outage, takeOut := range outages {
		t.Run(outage, func(t *testing.T) {
			w := staged(t, 3, func(w *world) { takeOut(w, "n3") })
			assert.Empty(t, w.slots())
			assert.Equal(t, "staged, waiting for room in maxUnavailable, since n3 is "+outage, w.state("n1").Detail)

			w.rollout().MaxUnavailable = new(intstr.FromInt32(3))
			w.update("n1", newDigest)
			w.update("n2", newDigest)
			assert.Empty(t, w.slots())

			w = staged(t, 3, func(w *world) { takeOut(w, "n3"); w.hold("n3") })
			assert.Equal(t, []string{"n1"}, w.slots(), "a hold stops it counting")
		})
	}
}

func TestANodeThatIsBeingRemovedIsNotRebooted(t *testing.T) {
	for name, announce := range map[string]func(*world){
		"Karpenter":          func(w *world) { w.taint("n1", "karpenter.sh/disrupted") },
		"Cluster Autoscaler": func(w *world) { w.taint("n1", "ToBeDeletedByClusterAutoscaler") },
		"a finalizer": func(w *world) {
			w.editNode("n1", func(node *corev1.Node) { node.DeletionTimestamp = new(metav1.NewTime(w.now)) })
		},
	} {
		assert.Empty(t, staged(t, 1, announce).slots(), name)

		w := draining(t, 1)
		announce(w)
		assert.Equal(t, []string{"n1 Revoke", "n1 Uncordon"}, w.takeSteps(), name)
	}
}

func TestAnUncordonAfterThePermitRevokesItAndTheNodeIsDrainedAgain(t *testing.T) {
	w := rebooting(t, 2)
	w.setCordon("n1", false)
	w.addPod("StatefulSet", "db", "n1")
	assert.Equal(t, []string{"n1 Cordon", "n1 Revoke"}, w.takeSteps())

	w.report("n1", v1alpha1.ReasonStaged, nil)
	w.finishDownloads("n1")
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Equal(t, []string{"db-n1"}, w.evicted)
	assert.Empty(t, w.failures())
}

func TestASlotIsNotFreedOnANodeFromBeforeItsSecondCordon(t *testing.T) {
	w := rebooting(t, 1)
	w.setCordon("n1", false)
	w.settle()
	w.comeBack("n1", newDigest)
	w.apply(plan.Next(w.snapshot()))
	require.Empty(t, w.nodes["n1"].Object.Annotations[v1alpha1.SlotAnnotation])

	for len(w.ledger.Slots) > 0 {
		w.last = plan.Next(w.snapshot())
		w.apply(w.last)
	}
	assert.NotEmpty(t, w.last.Assumptions)
}

// controlPlane returns three staged nodes with that role, and a budget for all of them.
func controlPlane(t *testing.T, role string, prepare func(*world)) *world {
	return staged(t, 3, func(w *world) {
		wideOpen(&w.pool().Object.Spec)
		w.label("node-role.kubernetes.io/"+role, "true", "n1", "n2", "n3")
		prepare(w)
	})
}

func withEtcd(w *world) { w.addEverywhere(v1alpha1.KindStaticPod, "etcd") }

func TestEveryRoleOfTheControlPlaneGoesOneAtATime(t *testing.T) {
	for _, role := range []string{"control-plane", "controlplane", "master", "etcd"} {
		assert.Equal(t, []string{"n1"}, controlPlane(t, role, withEtcd).cordoned(), role)
	}
}

func TestAStaticPodThatDoesNotReturnStopsTheControlPlane(t *testing.T) {
	for cause, mishap := range map[string]func(*world){
		"pod apps/etcd-n1 is not Ready: Error":                   func(w *world) { w.breakPod("etcd-n1", "Error") },
		"pod apps/etcd-n1 has not been started since the reboot": func(*world) {},
		"its static pod apps/etcd is gone":                       func(w *world) { w.removePod("etcd-n1") },
	} {
		w := controlPlane(t, "control-plane", withEtcd)
		w.update("n1", newDigest)
		mishap(w)
		w.elapse(healthTimeout)
		assert.Equal(t, "failed the health gate: "+cause, w.state("n1").Problem)
		assert.Equal(t, []string{"n1"}, w.slots())

		// Neither a hold nor a retry, nor any time, lets the next one go.
		w.hold("n1")
		w.retry("1")
		w.elapse(24 * time.Hour)
		assert.Empty(t, w.slots())
		assert.Equal(t, "staged, waiting for control-plane node n1: "+cause, w.state("n2").Detail)
		assert.Equal(t, v1alpha1.ReasonWaitingForQuorum, w.condition(v1alpha1.ConditionUpToDate).Reason)
	}
}

func TestStaticPodsCountForQuorumEvenInModeNodeReady(t *testing.T) {
	w := controlPlane(t, "control-plane", withEtcd)
	w.rollout().HealthGate.Mode = v1alpha1.HealthGateNodeReady
	w.update("n1", newDigest)
	assert.Empty(t, w.slots())
	w.startPods("etcd-n1")
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestAMemberWithoutStaticPodsMustBeReadyForAMinute(t *testing.T) {
	w := controlPlane(t, "etcd", func(*world) {})
	w.update("n1", newDigest)
	w.elapse(time.Minute)
	assert.Empty(t, w.cordoned())
	w.elapse(time.Second)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestAHoldNeverExcusesADeadMember(t *testing.T) {
	w := controlPlane(t, "control-plane", func(w *world) { withEtcd(w); w.setReady("n3", false); w.hold("n3") })
	w.elapse(24 * time.Hour)
	assert.Empty(t, w.slots())
	assert.Equal(t, "staged, waiting for control-plane node n3, which is not Ready", w.state("n1").Detail)
}

func TestAMemberThatFailsUndoesADrainAndRevokesAPermit(t *testing.T) {
	w := controlPlane(t, "control-plane", func(w *world) { withEtcd(w); w.addPod("StatefulSet", "db", "n1"); w.protect("db") })
	require.Equal(t, []string{"n1"}, w.cordoned())
	w.breakPod("etcd-n2", "Error")
	w.elapse(time.Second)
	assert.NotContains(t, w.cordoned(), "n1")

	w = controlPlane(t, "control-plane", withEtcd)
	w.permit("n1")
	w.takeSteps()
	w.setReady("n3", false)
	assert.Equal(t, []string{"n1 Revoke"}, w.takeSteps())
}

func TestAMemberThatVanishesInItsRebootStillCounts(t *testing.T) {
	w := controlPlane(t, "control-plane", withEtcd)
	w.permit("n1")
	w.nodes["n1"].Object = nil
	w.settle()
	w.pool().Target.Digest = nextDigest
	w.finishDownloads("n2", "n3")
	assert.Empty(t, w.slots())
	assert.Contains(t, w.state("n2").Detail, "control-plane node n1, which was deleted while it rebooted")

	w.addNode("n4")
	w.label("node-role.kubernetes.io/control-plane", "true", "n4")
	w.elapse(time.Hour)
	assert.Equal(t, plan.WaitQuorum, w.state("n2").Wait, "another member need not be its replacement")
	delete(w.nodes, "n4")

	w.retry("1")
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

// night publishes a build, and has a window with room for two nodes. It returns those two.
func (w *world) night(build int, pools ...*plan.Pool) (updated []string) {
	target := digest(fmt.Sprint(build))
	pause := func(paused bool) {
		for _, pool := range pools {
			pool.Object.Spec.Rollout.Paused, pool.Object.Spec.Rollout.MaxStaging, pool.Target.Digest = paused, new(int32(9)), target
		}
	}
	pause(true)
	w.finishDownloads("n1", "n2", "n3", "n4")
	w.elapse(24 * time.Hour)
	pause(false)
	for range 2 {
		node := w.cordoned()[0]
		w.update(node, target)
		updated = append(updated, node)
	}
	pause(true)
	return updated
}

func TestTheNodeThatIsFurthestBehindGoesFirst(t *testing.T) {
	w := newWorld(t, 4, nil)
	w.leader = "n1"
	for build, want := range [][]string{{"n2", "n3"}, {"n4", "n1"}, {"n2", "n3"}, {"n4", "n1"}} {
		assert.Equal(t, want, w.night(build, w.pool()), "night %d", build)
	}
}

func TestNoPoolStarvesInTheBudgetThatAllShare(t *testing.T) {
	w := newWorld(t, 4, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.NodeSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "young", Operator: metav1.LabelSelectorOpDoesNotExist}}
	})
	w.clusterBudget, w.now = new(intstr.FromInt32(1)), w.now.Add(time.Second)
	w.addPool("young").Object.Spec.NodeSelector.MatchLabels = map[string]string{"young": "yes"}
	w.label("young", "yes", "n3", "n4")
	w.elapse(time.Hour)
	for _, node := range []string{"n3", "n4"} {
		w.report(node, v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
			status.Boot, status.Booted = v1alpha1.Boot{ID: "boot-0"}, deployment(oldDigest)
		})
	}
	assert.Equal(t, []string{"n1", "n2"}, w.night(1, w.pools...))
	assert.Equal(t, []string{"n3", "n4"}, w.night(2, w.pools...))
}

func (w *world) failDownload(name string, throttled bool) {
	w.settle()
	w.report(name, v1alpha1.ReasonStaging, func(status *v1alpha1.BootcNodeStatus) {
		status.Throttled = throttled
		status.Conditions = append(status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonStagingFailed, Message: "refused",
		})
	})
}

func TestADownloadFaultThatIsCommonToAllAdmitsNobody(t *testing.T) {
	w := newWorld(t, 6, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Paused = true })
	require.Len(t, w.takeSteps(), 3)
	w.failDownload("n1", false)
	w.failDownload("n2", false)
	assert.Empty(t, w.takeSteps())
	assert.Equal(t, "waiting for room in maxStaging, while the download fails on n1", w.state("n4").Detail)

	w.finishDownloads("n3")
	assert.Len(t, w.takeSteps(), 3, "the fault was those nodes' own")
}

func TestAThrottledDownloadKeepsItsPlace(t *testing.T) {
	w := newWorld(t, 3, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Paused, spec.Rollout.MaxStaging = true, new(int32(1))
	})
	w.finishDownloads("n1")
	w.takeSteps()
	w.failDownload("n2", true)
	assert.Empty(t, w.takeSteps())
}
