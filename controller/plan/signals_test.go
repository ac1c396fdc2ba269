package plan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/marks"
	"bootlace/controller/plan/status"
)

func (w *world) verdict() status.Verdict { return status.VerdictOf(w.pool().Object, "") }

func (w *world) poolReport() *plan.PoolReport { return &w.last.Pools[0] }

func TestAPoolWithoutNodesOffersNearLabels(t *testing.T) {
	for selector, want := range map[string][]string{
		"role=wroker":           {"role=worker", "role=gpu"},
		"rloe=gpu":              {"role=gpu"},
		"zone=a":                {"topology.kubernetes.io/zone=a"},
		"role=worker,rack=none": nil,
	} {
		w := newWorld(t, 0, func(spec *v1alpha1.BootcNodePoolSpec) {
			parsed, err := metav1.ParseToLabelSelector(selector)
			require.NoError(t, err)
			spec.NodeSelector = *parsed
		})
		for name, role := range map[string]string{"n1": "worker", "n2": "gpu"} {
			w.addNode(name)
			w.editNode(name, func(node *corev1.Node) { node.Labels = map[string]string{"role": role, corev1.LabelTopologyZone: "a"} })
		}
		w.settle()
		assert.Equal(t, want, w.poolReport().NearLabels, selector)
		assert.Equal(t, status.Empty, w.verdict().Kind)
	}
}

func TestATagThatCannotBeResolvedIsNoSuccess(t *testing.T) {
	updated := func() *world {
		w := rebooting(t, 1)
		w.comeBack("n1", newDigest)
		w.elapse(time.Minute)
		require.Equal(t, status.UpToDate, w.verdict().Kind, w.verdict())
		return w
	}
	for _, fault := range []v1alpha1.RegistryFault{v1alpha1.FaultRefused, v1alpha1.FaultLasting} {
		w := updated()
		w.pool().Target.Problem, w.pool().Target.Fault = "no", fault
		w.settle()
		assert.Equal(t, status.Verdict{Kind: status.Stalled, Reason: v1alpha1.ReasonTagResolutionError, Message: "no"}, w.verdict())
	}

	w := updated()
	w.pool().Target.Problem, w.pool().Target.Fault = "503", v1alpha1.FaultPassing
	w.settle()
	for _, want := range []struct {
		kind  status.Kind
		lasts time.Duration
	}{{status.Progressing, 5 * time.Minute}, {status.Degraded, 25 * time.Minute}} {
		assert.Equal(t, want.kind, w.verdict().Kind)
		assert.Equal(t, w.now.Add(want.lasts), w.last.WakeAt)
		w.elapse(want.lasts)
	}
	assert.Equal(t, status.Stalled, w.verdict().Kind)
	w.pool().Target.Problem = ""
	w.settle()
	assert.Equal(t, status.UpToDate, w.verdict().Kind)
}

func TestAPoolThatHasLostAFieldStartsNothing(t *testing.T) {
	const later = "spec.image.later.keys"
	w := newWorld(t, 1, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Paused = true })
	w.finishDownloads("n1")
	w.pool().Object.Spec.Rollout.Paused = false
	w.pool().Object.Status.SpecFields = append(w.pool().Object.Status.SpecFields, later)
	for range 2 {
		w.pool().Object.Generation++ // An edit of something else changes nothing.
		w.settle()
		assert.Empty(t, w.slots())
		assert.Equal(t, v1alpha1.ReasonInvalidSpec, w.verdict().Reason)
		assert.Contains(t, w.verdict().Message, later)
	}
	w.pool().Object.Annotations[v1alpha1.RetryAnnotation] = "1"
	w.settle()
	assert.NotEmpty(t, w.slots())
}

func TestAFieldThatWasDroppedMeanwhileMustBeAppliedAgain(t *testing.T) {
	w := newWorld(t, 1, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.TopologyKey = "zone" })
	w.pool().Object.Spec.Rollout.TopologyKey = ""
	w.settle()
	assert.Contains(t, w.verdict().Message, "spec.rollout.topologyKey")
	w.pool().Object.Generation++
	w.settle()
	assert.Nil(t, w.poolReport().Fault)
}

