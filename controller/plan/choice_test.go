package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/marks"
)

func (w *world) tainted(name string) bool {
	w.settle()
	return marks.Outdated(w.nodes[name].Object)
}

// joinOutdated adds a node on the old image, with the taint.
func (w *world) joinOutdated(name string) {
	w.addNode(name)
	w.taint(name, v1alpha1.OutdatedTaint)
	w.settle()
	w.report(name, v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
		status.Boot, status.Booted = v1alpha1.Boot{ID: "boot-0"}, deployment(oldDigest)
	})
}

func TestOutdatedNodesGoAtOnceOutsideWindowsAndBudget(t *testing.T) {
	w := draining(t, 1)
	w.update("n1", newDigest)
	w.settle()
	w.closeWindows()
	w.setReady("n1", false)
	w.joinOutdated("n2")
	w.joinOutdated("n3")
	w.finishDownloads("n2", "n3")
	assert.Equal(t, []string{"n2", "n3"}, w.cordoned())
	w.permit("n2")
	assert.True(t, w.tainted("n2"))
	w.comeBack("n2", newDigest)
	assert.False(t, w.tainted("n2"))
	assert.True(t, w.tainted("n3"))
}

func TestATaintOnANodeWithWorkloadsSkipsNothing(t *testing.T) {
	w := newWorld(t, 0, nil)
	w.closeWindows()
	w.addPod("StatefulSet", "db", "n1")
	w.joinOutdated("n1")
	w.finishDownloads("n1")
	assert.Equal(t, plan.WaitWindow, w.state("n1").Wait)
	assert.Empty(t, w.evicted)
}

func TestANodeWithNothingToTakeLosesTheTaint(t *testing.T) {
	for name, change := range map[string]func(*world){
		"current":  func(w *world) { w.pool().Target.Digest = oldDigest },
		"no image": func(w *world) { w.pool().Object.Spec.Image, w.pool().Object.Generation = nil, 2 },
		"paused":   func(w *world) { w.rollout().Paused = true },
		"rejected": func(w *world) { w.image().RejectedDigests = []string{newDigest} },
		"unapproved": func(w *world) {
			w.image().Approval, w.pool().Object.Status = v1alpha1.ApprovalManual, v1alpha1.BootcNodePoolStatus{}
		},
		"an unproved image in a freeze": func(w *world) {
			w.rollout().Freezes = []v1alpha1.Freeze{{From: metav1.NewTime(w.now), Until: metav1.NewTime(w.now.Add(time.Hour))}}
			w.finishDownloads("n1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 0, nil)
			w.joinOutdated("n1")
			require.True(t, w.tainted("n1"))
			change(w)
			assert.False(t, w.tainted("n1"))
			assert.Empty(t, w.cordoned())
		})
	}
}

func TestTheCanaryIsANodeWithWorkloads(t *testing.T) {
	w := newWorld(t, 3, nil)
	w.addPod("StatefulSet", "web", "n3")
	w.finishDownloads("n1")
	assert.Equal(t, "staged, and lets n3, which runs workloads, be the canary", w.state("n1").Detail)
	w.finishDownloads("n2", "n3")
	assert.Equal(t, []string{"n3"}, w.cordoned())
}

func TestASelectorChoosesTheCanaries(t *testing.T) {
	w := newWorld(t, 3, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Canary = &v1alpha1.Canary{Nodes: 2, NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "canary"}}}
		spec.Rollout.MaxUnavailable = new(intstr.FromInt32(3))
	})
	w.finishDownloads("n1", "n2", "n3")
	assert.Empty(t, w.cordoned())
	assert.Contains(t, w.condition(v1alpha1.ConditionStalled).Message, "canary.nodeSelector selects no node")

	w.leader = "n3"
	w.label("tier", "canary", "n3")
	assert.Equal(t, []string{"n3"}, w.cordoned())
	w.update("n3", newDigest)
	assert.Equal(t, []string{"n1"}, w.cordoned(), "any node may be the second")
}

func TestANodeStaysEmptyUntilItsWatchdogIsDisarmed(t *testing.T) {
	watchdog := func(reason, message string) func(*v1alpha1.BootcNodeStatus) {
		return func(status *v1alpha1.BootcNodeStatus) {
			meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: v1alpha1.ConditionWatchdog, Reason: reason, Message: message})
		}
	}
	w := newWorld(t, 2, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Disruption.WatchdogSeconds = 600 })
	w.report("n2", v1alpha1.ReasonIdle, watchdog(v1alpha1.ReasonUnprotected, "its /etc is transient"))
	assert.Equal(t, "n2: no watchdog, since its /etc is transient", w.condition(v1alpha1.ConditionDegraded).Message)

	w.finishDownloads("n1")
	w.permit("n1")
	w.report("n1", v1alpha1.ReasonRebooting, watchdog(v1alpha1.ReasonArmed, ""))
	w.hostBoots("n1", newDigest)
	w.settle()
	spec := w.nodes["n1"].Bootc.Spec
	assert.EqualValues(t, 600, spec.Permit.WatchdogSeconds)
	assert.Empty(t, spec.Rejoined)

	w.kubeletReports("n1")
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Equal(t, spec.Permit.ID, w.nodes["n1"].Bootc.Spec.Rejoined)
	w.report("n1", v1alpha1.ReasonIdle, watchdog(v1alpha1.ReasonAvailable, ""))
	assert.Empty(t, w.cordoned())
}
