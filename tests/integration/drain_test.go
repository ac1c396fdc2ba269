package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

const workloadNamespace = metav1.NamespaceDefault

// runWorkload starts a Deployment on the fixture's nodes, and returns its disruption budget.
func (f *fixture) runWorkload(replicas, minAvailable int32) *policyv1.PodDisruptionBudget {
	f.t.Helper()
	return f.runUnderBudget(fixtures.Workload(workloadNamespace, f.name+"-web", replicas, f.labels()), minAvailable)
}

func (f *fixture) runUnderBudget(workload *appsv1.Deployment, minAvailable int32) *policyv1.PodDisruptionBudget {
	f.t.Helper()
	budget := fixtures.DisruptionBudget(workload, minAvailable)
	f.create(workload)
	f.create(budget)
	f.eventually("the workload is up", func() bool {
		return read[policyv1.PodDisruptionBudget](f, budget.Namespace, budget.Name).Status.CurrentHealthy == *workload.Spec.Replicas
	})
	return budget
}

// blockDrain lets the node's drain begin, but not end until the budget is removed. Its pod's label
// app has the budget's name. It adds a node in no pool, since on a cluster's only one the drain would not begin.
func (n *node) blockDrain() *policyv1.PodDisruptionBudget {
	f := n.f
	f.t.Helper()
	spare := f.install(sandbox.NodeConfig{Name: n.Name + "-spare"})
	f.t.Cleanup(func() { assert.NoError(f.t, f.RemoveNode(f.ctx, spare)) })
	return f.runUnderBudget(fixtures.Workload(workloadNamespace, n.Name+"-web", 1, n.hostname()), 1)
}

// runPod starts a Job's pod on a node. Nothing replaces it, and no rollout waits for that.
func (f *fixture) runPod(n *node, edit func(*corev1.Pod)) *corev1.Pod {
	f.t.Helper()
	owner := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: f.name, UID: "1"}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: workloadNamespace, Name: fmt.Sprintf("%s-pod%d", f.name, len(f.objects)),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, batchv1.SchemeGroupVersion.WithKind("Job"))},
		},
		Spec: corev1.PodSpec{NodeName: n.Name, Containers: []corev1.Container{{Name: "main", Image: "registry.example/app"}}},
	}
	edit(pod)
	f.create(pod)
	f.eventually(pod.Name+" runs", func() bool { return f.pod(pod).Status.Phase == corev1.PodRunning })
	return pod
}

// runUnownedPod starts a pod that keeps the node's drain from beginning until it is removed.
func (f *fixture) runUnownedPod(n *node) *corev1.Pod {
	f.t.Helper()
	return f.runPod(n, func(pod *corev1.Pod) { pod.OwnerReferences = nil })
}

// pod returns a pod as it is now, or nil.
func (f *fixture) pod(pod *corev1.Pod) *corev1.Pod {
	return read[corev1.Pod](f, pod.Namespace, pod.Name)
}

func TestABlockedDrainNamesThePodAndItsBudget(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	budget := n.blockDrain()
	pod := n.pods()[0]
	image := f.push("2.0")
	pool := f.createPool()

	pool.awaitState(v1alpha1.ReasonDrainBlocked, n.Name, "pod default/"+pod.Name, "PodDisruptionBudget default/"+budget.Name)
	f.consistently("the pod runs on", func() bool { return f.pod(&pod) != nil && n.cordoned() && n.reboots() == 0 })

	f.remove(budget)
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
}

func TestAPodWithoutAnOwnerKeepsTheDrainFromBeginning(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	pod := f.runUnownedPod(n)
	image := f.push("2.0")
	pool := f.createPool()

	pool.awaitState(v1alpha1.ReasonDrainBlocked, "pod default/"+pod.Name, "no owner")
	f.consistently("the pod runs on", func() bool { return f.pod(pod) != nil && f.undisturbed() })

	f.remove(pod)
	pool.awaitDeployed(image)
}

func TestADrainEvictsEmptyDirPodsAndSkipsThoseThatStay(t *testing.T) {
	f := newFixture(t)
	n := f.addHost(fakenode.Config{}, staticPod("static"))
	mirror := n.awaitReadyPod("static")
	scratch := f.runPod(n, func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})
	f.createDaemonSet("agent")
	perNode := n.awaitReadyPod("agent")
	finished := f.pod(f.runUnownedPod(n))
	finished.Status.Phase = corev1.PodSucceeded
	require.NoError(t, f.Client.Status().Update(f.ctx, finished))
	image := f.push("2.0")

	f.createPool().awaitDeployed(image)
	assert.Nil(t, f.pod(scratch))
	for _, pod := range []*corev1.Pod{perNode, mirror, finished} {
		assert.Equal(t, pod.UID, f.pod(pod).UID, pod.Name)
	}
}

func TestADrainWaitsUntilPodsAreGone(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	slow := f.runPod(n, func(pod *corev1.Pod) { pod.Finalizers = []string{"test.example/slow"} })
	image := f.push("2.0")
	pool := f.createPool()

	pool.awaitState(v1alpha1.ReasonRolloutInProgress, slow.Name+" is shutting down")
	f.consistently("the node has no permit", func() bool { return n.bootcNode().Spec.Permit == nil })

	update(f, slow.Namespace, slow.Name, func(pod *corev1.Pod) { pod.Finalizers = nil })
	pool.awaitDeployed(image)
}

func TestADrainPastItsTimeoutIsDegradedAndNeverReboots(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	budget := n.blockDrain()
	image := f.push("2.0")
	pool := f.createPool(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.DrainTimeoutSeconds = 1 })

	assert.Contains(t, n.awaitDegraded(v1alpha1.ReasonDrainTimeout), budget.Name)
	assert.EqualValues(t, 1, pool.awaitHealth(v1alpha1.ReasonNodeDegraded, n.Name, budget.Name).DegradedCount)
	f.consistently("the node is cordoned and up", func() bool { return n.cordoned() && n.reboots() == 0 })

	f.remove(budget)
	pool.awaitDeployed(image)
	pool.awaitHealth(v1alpha1.ReasonHealthy)
}

func TestANewTargetEndsADrainForTheOldOne(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	budget := n.blockDrain()
	f.push("2.0")
	pool := f.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)

	n.setFaults(endlessDownload)
	pool.set(imageRef(f.push("3.0").Reference))
	f.awaitCordoned(0)
	f.remove(budget)
	pool.holdsThroughPasses("the node serves while it downloads", f.undisturbed)
	assert.True(t, slices.ContainsFunc(n.pods(), func(pod corev1.Pod) bool { return pod.Namespace == sandbox.Namespace }), "its daemon's pod stays")
}
