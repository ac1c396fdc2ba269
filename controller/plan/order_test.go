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

func (w *world) label(key, value string, names ...string) {
	for _, name := range names {
		w.editNode(name, func(node *corev1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, key, value) })
	}
}

func wideOpen(spec *v1alpha1.BootcNodePoolSpec) {
	spec.Rollout.Canary = noCanary
	spec.Rollout.MaxUnavailable = new(intstr.FromString("100%"))
}

func TestManualApproval(t *testing.T) {
	w := newWorld(t, 1, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Image.Approval = v1alpha1.ApprovalManual })
	assert.Empty(t, w.takeSteps())
	assert.Equal(t, newDigest, w.last.Pools[0].Available)

	w.pool().Object.Spec.Image.ApprovedDigest = newDigest
	assert.Equal(t, []string{"n1 Stage"}, w.takeSteps())

	w.pool().Target.Digest = nextDigest
	w.finishDownloads("n1")
	assert.Equal(t, []string{"n1"}, w.cordoned(), "what was approved goes on")
	assert.Equal(t, []string{newDigest, nextDigest}, []string{w.ledger.Slots[0].Digest, w.last.Pools[0].Available})
}

func TestWindows(t *testing.T) {
	w := newWorld(t, 2, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Windows = []v1alpha1.Window{{Start: "13:00", End: "14:00"}}
	})
	w.finishDownloads("n1", "n2")
	assert.Equal(t, plan.WaitWindow, w.state("n1").Wait)
	assert.WithinDuration(t, w.now.Add(time.Hour), w.last.WakeAt, 0)

	w.elapse(time.Hour)
	require.Equal(t, []string{"n1"}, w.cordoned())
	w.elapse(time.Hour)
	assert.Empty(t, w.cordoned(), "it closed during the drain")
	assert.NotContains(t, w.takeSteps(), "n1 Permit")

	w.report("n1", v1alpha1.ReasonStaged, nil)
	w.elapse(23*time.Hour + 59*time.Minute)
	w.permit("n1")
	w.takeSteps()
	w.elapse(2 * time.Minute)
	assert.Empty(t, w.takeSteps(), "a reboot that has begun is left to finish")
}

func TestKubeletRestartsObeyFreezes(t *testing.T) {
	w := rotating(t)
	w.rollout().Freezes = []v1alpha1.Freeze{{From: metav1.NewTime(w.now), Until: metav1.NewTime(w.now.Add(time.Minute))}}
	assert.Empty(t, w.takeSteps())
	w.elapse(time.Minute)
	assert.Contains(t, w.takeSteps(), "n1 PermitRestart")
}

func TestAfterWaitsForTheOtherPoolsTagToBeCheckedAgain(t *testing.T) {
	w := newWorld(t, 1, nil)
	first := w.addPool("first")
	first.Object.Spec.NodeSelector.MatchLabels = map[string]string{"role": "first"}
	first.Object.Spec.Image.Ref, first.Target.ResolvedAt = repository+":first", w.now.Add(-time.Minute)
	w.rollout().After = []string{"first"}
	w.pool().Object.Status.History = []v1alpha1.Rollout{{Image: repository + "@" + newDigest, StartedAt: metav1.NewTime(w.now)}}
	w.finishDownloads("n1")
	assert.Equal(t, "staged, waiting for the tag of pool first to be checked", w.state("n1").Detail)

	first.Target.ResolvedAt, first.Secret.Problem = w.now.Add(time.Second), "no such Secret"
	assert.Equal(t, "staged, waiting for pool first to be up to date", w.state("n1").Detail)

	first.Secret.Problem = ""
	assert.Equal(t, []string{"n1"}, w.cordoned())
}

func TestAnOrderThatCannotBeMetIsInvalid(t *testing.T) {
	w := newWorld(t, 0, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.After = []string{"zeta"} })
	assert.Equal(t, &plan.Fault{Reason: "InvalidSpec", Message: "spec.rollout.after: there is no pool zeta"}, w.last.Pools[0].Fault)

	w.addPool("zeta").Object.Spec.Rollout.After = []string{"workers"}
	w.settle()
	assert.Equal(t, "spec.rollout.after has a cycle: workers after zeta after workers", w.last.Pools[0].Fault.Message)
}

func TestOneTopologyDomainAtATime(t *testing.T) {
	w := newWorld(t, 3, wideOpen)
	w.rollout().TopologyKey = "zone"
	w.label("zone", "a", "n1", "n3")
	w.label("zone", "b", "n2")
	w.finishDownloads("n1", "n2", "n3")
	require.Equal(t, []string{"n1", "n3"}, w.cordoned())
	w.update("n1", newDigest)
	assert.Equal(t, "staged, waiting for zone=a", w.state("n2").Detail)
	w.update("n3", newDigest)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}

func TestTheClustersBudgetIsTheTighter(t *testing.T) {
	w := newWorld(t, 3, wideOpen)
	w.clusterBudget = new(intstr.FromInt32(2))
	w.finishDownloads("n1", "n2", "n3")
	assert.Equal(t, []string{"n1", "n2"}, w.cordoned())
}

func TestTheLeadersNodeGoesLast(t *testing.T) {
	w := newWorld(t, 3, wideOpen)
	w.leader = "n1"
	w.nodes["n3"].DaemonRunning = false
	w.finishDownloads("n1")
	assert.Equal(t, plan.WaitTurn, w.state("n1").Wait)
	w.finishDownloads("n2")
	w.update("n2", newDigest)
	assert.Equal(t, []string{"n1"}, w.cordoned(), "it does not wait for a node that is stuck")
}

func TestOneControlPlaneNodeIsOutOrDownloadingAtATime(t *testing.T) {
	w := newWorld(t, 2, wideOpen)
	w.label("node-role.kubernetes.io/control-plane", "", "n1", "n2")
	w.addEverywhere(v1alpha1.KindStaticPod, "etcd")
	assert.Equal(t, []string{"n1 Stage"}, w.takeSteps())
	w.finishDownloads("n1")
	assert.Equal(t, []string{"n2 Stage"}, w.takeSteps())
	w.finishDownloads("n2")
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Equal(t, "staged, waiting for control-plane node n1", w.state("n2").Detail)
}

func TestTheLeadersNodeUpdatesWhenItIsTheOnlyOne(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.leader = "n1"
	w.label("node-role.kubernetes.io/control-plane", "", "n1")
	w.finishDownloads("n1")
	w.update("n1", newDigest)
	assert.Equal(t, plan.PhaseUpdated, w.state("n1").Phase)
}

func TestNodesKeepTheirOrderUntilADownloadIsTooSlow(t *testing.T) {
	w := newWorld(t, 2, nil)
	w.pool().Object.Status.History = []v1alpha1.Rollout{{Image: repository + "@" + newDigest, StartedAt: metav1.NewTime(w.now)}}
	w.finishDownloads("n2")
	assert.Equal(t, "staged, and lets n1 go first", w.state("n2").Detail)
	w.elapse(16 * time.Minute)
	assert.Equal(t, []string{"n2"}, w.cordoned())
}