func TestAChoiceOfALaterReleaseStartsNothing(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.pool().Object.Spec.Disruption.Drain.Mode = "Gentle"
	w.settle()
	assert.Equal(t, `spec.disruption.drain.mode: this release does not know "Gentle". Upgrade Bootlace, or use one of [Evict None]`, w.verdict().Message)
}

func TestNoNodeHearsOfATargetThatCannotBeStored(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.settle()
	w.pool().Target.Digest, w.pool().WriteError = nextDigest, "denied"
	next := plan.Next(w.snapshot())
	assert.False(t, next.Writes())
	assert.False(t, status.NewTarget(&next.Pools[0]))
	assert.Equal(t, "denied", next.Ledger.WriteError("workers"))
}

func TestALongRequestDoesNotReachTheLedger(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.pool().Object.Annotations[v1alpha1.RetryAnnotation] = strings.Repeat("x", 200_000)
	w.editNode("n1", func(node *corev1.Node) { node.Status.NodeInfo.MachineID = strings.Repeat("y", 200_000) })
	w.finishDownloads("n1")
	w.permit("n1")
	permit := w.nodes["n1"].Bootc.Spec.Permit
	assert.LessOrEqual(t, max(len(permit.Retry), len([]rune(permit.MachineID))), v1alpha1.MaxWord)
	assert.NotEqual(t, status.ReasonUnanswered, w.verdict().Reason)
}

func TestANodeOfOpenShiftsIsRefusedBeforeAnyWrite(t *testing.T) {
	w := newWorld(t, 0, func(spec *v1alpha1.BootcNodePoolSpec) { spec.GlobalPullSecret.Enabled = true })
	w.global = plan.GlobalSecret{Configured: true, Delivery: plan.Delivery{Hash: "1"}}
	w.addNode("n1")
	w.editNode("n1", func(node *corev1.Node) {
		node.Annotations = map[string]string{"machineconfiguration.openshift.io/currentConfig": "rendered-worker"}
		node.Annotations = marks.Annotations(node)
	})
	w.settle()
	w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) { status.Booted = deployment(oldDigest) })
	w.settle()
	spec := w.nodes["n1"].Bootc.Spec
	assert.Equal(t, v1alpha1.BootcNodeSpec{Pool: "workers", NodeUID: spec.NodeUID}, spec)
	assert.Equal(t, status.Stalled, w.verdict().Kind)
	assert.Contains(t, w.verdict().Message, "machine-config-operator")
}

func TestANodeThatNeverBootsHasFailedAndRunsNothing(t *testing.T) {
	w := rebooting(t, 1)
	w.report("n1", v1alpha1.ReasonRebooting, func(status *v1alpha1.BootcNodeStatus) { status.AttemptedPermit = w.nodes["n1"].Bootc.Spec.Permit.ID })
	w.setReady("n1", false)
	w.elapse(31 * time.Minute)
	assert.Equal(t, plan.PhaseFailed, w.state("n1").Phase)
	assert.True(t, w.state("n1").Silent)
}

func TestAFallBackIsNoProblemOnceItsAttemptIsOver(t *testing.T) {
	w := rebooting(t, 1)
	w.comeBack("n1", oldDigest)
	w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
		meta.SetStatusCondition(&status.Conditions,
			metav1.Condition{Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonFellBack, Message: "fell back"})
	})
	w.settle()
	require.NotEmpty(t, w.state("n1").Problem)
	w.pool().Target.Digest = nextDigest
	w.settle()
	assert.Equal(t, status.Progressing, w.verdict().Kind, "the daemon has yet to hear of the new image")
}

func TestADrainThatLastsShowsInTheBootcNode(t *testing.T) {
	w := draining(t, 1)
	w.reportDrain("n1", plan.DrainReport{Remaining: 1, Detail: "a pod"})
	w.settle()
	assert.False(t, w.nodes["n1"].Bootc.Spec.Draining, "a brief one costs no write")
	w.elapse(5 * time.Second)
	assert.True(t, w.nodes["n1"].Bootc.Spec.Draining)
	w.pool().Object.Spec.Rollout.Paused = true
	w.settle()
	assert.False(t, w.nodes["n1"].Bootc.Spec.Draining)
}
