package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func (w *world) rollout() *v1alpha1.RolloutSpec { return &w.pool().Object.Spec.Rollout }

var noCanary = &v1alpha1.Canary{Nodes: v1alpha1.NoCanary}

// update takes a node that is draining through its reboot into the digest.
func (w *world) update(name, digest string) {
	w.permit(name)
	w.comeBack(name, digest)
	w.settle()
}

// readyRollback is the answer of n1's daemon when asked for its rollback deployment.
func (w *world) readyRollback() {
	const name = "n1"
	w.settle()
	require.True(w.t, w.nodes[name].Bootc.Spec.UseRollback, "%s was not asked for its rollback deployment", name)
	w.report(name, v1alpha1.ReasonStaged, nil)
}

// soaking returns three staged nodes, of which n1 has just begun to soak as the canary.
func soaking(t *testing.T) *world {
	w := draining(t, 3)
	w.rollout().Canary = &v1alpha1.Canary{Nodes: 1, SoakSeconds: 600}
	w.rollout().MaxUnavailable, w.rollout().MaxFailures = new(intstr.FromInt32(3)), 3
	require.Equal(t, []string{"n1"}, w.cordoned())
	w.update("n1", newDigest)
	return w
}

func TestNoOtherNodeIsDrainedUntilTheCanaryHasSoaked(t *testing.T) {
	w := soaking(t)
	w.elapse(10 * time.Minute)
	assert.Empty(t, w.cordoned())
	assert.Equal(t, plan.PhaseSoaking, w.state("n1").Phase)
	assert.Equal(t, plan.WaitCanary, w.state("n2").Wait)
	w.elapse(time.Second)
	assert.Equal(t, []string{"n2", "n3"}, w.cordoned())
}

func TestACanaryThatDoesNotStayReadyHaltsThePool(t *testing.T) {
	for name, mishap := range map[string]func(*world){
		"NotReady":       func(w *world) { w.setReady("n1", false) },
		"an unseen flap": func(w *world) { w.setReady("n1", false); w.setReady("n1", true) },
		"a quick reboot": func(w *world) { w.comeBack("n1", newDigest) },
	} {
		w := soaking(t)
		w.elapse(time.Minute)
		mishap(w)
		w.elapse(time.Hour)
		assert.Equal(t, []plan.FailureCause{plan.LostReady}, w.failures(), name)
		assert.Empty(t, w.cordoned(), name)
	}
}

func TestTheRebootThatTakesACanaryBackIsNoEvidence(t *testing.T) {
	w := soaking(t)
	w.image().RejectedDigests = []string{newDigest}
	w.readyRollback()
	w.update("n1", oldDigest)
	assert.Empty(t, w.failures())
	assert.Empty(t, w.rejectedDigests(), "or lifting the person's rejection would not be enough")
}

