//go:build linux

package labtest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/lab"
)

// Server returns a Deployment whose pods are Ready once they answer on the pod network.
func (c *Cluster) Server(name string, replicas int32) *appsv1.Deployment {
	deployment := fixtures.Workload(metav1.NamespaceDefault, name, replicas, nil)
	server := &deployment.Spec.Template.Spec.Containers[0]
	server.Image, server.Args = c.WorkloadImage(), []string{"-listen=:8080"}
	server.ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}},
		PeriodSeconds: 1, TimeoutSeconds: 10,
	}
	return deployment
}

// RunWorkload runs a Deployment under a PodDisruptionBudget, spread over the
// nodes, until the test ends. It returns once all its pods are ready.
func (c *Cluster) RunWorkload(name string, replicas, minAvailable int32) {
	c.t.Helper()
	deployment := c.Server(name, replicas)
	pod := &deployment.Spec.Template.Spec
	pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, LabelSelector: deployment.Spec.Selector.DeepCopy(),
		WhenUnsatisfiable: corev1.DoNotSchedule, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
	}}
	budget := fixtures.DisruptionBudget(deployment, minAvailable)
	c.Create(deployment)
	c.Create(budget)
	c.Await("the workload is ready", func(t *assert.CollectT) {
		require.NoError(t, c.Client.Get(c.ctx, client.ObjectKeyFromObject(budget), budget))
		assert.Equal(t, replicas, budget.Status.CurrentHealthy)
	})
}

// CreateHook makes a suspended CronJob, which is deleted when the test ends. It runs a workload
// image once, with such arguments as -fetch=URL, -wait=1h or -fail-if=BOOTLACE_NEW_DIGEST=sha256:….
// The result is for a pool's preDrain or postReboot.
func (c *Cluster) CreateHook(namespace, name, image string, args ...string) []v1alpha1.HookReference {
	c.t.Helper()
	c.Create(fixtures.Hook(namespace, name, image, append([]string{"-hook"}, args...)...))
	return []v1alpha1.HookReference{{Namespace: namespace, CronJob: name}}
}

// StartPod starts a pod of the image on a node, with no imagePullSecrets. It is deleted when the test ends.
func (c *Cluster) StartPod(node *lab.Node, image string, changes ...func(*corev1.PodSpec)) *corev1.Pod {
	c.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: node.Name + "-"},
		Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "main", Image: image}}},
	}
	for _, change := range changes {
		change(&pod.Spec)
	}
	c.Create(pod)
	return pod
}

// AwaitRunning waits until the pods' containers run, and updates the objects.
func (c *Cluster) AwaitRunning(pods ...*corev1.Pod) {
	c.t.Helper()
	c.Await("the pods run", func(t *assert.CollectT) {
		for _, pod := range pods {
			assert.NotNil(t, c.Container(t, pod).State.Running, "%s: %v", pod.Name, pod.Status.ContainerStatuses)
		}
	})
}

// Container reads the pod again, and returns the status of its one container.
func (c *Cluster) Container(t require.TestingT, pod *corev1.Pod) corev1.ContainerStatus {
	require.NoError(t, c.Client.Get(c.ctx, client.ObjectKeyFromObject(pod), pod))
	require.Len(t, pod.Status.ContainerStatuses, 1)
	return pod.Status.ContainerStatuses[0]
}
