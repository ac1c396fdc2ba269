package plan_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// indebted returns a world in which n1 has passed its preDrain hook, and is being drained.
func indebted(t *testing.T) *world {
	w := newWorld(t, 2, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Hooks.PreDrain, spec.Hooks.Finally = hooks("set"), hooks("unset")
	})
	w.finishDownloads("n1", "n2")
	w.endHook(plan.HookSucceeded)
	return w
}

func TestFinallyFollowsHoweverASlotEnds(t *testing.T) {
	for name, end := range map[string]func(*world){
		"success":         func(w *world) { w.update("n1", newDigest) },
		"an undone drain": func(w *world) { w.rollout().Paused = true },
		"a fall back":     func(w *world) { w.update("n1", oldDigest) },
		"a deleted Node":  func(w *world) { w.nodes["n1"].Object = nil },
		"a deleted pool":  func(w *world) { w.pool().Object.DeletionTimestamp = new(metav1.NewTime(w.now)) },
		"a lost ledger": func(w *world) {
			w.ledger = plan.Ledger{}
			w.update("n1", newDigest)
		},
		"a host that never returns": func(w *world) {
			w.permit("n1")
			w.setReady("n1", false)
			w.elapse(time.Hour)
		},
		"a rollback": func(w *world) {
			w.rollout().OnFailure, w.pool().Object.Spec.Hooks.PostReboot = v1alpha1.RollBack, hooks("check")
			w.update("n1", newDigest)
			w.endHook(plan.HookFailed)
			w.finishDownloads("n1")
			require.Empty(t, w.last.Hooks, "the node has yet to go back")
			w.update("n1", oldDigest)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := indebted(t)
			end(w)
			w.settle()
			assert.True(t, w.last.Pools[0].NeedsFinalizer)
			run := w.endHook(plan.HookSucceeded)
			assert.Equal(t, []string{"n1", "finally", "unset"}, []string{run.Node, string(run.Point), run.Hook.CronJob})
			assert.False(t, slices.ContainsFunc(w.ledger.Debts, func(debt plan.Debt) bool { return debt.Node == "n1" }))
		})
	}
}

func TestFinallyWaitsForAPreDrainHookThatWasCutShort(t *testing.T) {
	w := newWorld(t, 1, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Hooks.PreDrain, spec.Hooks.Finally = hooks("set"), hooks("unset")
	})
	w.finishDownloads("n1")
	w.endHook(plan.HookRunning)
	w.rollout().Paused = true
	w.apply(plan.Next(w.snapshot()))
	w.nodes["n1"].Hook = plan.HookReport{}
	w.elapse(30 * time.Second)
	assert.Empty(t, w.last.Hooks)
	w.elapse(5 * time.Second)
	assert.Equal(t, plan.Finally, w.endHook(plan.HookSucceeded).Point)
}

func TestAFailingFinallyHookIsTriedAgainAndThenStopsThePool(t *testing.T) {
	w := indebted(t)
	w.update("n1", newDigest)
	for range 5 {
		require.Equal(t, plan.Finally, w.endHook(plan.HookFailed).Point)
		w.elapse(5 * time.Minute)
	}
	assert.Empty(t, w.last.Hooks)
	assert.Empty(t, w.slots())
	stalled := w.condition(v1alpha1.ConditionStalled)
	assert.Equal(t, v1alpha1.ReasonHookError, stalled.Reason)
	assert.Contains(t, stalled.Message, "kubectl bootlace retry workers")

	w.retry("1")
	w.endHook(plan.HookSucceeded)
	assert.Equal(t, []string{"n2"}, w.slots())
}
