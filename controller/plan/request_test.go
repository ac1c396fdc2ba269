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

func (w *world) askReboot(value string, names ...string) {
	for _, name := range names {
		w.editNode(name, func(node *corev1.Node) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.RebootAnnotation, value)
		})
	}
}

// current returns a world with nothing left to update.
func current(t *testing.T, nodes int) *world {
	w := newWorld(t, nodes, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Image = nil })
	w.pool().Object.Spec.Image, w.pool().Target.Digest = &v1alpha1.ImageSpec{Ref: repository + ":stable"}, oldDigest
	w.elapse(time.Minute)
	for name := range w.nodes {
		w.report(name, v1alpha1.ReasonIdle, nil)
	}
	w.takeSteps()
	return w
}

func TestARequestGivesOneRebootUnderTheBudget(t *testing.T) {
	for _, image := range []bool{true, false} {
		w := current(t, 2)
		if !image {
			w.pool().Object.Spec.Image = nil
			w.pool().Object.Generation++
			w.settle()
			w.report("n1", v1alpha1.ReasonIdle, nil)
			w.report("n2", v1alpha1.ReasonIdle, nil)
		}
		w.askReboot("1 new firmware", "n1", "n2")
		for _, name := range []string{"n1", "n2"} {
			require.Equal(t, []string{name}, w.cordoned())
			assert.Equal(t, v1alpha1.ReasonRebootInProgress, w.condition(v1alpha1.ConditionUpToDate).Reason)
			w.permit(name)
			permit := w.nodes[name].Bootc.Spec.RebootPermit
			assert.Equal(t, v1alpha1.ActionReboot, permit.Action)
			assert.Equal(t, "a request: new firmware", permit.Why)
			assert.Equal(t, image, w.nodes[name].Bootc.Spec.ManageImage)
			w.comeBack(name, oldDigest)
		}
		assert.Empty(t, w.cordoned())
		assert.Equal(t, metav1.ConditionTrue, w.condition(v1alpha1.ConditionUpToDate).Status)

		w.ledger, w.nodes["n1"].Bootc = plan.Ledger{}, nil
		w.elapse(time.Hour)
		assert.Empty(t, w.slots(), "the Node has the answer")
	}
}

func TestARequestSharesTheRebootOfAnUpdateAndMakesItAFullOne(t *testing.T) {
	w := newWorld(t, 1, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Disruption.RebootPolicy = v1alpha1.AllowSoftReboot })
	w.askReboot("1", "n1")
	w.elapse(time.Minute)
	assert.Empty(t, w.slots(), "it waits for the download")
	w.finishDownloads("n1")
	w.permit("n1")
	assert.False(t, w.nodes["n1"].Bootc.Spec.Permit.AllowSoftReboot)
	w.comeBack("n1", newDigest)
	w.elapse(time.Hour)
	assert.Empty(t, w.slots())
	assert.False(t, w.state("n1").Request)
}

func TestNowSkipsOnlyTheWindowAndBootsNoNewImage(t *testing.T) {
	w := newWorld(t, 1, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Windows = []v1alpha1.Window{{Start: "02:00", End: "03:00"}}
	})
	w.finishDownloads("n1")
	w.askReboot("1", "n1")
	w.elapse(time.Minute)
	assert.Empty(t, w.slots())

	w.askReboot("2 now:", "n1")
	w.rollout().Freezes = []v1alpha1.Freeze{{From: metav1.NewTime(w.now), Until: metav1.NewTime(w.now.Add(time.Minute))}}
	assert.Empty(t, w.cordoned())
	w.rollout().Paused = true
	w.elapse(time.Minute)
	assert.Empty(t, w.cordoned())
	w.rollout().Paused = false
	w.permit("n1")
	assert.Nil(t, w.nodes["n1"].Bootc.Spec.Permit)
	assert.Equal(t, v1alpha1.ImageStaged, w.nodes["n1"].Bootc.Spec.DesiredImageState)
}

func TestAWithdrawnRequestUndoesItsDrain(t *testing.T) {
	w := current(t, 1)
	w.askReboot("1", "n1")
	require.Equal(t, []string{"n1"}, w.cordoned())
	w.askReboot("", "n1")
	assert.Empty(t, w.cordoned())
	assert.NotContains(t, w.takeSteps(), "n1 Permit")
}

func TestAHostThatWouldEnterAnotherImageIsNotDrained(t *testing.T) {
	w := current(t, 1)
	w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) { status.NextBootDiffers = "someone has queued a rollback" })
	w.askReboot("1", "n1")
	assert.Empty(t, w.cordoned())
	assert.Equal(t, "n1: it is not rebooted, since someone has queued a rollback", w.condition(v1alpha1.ConditionStalled).Message)
}

func TestARequestThatFailsStopsTheOthersAndBlamesNoImage(t *testing.T) {
	w := current(t, 3)
	w.askReboot("1", "n1")
	w.rollout().MaxUnavailable, w.rollout().OnFailure, w.pool().Object.Spec.Hooks.PostReboot = new(intstr.FromInt32(3)), v1alpha1.RollBack, hooks("check")
	w.permit("n1")
	w.comeBack("n1", oldDigest)
	first := w.endHook(plan.HookFailed)
	w.askReboot("1", "n2")
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Contains(t, w.state("n1").Problem, "kubectl bootlace retry workers")
	assert.Empty(t, w.failures())
	assert.Equal(t, plan.WaitNodeDown, w.state("n1").Wait)
	assert.Equal(t, metav1.ConditionTrue, w.condition(v1alpha1.ConditionStalled).Status, "waiting will not help")

	w.askReboot("", "n2")
	w.retry("1")
	assert.NotEqual(t, first, w.endHook(plan.HookSucceeded))
	assert.Empty(t, w.cordoned())
}

func TestARequestWhosePreDrainHookFailsIsPutOff(t *testing.T) {
	w := current(t, 1)
	w.pool().Object.Spec.Hooks.PreDrain = hooks("ask")
	w.askReboot("1", "n1")
	w.endHook(plan.HookFailed)
	assert.Equal(t, plan.WaitPutOff, w.state("n1").Wait)
	assert.Empty(t, w.slots())
	w.elapse(10 * time.Minute)
	assert.Equal(t, plan.PreDrain, w.endHook(plan.HookSucceeded).Point)
}

func TestAHoldEndsByItself(t *testing.T) {
	w := staged(t, 1, func(w *world) { w.closeWindows() })
	w.editNode("n1", func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.HoldAnnotation, v1alpha1.Hold{Until: w.now.Add(time.Hour), Reason: "disk"}.String())
	})
	w.rollout().Freezes = nil
	w.pool().Object.Generation++
	assert.Equal(t, "on hold: disk", w.state("n1").Detail)
	assert.Equal(t, w.now.Add(time.Hour), w.last.WakeAt)
	w.elapse(time.Hour)
	w.finishDownloads("n1")
	assert.Equal(t, []string{"n1"}, w.cordoned())
}
