package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

// evictions counts the controller's attempts on the fixture's pods.
func (f *fixture) evictions() int {
	return len(slices.DeleteFunc(f.Controller().Writes(), func(write sandbox.Write) bool {
		return !strings.HasSuffix(write.Path, "/eviction") || !strings.Contains(write.Path, "/pods/"+f.name+"-")
	}))
}

func TestAPodThatToleratesTheCordonIsEvictedOnce(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	operator := fixtures.Workload(workloadNamespace, f.name+"-operator", 1, f.labels())
	tolerating(corev1.Toleration{Operator: corev1.TolerationOpExists})(&operator.Spec.Template)
	f.create(operator)
	n.awaitReadyPod(operator.Name)
	image := f.push("2.0")

	f.createPool().awaitDeployed(image)
	f.requireOneRebootEach("2.0")
	assert.Equal(t, 1, f.evictions())
}

func TestAClustersOnlyNodeIsNotCordonedUnderABudgetUntilItsPoolDrainsNothing(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	budget := f.runWorkload(1, 1)
	dns := fixtures.Workload(workloadNamespace, f.name+"-dns", 1, nil)
	f.create(dns)
	protected, unprotected := n.awaitReadyPod(budget.Name), n.awaitReadyPod(dns.Name)
	image := f.push("2.0")
	pool := f.createPool()

	pool.awaitState(v1alpha1.ReasonDrainBlocked, "pod default/"+protected.Name, "no other node can take it", "disruption.drain.mode None")
	f.consistently("the node serves", f.undisturbed)
	assert.NotContains(t, n.object().Labels, corev1.LabelNodeExcludeBalancers)

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Disruption.Drain.Mode = v1alpha1.DrainNone })
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
	assert.Zero(t, f.evictions())
	assert.Equal(t, protected.UID, n.awaitReadyPod(budget.Name).UID)
	assert.Equal(t, unprotected.UID, n.awaitReadyPod(dns.Name).UID)
}

func TestAPauseUndoesABlockedDrain(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	budget := n.blockDrain()
	pod := n.awaitReadyPod(budget.Name)
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)

	pool.set(paused)
	pool.awaitState(v1alpha1.ReasonPaused, "staged, but the pool is paused")
	f.remove(budget)
	f.consistently("the pod runs on", func() bool { return f.pod(pod) != nil && f.undisturbed() })

	pool.set(resumed)
	pool.awaitDeployed(image)
}

func TestAJobThatMayNotBeEvictedFinishesWhileOtherNodesGoFirst(t *testing.T) {
	t.Parallel()
	waitFor := func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Disruption.Drain.WaitFor = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "batch"}}
	}
	for name, c := range map[string]struct {
		safeToEvict string
		settings    []setting
	}{
		"has the annotation": {safeToEvict: "false"},
		"matches waitFor":    {safeToEvict: "true", settings: []setting{waitFor}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			busy, idle := f.addNode(), f.addNode()
			job := f.createJob("batch", "never", 600, pinnedTo(busy), annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", c.safeToEvict))
			pod := f.awaitJobPod(job)
			image := f.push("2.0")
			pool := f.createPool(c.settings...)

			pool.awaitState(v1alpha1.ReasonRolloutInProgress, "1 of 2 nodes", "draining: pod default/"+pod.Name+" "+name)
			assert.Equal(t, []int{0, 1}, []int{busy.reboots(), idle.reboots()})

			update(f, pod.Namespace, pod.Name, func(pod *corev1.Pod) { pod.Annotations[sandbox.ExitAnnotation] = "0" })
			pool.awaitDeployed(image)
			assert.EqualValues(t, 1, read[batchv1.Job](f, job.Namespace, job.Name).Status.Succeeded)
			assert.Zero(t, f.evictions())
		})
	}
}
