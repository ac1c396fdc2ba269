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

func TestAnUpdateTakesFourWrites(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.finishDownloads("n1")
	w.permit("n1")
	w.comeBack("n1", newDigest)

	assert.Equal(t, []string{"n1 Stage", "n1 Cordon", "n1 Permit", "n1 Uncordon"}, w.takeSteps())
	assert.Equal(t, plan.PhaseUpdated, w.state("n1").Phase)
	assert.Empty(t, w.ledger.Slots)
	assert.Empty(t, w.nodes["n1"].Object.Annotations)
	assert.Zero(t, w.last.WakeAt)
}

func TestBudget(t *testing.T) {
	for name, test := range map[string]struct {
		limit    intstr.IntOrString
		notReady []string
		held     []string
		want     []string
	}{
		"a number":                   {limit: intstr.FromInt32(2), want: []string{"n1", "n2"}},
		"a percentage rounds down":   {limit: intstr.FromString("59%"), want: []string{"n1", "n2"}},
		"but is at least one":        {limit: intstr.FromString("1%"), want: []string{"n1"}},
		"unreadable allows nothing":  {limit: intstr.FromString("many")},
		"NotReady nodes use it":      {limit: intstr.FromInt32(2), notReady: []string{"n1"}, want: []string{"n2"}},
		"and can use it up":          {limit: intstr.FromInt32(1), notReady: []string{"n5"}},
		"unless they are held":       {limit: intstr.FromInt32(1), notReady: []string{"n5"}, held: []string{"n5"}, want: []string{"n1"}},
		"a held node is passed over": {limit: intstr.FromInt32(1), held: []string{"n1"}, want: []string{"n2"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 5, func(spec *v1alpha1.BootcNodePoolSpec) {
				spec.Rollout.Paused, spec.Rollout.MaxUnavailable, spec.Rollout.Canary = true, &test.limit, noCanary
			})
			w.finishDownloads("n1", "n2", "n3", "n4", "n5")
			require.Empty(t, w.cordoned(), "paused")
			for _, node := range test.notReady {
				w.setReady(node, false)
			}
			for _, node := range test.held {
				w.hold(node)
			}
			w.pool().Object.Spec.Rollout.Paused = false
			assert.Equal(t, test.want, w.cordoned())
		})
	}
}

func TestMaxStaging(t *testing.T) {
	w := newWorld(t, 3, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Paused, spec.Rollout.MaxStaging = true, new(int32(1))
	})
	assert.Equal(t, []string{"n1 Stage"}, w.takeSteps())
	assert.Equal(t, plan.WaitStagingLimit, w.state("n2").Wait)

	w.finishDownloads("n1")
	assert.Equal(t, []string{"n2 Stage"}, w.takeSteps())

	w.report("n2", v1alpha1.ReasonStaging, func(status *v1alpha1.BootcNodeStatus) {
		status.Conditions = append(status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonStagingFailed, Message: "disk full",
		})
	})
	assert.Equal(t, []string{"n3 Stage"}, w.takeSteps(), "a failing download gives up its place")
	assert.Equal(t, "disk full", w.state("n2").Problem)
}

func TestANodeOnTheTargetIsNotDisrupted(t *testing.T) {
	t.Run("by its platform's digest", func(t *testing.T) {
		w := newWorld(t, 1, nil)
		w.pool().Target.Platforms = []v1alpha1.PlatformDigest{{Architecture: "amd64", Digest: oldDigest}}
		assert.Equal(t, []string{"n1 Sync"}, w.takeSteps())
		assert.Equal(t, plan.PhaseUpdated, w.state("n1").Phase)
		assert.Equal(t, oldDigest, w.nodes["n1"].Bootc.Spec.PlatformDigest)
	})
	t.Run("found by staging an index that only hosts can read", func(t *testing.T) {
		w := newWorld(t, 1, nil)
		w.settle()
		w.report("n1", v1alpha1.ReasonStaged, func(status *v1alpha1.BootcNodeStatus) {
			status.Staged = &v1alpha1.Deployment{Image: repository + "@" + newDigest, ImageDigest: oldDigest}
		})
		w.settle()
		w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) { status.Staged = nil })
		assert.Equal(t, []string{"n1 Stage", "n1 Sync"}, w.takeSteps())
		assert.Equal(t, plan.PhaseUpdated, w.state("n1").Phase)
	})
}

func TestAMissingPlatformIsRefusedBeforeAnyDownload(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.pool().Target.Platforms = []v1alpha1.PlatformDigest{{Architecture: "arm64", Digest: nextDigest}}
	assert.Empty(t, w.takeSteps())
	assert.Equal(t, "the image has no build for linux/amd64", w.state("n1").Problem)
}

func TestANodeWithoutADaemonIsNotDrained(t *testing.T) {
	w := rebooting(t, 2)
	w.nodes["n2"].DaemonRunning = false
	w.comeBack("n1", newDigest)
	assert.Empty(t, w.cordoned())
	assert.Equal(t, plan.WaitDaemon, w.state("n2").Wait)

	w.nodes["n2"].DaemonRunning = true
	w.permit("n2")
}

