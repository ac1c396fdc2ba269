package rollout

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func dropManagedFields[T client.Object](object T) T {
	object.SetManagedFields(nil)
	return object
}

// trimNode keeps what the planner reads.
func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{ObjectMeta: identity(&node.ObjectMeta)}
	trimmed.Labels, trimmed.Annotations = node.Labels, node.Annotations
	trimmed.Spec.Unschedulable = node.Spec.Unschedulable
	trimmed.Status.VolumesAttached = node.Status.VolumesAttached
	trimmed.Status.NodeInfo.BootID = node.Status.NodeInfo.BootID
	trimmed.Status.NodeInfo.Architecture = node.Status.NodeInfo.Architecture
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{condition}
		}
	}
	return trimmed
}

// daemonPod is a quarter of the size of an empty Pod.
type daemonPod struct {
	metav1.PartialObjectMetadata
	node    string
	running bool
}

func trimPod(pod *corev1.Pod) *daemonPod {
	trimmed := &daemonPod{node: pod.Spec.NodeName, running: pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil}
	trimmed.ObjectMeta = identity(&pod.ObjectMeta)
	return trimmed
}

// uid is empty for no pod.
func (p *daemonPod) uid() types.UID {
	if p == nil {
		return ""
	}
	return p.UID
}

func identity(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, DeletionTimestamp: meta.DeletionTimestamp}
}