func TestAHeldCanaryIsReplaced(t *testing.T) {
	w := soaking(t)
	w.hold("n1")
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestMinReadySecondsHoldsTheSlotAndStartsOverAtAFlap(t *testing.T) {
	w := rebooting(t, 2)
	w.rollout().MinReadySeconds = 60
	w.comeBack("n1", newDigest)
	w.elapse(50 * time.Second)
	w.setReady("n1", false)
	w.setReady("n1", true)
	w.elapse(50 * time.Second)
	assert.Empty(t, w.cordoned())
	w.elapse(11 * time.Second)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestMaxFailures(t *testing.T) {
	t.Run("lets the rollout go on below it", func(t *testing.T) {
		w := draining(t, 3)
		w.rollout().MaxFailures, w.rollout().Canary = 2, noCanary
		w.update("n1", oldDigest)
		w.update("n2", oldDigest)
		assert.Empty(t, w.cordoned())
		assert.True(t, w.last.Pools[0].Halted)
	})
	t.Run("unless failed nodes fill the budget", func(t *testing.T) {
		w := rebooting(t, 3)
		w.rollout().MaxFailures, w.rollout().Canary = 2, noCanary
		w.elapse(time.Hour)
		w.comeBack("n1", newDigest)
		assert.Empty(t, w.cordoned())
		assert.True(t, w.last.Pools[0].Halted)
	})
}

// rejected returns three nodes under RollBack: n1 took the image, n2 fell back, n3 has it staged.
func rejected(t *testing.T) *world {
	w := draining(t, 3)
	w.rollout().OnFailure = v1alpha1.RollBack
	w.update("n1", newDigest)
	w.update("n2", oldDigest)
	require.Equal(t, []string{newDigest}, w.pool().Object.Status.RejectedDigests)
	return w
}

func TestRollingBack(t *testing.T) {
	w := rejected(t)
	assert.Empty(t, w.nodes["n3"].Bootc.Spec.DesiredImage, "the rejected stage is discarded")

	// Neither a shut window, nor hooks, nor lost credentials stand in its way.
	w.rollout().Windows = []v1alpha1.Window{{Start: "01:00", End: "02:00"}}
	w.pool().Object.Spec.Hooks = v1alpha1.HooksSpec{PreDrain: hooks("ask"), PostReboot: hooks("check")}
	w.pool().Secret.Problem = "no such Secret"
	w.rollout().Paused = true
	w.readyRollback()
	assert.Empty(t, w.cordoned(), "but a pause does")

	w.rollout().Paused = false
	w.permit("n1")
	permit := w.nodes["n1"].Bootc.Spec.Permit
	assert.Equal(t, []string{"BootRollback", oldDigest}, []string{string(permit.Action), permit.ImageDigest})
	w.comeBack("n1", oldDigest)
	assert.Empty(t, w.cordoned())
	assert.False(t, w.state("n1").GoingBack)
}

func TestARejectedDigestWaitsForARetry(t *testing.T) {
	w := rejected(t)
	w.pool().Target.Digest = nextDigest
	assert.Contains(t, w.takeSteps(), "n3 Stage", "another digest is tried")

	w.pool().Target.Digest = newDigest
	w.settle()
	assert.Empty(t, w.nodes["n3"].Bootc.Spec.DesiredImage)

	w.retry("1")
	w.finishDownloads("n2", "n3")
	assert.Empty(t, w.pool().Object.Status.RejectedDigests)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestWithoutItsRollbackDeploymentANodeDownloadsWhatItRanBefore(t *testing.T) {
	w := rejected(t)
	w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) { status.Rollback = nil })
	w.finishDownloads("n1")
	w.permit("n1")
	spec := w.nodes["n1"].Bootc.Spec
	assert.Equal(t, repository+"@"+oldDigest, spec.DesiredImage)
	assert.Equal(t, v1alpha1.ActionBootStaged, spec.Permit.Action)
}

func TestANodeThatIsDownKeepsItsSlotAndIsRolledBackIfItReturns(t *testing.T) {
	w := rebooting(t, 2)
	w.rollout().OnFailure = v1alpha1.RollBack
	w.setReady("n1", false)
	w.elapse(45 * time.Minute)
	w.comeBack("n1", newDigest)
	w.readyRollback()
	w.permit("n1")
	assert.NotContains(t, w.takeSteps(), "n1 Uncordon")
	w.comeBack("n1", oldDigest)
	assert.Empty(t, w.cordoned())
}

func TestACanaryThatIsNotReadyIsRolledBackThoughItFillsTheBudget(t *testing.T) {
	w := soaking(t)
	w.rollout().OnFailure, w.rollout().MaxUnavailable = v1alpha1.RollBack, nil
	w.setReady("n1", false)
	w.elapse(2 * time.Minute)
	w.readyRollback()
	w.update("n1", oldDigest)
	assert.Empty(t, w.ledger.Slots)
}

// It may be Ready again by the time it is rebooted.
func TestACanaryThatIsNotReadyWaitsForOtherSlots(t *testing.T) {
	for name, crowd := range map[string]func(*world){
		"the pool's budget":    func(w *world) { w.rollout().MaxUnavailable = nil },
		"the cluster's budget": func(w *world) { w.clusterBudget = new(intstr.FromInt32(1)) },
		"the control plane":    func(w *world) { w.label("node-role.kubernetes.io/control-plane", "", "n1", "n2") },
		"the topology": func(w *world) {
			w.rollout().TopologyKey = "zone"
			w.label("zone", "b", "n2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := soaking(t)
			w.rollout().OnFailure, w.rollout().Canary.Nodes = v1alpha1.RollBack, 2
			w.settle()
			w.permit("n2")
			w.report("n2", v1alpha1.ReasonRebooting, nil)
			crowd(w)
			w.setReady("n1", false)
			w.elapse(2 * time.Minute)
			require.Equal(t, []string{"n2"}, w.slots())

			w.taint("n2", "ToBeDeletedByClusterAutoscaler")
			w.settle()
			w.nodes["n2"].Object = nil
			w.settle()
			assert.Equal(t, []string{"n1"}, w.slots())
		})
	}
}

func TestAFailedRollbackIsNotRepeated(t *testing.T) {
	w := rejected(t)
	w.readyRollback()
	w.update("n1", newDigest)
	w.report("n1", v1alpha1.ReasonStaged, nil)
	assert.Empty(t, w.cordoned())
	assert.Equal(t, "could not be rolled back", w.state("n1").Problem)
}

func TestALateJoinersFailureRollsNothingBack(t *testing.T) {
	w := draining(t, 2)
	w.rollout().OnFailure = v1alpha1.RollBack
	w.update("n1", newDigest)
	w.pool().Object.Status.DeployedDigest = newDigest
	w.update("n2", oldDigest)
	assert.True(t, w.last.Pools[0].Halted)
	assert.Equal(t, plan.PhaseUpdated, w.state("n1").Phase)
}

func TestAHostRolledBackByHandAfterTheRolloutIsReportedAndLeftAlone(t *testing.T) {
	w := draining(t, 2)
	w.update("n1", newDigest)
	w.update("n2", newDigest)
	w.comeBack("n1", oldDigest)
	w.retry("1")
	assert.Equal(t, "was moved off the target by hand, and is left that way", w.state("n1").Problem)
	assert.Empty(t, w.failures())
	assert.Empty(t, w.cordoned())

	w.pool().Target.Digest = nextDigest
	assert.Contains(t, w.takeSteps(), "n1 Stage")
}

func TestTheLeadersNodeDoesNotWaitToGoBackForNodesThatStay(t *testing.T) {
	w := rejected(t)
	w.leader = "n1"
	w.readyRollback()
	assert.Equal(t, []string{"n1"}, w.cordoned())
}

func TestTheWayBackLeadsToTheRepositoryThatTheHostRan(t *testing.T) {
	for booted, want := range map[string]string{
		"other.example/team/os:9":         "other.example/team/os",
		"other.example:5000/os":           "other.example:5000/os",
		"[2001:db8::1]:5000/os:9":         "[2001:db8::1]:5000/os",
		"other.example/os:9@" + oldDigest: "other.example/os",
		"/var/lib/images/os":              repository,
		"/run/install/os.tar:latest":      repository,
		"built-here":                      repository,
		"oci-archive:/run/install/os.tar": repository,
	} {
		w := draining(t, 1)
		w.report("n1", v1alpha1.ReasonStaged, func(status *v1alpha1.BootcNodeStatus) { status.Booted.Image = booted })
		w.permit("n1")
		assert.Equal(t, want+"@"+oldDigest, w.nodes["n1"].Bootc.Spec.Previous.Image, booted)
	}
}
