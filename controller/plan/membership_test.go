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

func sorted(steps []string) []string { return slices.Sorted(slices.Values(steps)) }

func (w *world) deletePool() { w.pool().Object.DeletionTimestamp = new(metav1.NewTime(w.now)) }

func TestJoining(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*plan.Pool)
		want   []string
	}{
		"makes the BootcNode before the label": {func(*plan.Pool) {}, []string{"n1 Adopt", "n1 Label"}},
		"waits for the finalizer":              {func(pool *plan.Pool) { pool.Object.Finalizers = nil }, nil},
		"waits for the Secret to be read":      {func(pool *plan.Pool) { pool.Secret.Pending = true }, nil},
		"is stopped by a refused Secret":       {func(pool *plan.Pool) { pool.Secret.Problem = "not allowed" }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 0, nil)
			w.addNode("n1")
			test.change(w.pool())
			assert.Equal(t, test.want, w.takeSteps())
		})
	}
}

func TestASecretErrorLetsNodesInFlightFinish(t *testing.T) {
	w := draining(t, 2)
	w.pool().Secret.Problem = "no such Secret"
	w.permit("n1")
	w.comeBack("n1", newDigest)
	assert.Empty(t, w.cordoned())
	assert.Equal(t, plan.WaitPool, w.state("n2").Wait)
}

func TestHostsKeepTheirCredentialsUntilTheSecretIsKnownToBeGone(t *testing.T) {
	ref := &v1alpha1.SecretReference{Namespace: "team-a", Name: "os"}
	w := newWorld(t, 1, func(spec *v1alpha1.BootcNodePoolSpec) { spec.PullSecretRef = ref })
	deliver := func(secret plan.Delivery) v1alpha1.BootcNodeSpec {
		w.pool().Secret = secret
		w.settle()
		return w.nodes["n1"].Bootc.Spec
	}
	assert.Equal(t, ref, deliver(plan.Delivery{Hash: "1"}).PullSecretRef)
	assert.Equal(t, "1", deliver(plan.Delivery{Pending: true}).PullSecretHash)
	assert.Equal(t, "1", deliver(plan.Delivery{Hash: "1", Problem: "malformed"}).PullSecretHash)
	assert.Nil(t, deliver(plan.Delivery{Problem: "deleted"}).PullSecretRef)
}

func TestAConflictKeepsTheFirstOwner(t *testing.T) {
	w := draining(t, 1)
	rival := w.addPool("all")
	rival.Target.Digest = nextDigest
	rival.Object.CreationTimestamp = metav1.NewTime(w.now.Add(-time.Hour))

	assert.Empty(t, w.takeSteps())
	for _, pool := range w.last.Pools {
		assert.Equal(t, []plan.Conflict{{Node: "n1", Owner: "workers", Rival: "all"}}, pool.Conflicts)
	}
}

func TestABrokenSelectorChangesNothing(t *testing.T) {
	w := draining(t, 1)
	w.pool().Object.Spec.NodeSelector.MatchLabels = map[string]string{"a": "no spaces", "b": "nor here"}
	assert.Empty(t, w.takeSteps())
	fault := w.last.Pools[0].Fault
	require.NotNil(t, fault)
	assert.Equal(t, v1alpha1.ReasonInvalidSpec, fault.Reason)
	assert.Contains(t, fault.Message, "no spaces")
}

func TestLeavingIsAHandshakeAfterTheReboot(t *testing.T) {
	w := rebooting(t, 1)
	w.deletePool()
	assert.Equal(t, []string{"n1 Revoke"}, w.takeSteps())
	w.comeBack("n1", newDigest)
	assert.Equal(t, []string{"n1 Uncordon", "n1 Release"}, w.takeSteps())
	assert.True(t, w.last.Pools[0].NeedsFinalizer)

	w.report("n1", v1alpha1.ReasonReleased, nil)
	assert.Equal(t, []string{"n1 Unlabel", "n1 Forget"}, w.takeSteps())
	assert.False(t, w.last.Pools[0].NeedsFinalizer)
	assert.Empty(t, w.nodes["n1"].Object.Labels)
}

func TestADeadNodeDoesNotHangADeletion(t *testing.T) {
	w := rebooting(t, 1)
	w.setReady("n1", false)
	w.deletePool()
	w.elapse(31 * time.Minute)
	w.elapse(time.Minute)
	assert.Equal(t, []string{"n1 Revoke", "n1 Uncordon", "n1 Release"}, w.takeSteps())
	assert.False(t, w.last.Pools[0].NeedsFinalizer)
	assert.Equal(t, []string{"n1"}, w.last.Uncleaned)

	w.pools = nil
	w.elapse(30 * 24 * time.Hour)
	assert.Empty(t, w.takeSteps(), "its label and its BootcNode stay")
	w.report("n1", v1alpha1.ReasonReleased, nil)
	assert.Equal(t, []string{"n1 Unlabel", "n1 Forget"}, w.takeSteps())
}

func TestANodeThatIsOffGoesToItsNextPoolWithItsLabel(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.setReady("n1", false)
	w.deletePool()
	w.addPool("next")
	w.settle()
	w.elapse(time.Minute)
	assert.NotContains(t, w.takeSteps(), "n1 Unlabel")
	assert.Equal(t, "next", w.nodes["n1"].Bootc.Spec.Pool)
}

func TestANodeOnWhichNoDaemonEverRanIsGivenUp(t *testing.T) {
	w := newWorld(t, 0, nil)
	w.addNode("n1")
	w.nodes["n1"].DaemonRunning = false
	w.settle()
	w.deletePool()
	w.settle()
	w.elapse(time.Minute)
	assert.Equal(t, []string{"n1 Adopt", "n1 Label", "n1 Release", "n1 GiveUp", "n1 Forget"}, w.takeSteps())
}
