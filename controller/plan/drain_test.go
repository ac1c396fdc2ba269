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

var blocked = plan.DrainReport{Remaining: 1, Blocked: true, Detail: "pod shop/db-0 is protected"}

func blockedDrain(t *testing.T, policy v1alpha1.BlockedPolicy) *world {
	w := draining(t, 2)
	w.rollout().DrainTimeoutSeconds = 60
	w.pool().Object.Spec.Disruption.Drain.OnBlocked = policy
	w.reportDrain("n1", blocked)
	w.elapse(time.Minute)
	return w
}

func TestSkipGoesOnWithOtherNodesAndComesBack(t *testing.T) {
	w := blockedDrain(t, v1alpha1.BlockedSkip)
	w.elapse(time.Second)
	require.Equal(t, []string{"n2"}, w.cordoned())
	w.report("n1", v1alpha1.ReasonStaged, nil)
	w.update("n2", newDigest)
	assert.Empty(t, w.cordoned())
	assert.Equal(t, "its drain was given up for now: pod shop/db-0 is protected", w.state("n1").Problem)

	w.elapse(2 * time.Minute)
	w.update("n1", newDigest)
	assert.Equal(t, plan.Ledger{}, w.ledger)
}

func TestForceActsOnlyAtTheTimeout(t *testing.T) {
	w := blockedDrain(t, v1alpha1.BlockedForce)
	assert.False(t, w.last.PodTasks[0].Drain.Force)
	w.elapse(time.Second)
	assert.True(t, w.last.PodTasks[0].Drain.Force)
	assert.Nil(t, w.nodes["n1"].Bootc.Spec.Permit)
}

func TestVolumesGetABoundedTimeToDetach(t *testing.T) {
	w := draining(t, 1)
	w.editNode("n1", func(node *corev1.Node) { node.Status.VolumesAttached = []corev1.AttachedVolume{{Name: "data"}} })
	w.reportDrain("n1", plan.DrainReport{})
	w.elapse(time.Minute)
	assert.Empty(t, w.takeSteps())
	w.elapse(time.Minute)
	assert.Equal(t, []string{"n1 Permit"}, w.takeSteps())
}

func TestSignalsToOtherControllersAreUndoneUnlessTheyWereThereFirst(t *testing.T) {
	const autoscaler, karpenter = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"
	w := newWorld(t, 1, nil)
	w.editNode("n1", func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, autoscaler, "true") })
	before := w.nodes["n1"].Object

	w.finishDownloads("n1")
	assert.Equal(t, "true", w.nodes["n1"].Object.Labels[corev1.LabelNodeExcludeBalancers])
	assert.Equal(t, "true", w.nodes["n1"].Object.Annotations[karpenter])

	w.update("n1", newDigest)
	assert.Equal(t, before.Labels, w.nodes["n1"].Object.Labels)
	assert.Equal(t, before.Annotations, w.nodes["n1"].Object.Annotations)
}
