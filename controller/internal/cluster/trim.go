package cluster

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

func trimPool(pool *v1alpha1.BootcNodePool) *v1alpha1.BootcNodePool {
	pool.ManagedFields = nil
	return pool
}

// trimNode keeps what the planner reads.
func (i *interner) trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{ObjectMeta: identity(&node.ObjectMeta)}
	trimmed.Labels, trimmed.Annotations = make(map[string]string, len(node.Labels)), marks.Annotations(node)
	for key, value := range node.Labels {
		i.share(&key)
		trimmed.Labels[key] = value
	}
	trimmed.Spec.Unschedulable, trimmed.Spec.Taints = node.Spec.Unschedulable, node.Spec.Taints
	trimmed.Status.VolumesAttached = node.Status.VolumesAttached
	trimmed.Status.NodeInfo.BootID = node.Status.NodeInfo.BootID
	trimmed.Status.NodeInfo.Architecture = node.Status.NodeInfo.Architecture
	trimmed.Status.NodeInfo.MachineID = node.Status.NodeInfo.MachineID
	trimmed.Status.NodeInfo.KubeletVersion = node.Status.NodeInfo.KubeletVersion
	i.share(&trimmed.Status.NodeInfo.Architecture, &trimmed.Status.NodeInfo.KubeletVersion)
	for _, condition := range node.Status.Conditions {
		condition.LastHeartbeatTime, condition.LastTransitionTime = storable(condition.LastHeartbeatTime), storable(condition.LastTransitionTime)
		if condition.Status == corev1.ConditionTrue {
			condition.Reason, condition.Message = "", ""
		}
		if condition.Type == corev1.NodeReady || condition.Type == corev1.NodeNetworkUnavailable && condition.Status == corev1.ConditionTrue {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, condition)
		}
	}
	return trimmed
}

// storable drops a time that a kubelet can send as protobuf, and the ledger could not read back.
func storable(t metav1.Time) metav1.Time {
	if year := t.UTC().Year(); year < 1 || year > 9999 {
		return metav1.Time{}
	}
	return t
}

// trimBootcNode keeps all that an update must send back.
func (i *interner) trimBootcNode(node *v1alpha1.BootcNode) *v1alpha1.BootcNode {
	node.ManagedFields = nil
	spec, status := &node.Spec, &node.Status
	status.Reboots = nil
	i.share(&node.APIVersion, &node.Kind, &spec.Pool, &spec.DesiredImage, &spec.PlatformDigest,
		&spec.Previous.Image, &spec.Previous.PlatformDigest, &spec.Previous.ReplacedBy,
		&spec.PullSecretHash, &spec.TrustedCAHash, &spec.ProxyHash, &spec.KubeletCredentials.Hash,
		&status.PullSecretHash, &status.GlobalPullSecretHash, &status.TrustedCAHash, &status.ProxyHash, &status.KubeletCredentials.Answers.Hash)
	if spec.Permit != nil {
		i.share(&spec.Permit.ImageDigest, &spec.Permit.Why)
	}
	if baseline := spec.Baseline; baseline != nil {
		for p := range baseline.Pods {
			pod := &baseline.Pods[p]
			i.share(&pod.Kind, &pod.Namespace, &pod.Name, &pod.Revision)
		}
		for w := range baseline.Workloads {
			workload := &baseline.Workloads[w]
			i.share(&workload.Kind, &workload.Namespace, &workload.Name, &workload.Selector)
		}
	}
	for _, deployment := range []*v1alpha1.Deployment{status.Booted, status.Staged, status.Rollback} {
		if deployment != nil {
			i.share(&deployment.Image, &deployment.ImageDigest, &deployment.Version)
		}
	}
	for c := range status.Conditions {
		i.share(&status.Conditions[c].Type, &status.Conditions[c].Reason, &status.Conditions[c].Message)
	}
	return node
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

func identity(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, DeletionTimestamp: meta.DeletionTimestamp}
}
