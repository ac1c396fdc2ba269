package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func hooks(names ...string) []v1alpha1.HookReference {
	var references []v1alpha1.HookReference
	for _, name := range names {
		references = append(references, v1alpha1.HookReference{Namespace: "storage", CronJob: name})
	}
	return references
}

// endHook answers the one hook that is running, and returns it.
func (w *world) endHook(state plan.HookState) plan.HookRun {
	w.settle()
	require.Len(w.t, w.last.Hooks, 1)
	run := w.last.Hooks[0]
	w.nodes[run.Node].Hook = plan.HookReport{Run: run, State: state, Detail: "Job storage/x exited with 1"}
	w.settle()
	return run
}

// checking returns a world in which n1 is back on the new image, and runs a postReboot hook.
func checking(t *testing.T) *world {
	w := rebooting(t, 2)
	w.pool().Object.Spec.Hooks.PostReboot = hooks("check")
	w.comeBack("n1", newDigest)
	return w
}

func TestPreDrainHooksRunInOrderBeforeTheCordon(t *testing.T) {
	w := newWorld(t, 1, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Hooks.PreDrain = hooks("first", "second") })
	w.finishDownloads("n1")

	run := w.endHook(plan.HookSucceeded)
	assert.Equal(t, []string{"first", oldDigest, newDigest}, []string{run.Hook.CronJob, run.OldDigest, run.NewDigest})
	assert.Empty(t, w.cordoned())
	assert.Equal(t, "second", w.endHook(plan.HookSucceeded).Hook.CronJob)
	assert.Equal(t, []string{"n1"}, w.cordoned())

	w.ledger = plan.Ledger{}
	w.settle()
	assert.Empty(t, w.last.Hooks, "the cordon shows that they have passed")
}

func TestAFailedPreDrainHookStopsOnlyItsNode(t *testing.T) {
	w := newWorld(t, 2, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Hooks.PreDrain = hooks("ask") })
	w.finishDownloads("n1", "n2")
	w.endHook(plan.HookFailed)
	assert.Equal(t, "failed its preDrain hook: Job storage/x exited with 1", w.state("n1").Problem)

	assert.Equal(t, "n2", w.endHook(plan.HookSucceeded).Node)
	assert.NotContains(t, w.takeSteps(), "n1 Cordon")
}

func TestAFailedPostRebootHookHaltsThePoolAndARetryRunsItAgain(t *testing.T) {
	w := checking(t)
	first := w.endHook(plan.HookFailed)
	assert.Equal(t, []plan.FailureCause{plan.PostRebootFailed}, w.failures())
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Empty(t, w.last.Hooks)

	w.retry("1")
	assert.NotEqual(t, first, w.endHook(plan.HookSucceeded))
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestAPostRebootHookSurvivesAFlap(t *testing.T) {
	w := checking(t)
	w.settle()
	running := w.last.Hooks
	w.setReady("n1", false)
	w.settle()
	assert.Equal(t, running, w.last.Hooks)
}

func TestAnUnhealthyNodeTakesTheFixWithoutReturningToService(t *testing.T) {
	w := checking(t)
	w.endHook(plan.HookFailed)
	w.pool().Target.Digest = nextDigest
	w.finishDownloads("n2", "n1")
	w.permit("n1")
	w.comeBack("n1", nextDigest)
	assert.NotContains(t, w.takeSteps(), "n1 Uncordon")
	w.endHook(plan.HookSucceeded)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestARetryDuringARollbackChecksTheNodeAgain(t *testing.T) {
	w := checking(t)
	w.rollout().OnFailure = v1alpha1.RollBack
	w.endHook(plan.HookFailed)
	require.True(t, w.state("n1").GoingBack)

	w.retry("1")
	assert.Equal(t, newDigest, w.endHook(plan.HookSucceeded).NewDigest)
	assert.Equal(t, plan.PhaseUpdated, w.state("n1").Phase)
	assert.Empty(t, w.cordoned())
}

func TestAHookOutsideTheAllowlistStopsThePool(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.pool().Object.Spec.Hooks.PostReboot = []v1alpha1.HookReference{{Namespace: "kube-system", CronJob: "check"}}
	assert.Empty(t, w.takeSteps())
	assert.Equal(t, &plan.Fault{
		Reason:  v1alpha1.ReasonHookError,
		Message: "hook kube-system/check is in namespace kube-system, which is not allowed. The chart's hookNamespaces allows: storage",
	}, w.last.Pools[0].Fault)
}