func TestProof(t *testing.T) {
	t.Run("the old boot's Ready is none", func(t *testing.T) {
		w := rebooting(t, 2)
		w.hostBoots("n1", newDigest)
		assert.Equal(t, []string{"n1"}, w.cordoned())
		w.kubeletReports("n1")
		assert.Equal(t, []string{"n2"}, w.cordoned())
	})
	t.Run("nor is a new boot on an unknown image", func(t *testing.T) {
		w := rebooting(t, 2)
		w.editNode("n1", func(node *corev1.Node) { node.Status.NodeInfo.BootID = "later" })
		assert.Equal(t, []string{"n1"}, w.cordoned())
	})
	t.Run("a new heartbeat counts in the soft reboot's own second", func(t *testing.T) {
		w := rebooting(t, 2)
		w.elapse(time.Second)
		w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
			status.Boot.SoftReboots, status.BootedAt, status.Booted = 1, new(metav1.NewTime(w.now)), deployment(newDigest)
		})
		require.Equal(t, []string{"n1"}, w.cordoned())
		w.setReady("n1", true)
		assert.Equal(t, []string{"n2"}, w.cordoned())
	})
	t.Run("a soft reboot needs a later heartbeat", func(t *testing.T) {
		w := rebooting(t, 2)
		w.report("n1", v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
			status.Boot.SoftReboots, status.BootedAt, status.Booted = 1, new(metav1.NewTime(w.now)), deployment(newDigest)
		})
		w.elapse(time.Second)
		assert.Equal(t, []string{"n1"}, w.cordoned())
		w.setReady("n1", true)
		assert.Equal(t, []string{"n2"}, w.cordoned())
	})
}

func TestAnOverdueDrainNeverReboots(t *testing.T) {
	w := draining(t, 2)
	w.pool().Object.Spec.Rollout.DrainTimeoutSeconds = 60
	w.reportDrain("n1", plan.DrainReport{Remaining: 1, Blocked: true, Detail: "pod shop/db-0 is protected"})
	assert.Empty(t, w.state("n1").Problem)
	w.elapse(time.Minute)
	assert.Equal(t, w.now.Add(time.Second), w.last.WakeAt)

	w.elapse(24 * time.Hour)
	assert.Equal(t, "not drained within 1m0s: pod shop/db-0 is protected", w.state("n1").Problem)
	assert.Equal(t, "pod shop/db-0 is protected", w.nodes["n1"].Bootc.Spec.OverdueDrain)
	assert.Nil(t, w.nodes["n1"].Bootc.Spec.Permit)

	w.report("n1", v1alpha1.ReasonStaged, nil)
	w.permit("n1")
	assert.Empty(t, w.nodes["n1"].Bootc.Spec.OverdueDrain)
}

func TestADrainThatIsNoLongerNeededEnds(t *testing.T) {
	for name, change := range map[string]func(*world){
		"hold":       func(w *world) { w.hold("n1") },
		"new target": func(w *world) { w.pool().Target.Digest = nextDigest },
		"reverted":   func(w *world) { w.pool().Target.Digest = oldDigest },
		"unresolvable": func(w *world) {
			w.image().Ref, w.pool().Target = repository+":typo", plan.Target{Problem: "no such tag"}
		},
		"no credentials": func(w *world) {
			w.image().Ref, w.pool().Target, w.pool().Secret.Problem = repository+":other", plan.Target{}, "no such Secret"
		},
		"image removed": func(w *world) { w.pool().Target, w.pool().Object.Spec.Image = plan.Target{}, nil },
		"pool deleted":  func(w *world) { w.pool().Object.DeletionTimestamp = new(metav1.NewTime(w.now)) },
		"stage lost":    func(w *world) { w.comeBack("n1", oldDigest) },
	} {
		t.Run(name, func(t *testing.T) {
			w := draining(t, 1)
			w.reportDrain("n1", plan.DrainReport{})
			change(w)
			steps := w.takeSteps()
			assert.Equal(t, []string{"n1 Revoke", "n1 Uncordon"}, steps[:2])
			assert.NotContains(t, steps, "n1 Permit")
			assert.Empty(t, w.ledger.Slots)
		})
	}
}

func TestSomeoneElsesCordonStays(t *testing.T) {
	w := rebooting(t, 1)
	w.rollout().MinReadySeconds = 60
	w.comeBack("n1", newDigest)
	require.Empty(t, w.cordoned())
	w.setCordon("n1", true)
	w.elapse(2 * time.Minute)
	assert.Equal(t, plan.PhaseUpdated, w.state("n1").Phase)
	assert.Equal(t, []string{"n1"}, w.cordoned())
	assert.Empty(t, w.nodes["n1"].Object.Annotations)
}

func TestAnUncordonDuringTheDrainIsUndoneBeforeThePermit(t *testing.T) {
	w := draining(t, 1)
	w.reportDrain("n1", plan.DrainReport{})
	w.editNode("n1", func(node *corev1.Node) { node.Spec.Unschedulable = false })
	next := plan.Next(w.snapshot())
	assert.Empty(t, next.BootcNodes)
	assert.Empty(t, next.PodTasks, "stopping the drain forgets its report")
	require.Len(t, next.Nodes, 1)
	assert.True(t, next.Nodes[0].After.Spec.Unschedulable)
}

func TestALostLedgerGrantsNothingTwice(t *testing.T) {
	w := rebooting(t, 2)
	slots := w.ledger.Slots
	w.ledger = plan.Ledger{}
	assert.Empty(t, w.takeSteps())
	require.Len(t, w.ledger.Slots, 1)
	assert.Equal(t, slots[0].ID, w.ledger.Slots[0].ID)
}
