package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// setCondition is a report of n1's daemon.
func (w *world) setCondition(activity string, condition metav1.Condition) {
	condition.LastTransitionTime = metav1.NewTime(w.now)
	w.report("n1", activity, func(status *v1alpha1.BootcNodeStatus) { meta.SetStatusCondition(&status.Conditions, condition) })
	w.settle()
}

func (w *world) greenbootSays(status metav1.ConditionStatus, message string) {
	w.setCondition(v1alpha1.ReasonIdle, metav1.Condition{Type: v1alpha1.ConditionBootHealthy, Status: status, Reason: "Any", Message: message})
}

// underGreenboot returns two nodes, of which n1 is Ready on the new image while greenboot checks it.
func underGreenboot(t *testing.T) *world {
	w := rebooting(t, 2)
	w.comeBack("n1", newDigest)
	w.greenbootSays(metav1.ConditionUnknown, "greenboot is still checking this boot")
	require.Equal(t, []string{"n1"}, w.cordoned())
	return w
}

func TestANodeIsBackOnlyOnceGreenbootHasPassedIt(t *testing.T) {
	w := underGreenboot(t)
	assert.Equal(t, "rebooted, but greenboot is still checking this boot", w.state("n1").Detail)
	w.greenbootSays(metav1.ConditionTrue, "")
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestGreenbootGoingBackHaltsThePoolWithItsCause(t *testing.T) {
	w := underGreenboot(t)
	w.comeBack("n1", oldDigest)
	w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) { status.FallbackCause = "dns.sh failed" })
	w.greenbootSays(metav1.ConditionTrue, "")
	assert.Empty(t, w.cordoned())
	require.Len(t, w.ledger.Failures, 1)
	assert.Equal(t, "came back on another image: it runs sha256:aaaaaaaaaaaa; dns.sh failed", w.ledger.Failures[0].Describe())
}

func TestABootThatGreenbootFailedStaysOutUntilAFixHasBooted(t *testing.T) {
	w := underGreenboot(t)
	w.greenbootSays(metav1.ConditionFalse, "dns.sh failed")
	w.elapse(time.Hour)
	require.Len(t, w.ledger.Failures, 1)
	assert.Equal(t, "was not back on the new image in time: dns.sh failed", w.ledger.Failures[0].Describe())

	w.pool().Target.Digest = nextDigest
	w.finishDownloads("n1")
	w.permit("n1")
	// That permit is revoked at its deadline.
	w.elapse(time.Hour)
	w.report("n1", v1alpha1.ReasonStaged, nil)
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Equal(t, plan.WaitNodeDown, w.state("n1").Wait)
}

// rejectedAfter is like rejected, but n1 has run the image for that long.
func rejectedAfter(t *testing.T, age time.Duration) *world {
	w := draining(t, 2)
	w.rollout().OnFailure = v1alpha1.RollBack
	w.update("n1", newDigest)
	w.elapse(age)
	w.update("n2", oldDigest)
	require.Equal(t, repository+"@"+oldDigest, w.nodes["n1"].Bootc.Spec.DesiredImage)
	return w
}

func (w *world) usesRollback() bool { return w.nodes["n1"].Bootc.Spec.UseRollback }

func TestALateRollbackStagesTheOldImageToKeepEtc(t *testing.T) {
	assert.True(t, rejectedAfter(t, 59*time.Minute).usesRollback())

	w := rejectedAfter(t, time.Hour)
	require.False(t, w.usesRollback())
	w.finishDownloads("n1")
	w.permit("n1")
	assert.Equal(t, v1alpha1.ActionBootStaged, w.nodes["n1"].Bootc.Spec.Permit.Action)
	w.comeBack("n1", oldDigest)
	assert.Empty(t, w.cordoned())
}

func TestARollbackThatIsPausedForLongKeepsEtcToo(t *testing.T) {
	w := rejectedAfter(t, time.Minute)
	w.rollout().Paused = true
	w.readyRollback()
	w.elapse(48 * time.Hour)
	assert.False(t, w.usesRollback())
}

func TestANodeThatHasStayedCordonedForDaysKeepsEtcToo(t *testing.T) {
	w := checking(t)
	w.endHook(plan.HookFailed)
	w.elapse(48 * time.Hour)
	w.rollout().OnFailure = v1alpha1.RollBack
	w.settle()
	require.False(t, w.usesRollback())
	assert.Equal(t, oldDigest, v1alpha1.DigestOf(w.nodes["n1"].Bootc.Spec.DesiredImage))
}

func TestEtcIsGivenUpOnlyAfterStagingHasKeptFailing(t *testing.T) {
	w := rejectedAfter(t, 48*time.Hour)
	w.setCondition(v1alpha1.ReasonStaging, metav1.Condition{Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonStagingFailed})
	w.elapse(4 * time.Minute)
	require.False(t, w.usesRollback())
	w.elapse(time.Minute)
	require.True(t, w.usesRollback())

	w.setCondition(v1alpha1.ReasonStaged, metav1.Condition{Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonHealthy})
	w.permit("n1")
	assert.Equal(t, v1alpha1.ActionBootRollback, w.nodes["n1"].Bootc.Spec.Permit.Action)
}

func TestALockOnShutdownIsNoFaultOfTheImage(t *testing.T) {
	w := rebooting(t, 2)
	w.rollout().OnFailure = v1alpha1.RollBack
	blocked := metav1.Condition{Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonRebootBlocked, Message: "backup"}
	w.setCondition(v1alpha1.ReasonRebooting, blocked)
	w.elapse(time.Hour)
	w.setCondition(v1alpha1.ReasonStaged, blocked)

	assert.Equal(t, "did not reboot in time: backup", w.state("n1").Problem)
	assert.Empty(t, w.pool().Object.Status.RejectedDigests)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}
