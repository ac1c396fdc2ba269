package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// rotating returns a pool with no image whose two hosts have just written new credentials.
func rotating(t *testing.T) *world {
	w := newWorld(t, 2, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Image, spec.GlobalPullSecret.Enabled = nil, true
	})
	w.pool().Target = plan.Target{}
	w.global = plan.GlobalSecret{Configured: true, Delivery: plan.Delivery{Hash: "1"}}
	w.takeSteps()
	w.reportKubelet("n1", v1alpha1.KubeletWritten)
	w.reportKubelet("n2", v1alpha1.KubeletWritten)
	return w
}

// reportKubelet also answers the restart permit, if there is one.
func (w *world) reportKubelet(name string, state v1alpha1.KubeletCredentialsState) {
	spec := w.nodes[name].Bootc.Spec
	w.report(name, v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
		status.KubeletCredentials = v1alpha1.KubeletCredentialsStatus{Answers: spec.KubeletCredentials, State: state, Message: string(state)}
		if spec.RestartPermit != nil {
			w.now = w.now.Add(time.Second)
			status.KubeletCredentials.HandledPermit = spec.RestartPermit.ID
			status.KubeletCredentials.RestartedAt = new(metav1.NewTime(w.now))
		}
	})
}

func TestKubeletsRestartWithinTheBudget(t *testing.T) {
	w := rotating(t)
	assert.Equal(t, []string{"n1 Mark", "n1 PermitRestart"}, w.takeSteps())
	assert.Empty(t, w.cordoned())

	w.ledger = plan.Ledger{}
	w.reportKubelet("n1", v1alpha1.KubeletInUse)
	assert.Empty(t, w.takeSteps(), "the kubelet has not reported since")

	w.setReady("n1", true)
	assert.Contains(t, w.takeSteps(), "n2 PermitRestart")
	assert.Nil(t, w.nodes["n1"].Bootc.Spec.RestartPermit)
	assert.Empty(t, w.nodes["n1"].Object.Annotations)
	assert.Empty(t, w.state("n1").Credentials.Stale)
	assert.NotEmpty(t, w.state("n2").Credentials.Stale)
}

func TestWhatKeepsKubeletsFromRestarting(t *testing.T) {
	for name, change := range map[string]func(*world){
		"Never":           func(w *world) { w.pool().Object.Spec.GlobalPullSecret.KubeletRestart = v1alpha1.KubeletRestartNever },
		"pause":           func(w *world) { w.pool().Object.Spec.Rollout.Paused = true },
		"hold":            func(w *world) { w.hold("n1"); w.hold("n2") },
		"no budget":       func(w *world) { w.setReady("n2", false) },
		"another failure": func(w *world) { w.reportKubelet("n2", v1alpha1.KubeletRestartFailed) },
	} {
		w := rotating(t)
		change(w)
		w.settle()
		assert.Empty(t, w.slots(), name)
	}
}

func TestRestartsAndRebootsShareOneBudget(t *testing.T) {
	w := rebooting(t, 2)
	w.pool().Object.Spec.GlobalPullSecret.Enabled = true
	w.global = plan.GlobalSecret{Configured: true, Delivery: plan.Delivery{Hash: "1"}}
	w.settle()
	w.reportKubelet("n2", v1alpha1.KubeletWritten)
	w.finishDownloads("n2")
	require.Nil(t, w.nodes["n2"].Bootc.Spec.RestartPermit)

	w.comeBack("n1", newDigest)
	assert.Empty(t, w.cordoned())
	assert.NotNil(t, w.nodes["n2"].Bootc.Spec.RestartPermit)
}

func TestHostsKeepTheGlobalSecretUntilItIsWithdrawn(t *testing.T) {
	w := rotating(t)
	hash := func(global plan.GlobalSecret) string {
		w.global = global
		w.settle()
		return w.nodes["n2"].Bootc.Spec.KubeletCredentials.Hash
	}
	assert.Equal(t, "1", hash(plan.GlobalSecret{Configured: true, Delivery: plan.Delivery{Pending: true}}))
	assert.Equal(t, "1", hash(plan.GlobalSecret{Configured: true, Delivery: plan.Delivery{Problem: "missing"}}))
	assert.Equal(t, "1", hash(plan.GlobalSecret{}), "the chart has lost its value")
	w.pool().Object.Spec.GlobalPullSecret.Enabled = false
	assert.Empty(t, hash(plan.GlobalSecret{}))
}
