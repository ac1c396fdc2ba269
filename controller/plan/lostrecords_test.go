package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// loseBootcNode deletes it, and returns its last status once the controller has made another.
func (w *world) loseBootcNode() v1alpha1.BootcNodeStatus {
	last := w.nodes["n1"].Bootc.Status
	w.nodes["n1"].Bootc = nil
	w.settle()
	return last
}

func TestAMemberWithoutItsBaselineIsNotTakenAtAnOldStatus(t *testing.T) {
	w := controlPlane(t, "control-plane", withEtcd)
	w.rollout().HealthGate.Mode = v1alpha1.HealthGateNodeReady
	w.elapse(time.Second)
	w.update("n1", newDigest)
	last := w.loseBootcNode()
	w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
		status.Boot, status.Booted, status.BootedAt = last.Boot, last.Booted, new(metav1.NewTime(w.now))
	})
	w.elapse(time.Minute)
	assert.Contains(t, w.state("n2").Detail, "pod apps/etcd-n1 has not been reported since the node booted")
	w.startPods("etcd-n1")
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestANodeThatStaysDownWithoutItsBootcNodeStallsThePool(t *testing.T) {
	w := controlPlane(t, "control-plane", withEtcd)
	w.permit("n1")
	w.setReady("n1", false)
	w.loseBootcNode()
	w.elapse(time.Hour)
	assert.Equal(t, plan.WaitNodeDown, w.state("n1").Wait)
	assert.Equal(t, metav1.ConditionTrue, w.condition(v1alpha1.ConditionStalled).Status)
}

func TestANodeThatFailedTheGateStaysOutThoughTheLedgerIsLost(t *testing.T) {
	w := gated(t)
	w.elapse(healthTimeout)
	require.Equal(t, []string{"n1"}, w.cordoned())
	w.ledger, w.pool().Target.Digest = plan.Ledger{}, nextDigest
	w.settle()
	w.report("n1", v1alpha1.ReasonIdle, nil)
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Equal(t, nextDigest, v1alpha1.DigestOf(w.nodes["n1"].Bootc.Spec.DesiredImage))
}

func TestASlotGivesOneRestartThoughItsPermitIsLost(t *testing.T) {
	w := rotating(t)
	w.settle()
	before, first := w.ledger, w.nodes["n1"].Bootc.Spec.RestartPermit.ID
	w.reportKubelet("n1", v1alpha1.KubeletInUse)
	w.setReady("n1", true)
	w.settle()

	// The leader died before it freed the slot, and a new BootcNode knows of no restart.
	w.ledger = before
	w.reportKubelet("n1", v1alpha1.KubeletWritten)
	w.settle()
	assert.Equal(t, first, w.nodes["n1"].Bootc.Spec.RevokedPermit)
}

// A deposed leader may see the permit of its successor, but neither the slot nor the cordon.
func TestAHostThatHasYetToRebootHasNotGoneBack(t *testing.T) {
	var inService *corev1.Node
	w := staged(t, 1, func(w *world) {
		w.nodes["n1"].Bootc.Status.Rollback = deployment(numbered(1))
		inService = w.nodes["n1"].Object.DeepCopy()
	})
	w.permit("n1")
	w.ledger, w.nodes["n1"].Object = plan.Ledger{}, inService
	w.settle()
	assert.Empty(t, w.failures())
	assert.Empty(t, w.pool().Object.Status.FailedDigests)
}
