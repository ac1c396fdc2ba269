package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

const workloadNamespace = metav1.NamespaceDefault

// runWorkload starts a Deployment on the scene's nodes, and returns its disruption budget.
func (s *scene) runWorkload(replicas, minAvailable int32) *policyv1.PodDisruptionBudget {
	s.t.Helper()
	workload := fixtures.Workload(workloadNamespace, s.name+"-web", replicas, s.labels())
	budget := fixtures.DisruptionBudget(workload, minAvailable)
	s.create(workload)
	s.create(budget)
	s.eventually("the workload is up", func() bool {
		return read[policyv1.PodDisruptionBudget](s, budget.Namespace, budget.Name).Status.CurrentHealthy == replicas
	})
	return budget
}

// runPod starts a pod on a node, with an owner that does not replace it.
func (s *scene) runPod(n *node, edit func(*corev1.Pod)) *corev1.Pod {
	s.t.Helper()
	owner := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: s.name, UID: "1"}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: workloadNamespace, Name: fmt.Sprintf("%s-pod%d", s.name, len(s.objects)),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))},
		},
		Spec: corev1.PodSpec{NodeName: n.Name, Containers: []corev1.Container{{Name: "main", Image: "registry.example/app"}}},
	}
	edit(pod)
	s.create(pod)
	s.eventually(pod.Name+" runs", func() bool { return s.pod(pod).Status.Phase == corev1.PodRunning })
	return pod
}

// runUnownedPod starts a pod that blocks the node's drain until it is removed.
func (s *scene) runUnownedPod(n *node) *corev1.Pod {
	s.t.Helper()
	return s.runPod(n, func(pod *corev1.Pod) { pod.OwnerReferences = nil })
}

// pod returns a pod as it is now, or nil.
func (s *scene) pod(pod *corev1.Pod) *corev1.Pod { return read[corev1.Pod](s, pod.Namespace, pod.Name) }

func TestABlockedDrainNamesThePodAndItsBudget(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	budget := s.runWorkload(1, 1)
	pod := n.pods()[0]
	image := s.push("2.0")
	pool := s.createPool()

	pool.awaitState(v1alpha1.ReasonDrainBlocked, n.Name, "pod default/"+pod.Name, "PodDisruptionBudget default/"+budget.Name)
	s.consistently("the pod runs on", func() bool { return s.pod(&pod) != nil && n.reboots() == 0 })

	s.remove(budget)
	pool.awaitDeployed(image)
	s.requireOneRebootEach("2.0")
}

func TestAPodWithoutAnOwnerBlocksTheDrain(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	pod := s.runUnownedPod(n)
	image := s.push("2.0")
	pool := s.createPool()

	pool.awaitState(v1alpha1.ReasonDrainBlocked, "pod default/"+pod.Name, "no owner")
	s.consistently("the pod runs on", func() bool { return s.pod(pod) != nil && n.reboots() == 0 })

	s.remove(pod)
	pool.awaitDeployed(image)
}

func TestADrainEvictsEmptyDirPodsAndSkipsThoseThatStay(t *testing.T) {
	s := newScene(t)
	n := s.addHost(fakenode.Config{}, staticPod("static"))
	mirror := n.awaitReadyPod("static")
	scratch := s.runPod(n, func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})
	perNode := s.runPod(n, func(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "DaemonSet" })
	finished := s.pod(s.runUnownedPod(n))
	finished.Status.Phase = corev1.PodSucceeded
	require.NoError(t, s.Client.Status().Update(s.ctx, finished))
	image := s.push("2.0")

	s.createPool().awaitDeployed(image)
	assert.Nil(t, s.pod(scratch))
	for _, pod := range []*corev1.Pod{perNode, mirror, finished} {
		assert.Equal(t, pod.UID, s.pod(pod).UID, pod.Name)
	}
}

func TestADrainWaitsUntilPodsAreGone(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	slow := s.runPod(n, func(pod *corev1.Pod) { pod.Finalizers = []string{"test.example/slow"} })
	image := s.push("2.0")
	pool := s.createPool()

	pool.awaitState(v1alpha1.ReasonRolloutInProgress, slow.Name+" is shutting down")
	s.consistently("the node has no permit", func() bool { return n.bootcNode().Spec.Permit == nil })

	update(s, slow.Namespace, slow.Name, func(pod *corev1.Pod) { pod.Finalizers = nil })
	pool.awaitDeployed(image)
}

func TestADrainPastItsTimeoutIsDegradedAndNeverReboots(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	budget := s.runWorkload(1, 1)
	image := s.push("2.0")
	pool := s.createPool(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.DrainTimeoutSeconds = 1 })

	assert.Contains(t, n.awaitDegraded(v1alpha1.ReasonDrainTimeout), budget.Name)
	assert.EqualValues(t, 1, pool.awaitHealth(v1alpha1.ReasonNodeDegraded, n.Name, budget.Name).DegradedCount)
	s.consistently("the node is cordoned and up", func() bool { return n.cordoned() && n.reboots() == 0 })

	s.remove(budget)
	pool.awaitDeployed(image)
	pool.awaitHealth(v1alpha1.ReasonHealthy)
}

func TestANewTargetEndsADrainForTheOldOne(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	pod := s.runUnownedPod(n)
	s.push("2.0")
	pool := s.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked)

	n.setFaults(endlessDownload)
	pool.set(imageRef(s.push("3.0").Reference))
	s.awaitCordoned(0)
	s.remove(pod)
	s.consistently("the node serves while it downloads", s.undisturbed)
	assert.True(t, slices.ContainsFunc(n.pods(), func(pod corev1.Pod) bool { return pod.Namespace == sandbox.Namespace }), "its daemon's pod stays")
}
