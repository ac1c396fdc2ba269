package scale

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	workerLabel = "node-role.kubernetes.io/worker"
	// cachedImages is the most that a kubelet reports, by default.
	cachedImages = 50
)

func nodeName(index int) string { return fmt.Sprintf("worker-%05d.cluster.example", index) }

func uuid(kind, index int) string { return fmt.Sprintf("%08x-0000-4000-8000-%012x", kind, index) }

// bulkyNode has all that a kubelet in a cloud reports.
func bulkyNode(index int) *corev1.Node {
	name, zone := nodeName(index), fmt.Sprint("north-1", string(rune('a'+index%3)))
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("16"), corev1.ResourceMemory: resource.MustParse("64Gi"),
		corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceEphemeralStorage: resource.MustParse("200Gi"),
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: name,
		Labels: map[string]string{
			workerLabel: "", corev1.LabelHostname: name,
			corev1.LabelOSStable: "linux", "beta.kubernetes.io/os": "linux",
			corev1.LabelArchStable: "amd64", "beta.kubernetes.io/arch": "amd64",
			corev1.LabelInstanceTypeStable: "general-16", corev1.LabelInstanceType: "general-16",
			corev1.LabelTopologyRegion: "north-1", corev1.LabelFailureDomainBetaRegion: "north-1",
			corev1.LabelTopologyZone: zone, corev1.LabelFailureDomainBetaZone: zone,
		},
		Annotations: map[string]string{
			"node.alpha.kubernetes.io/ttl":                           "0",
			"volumes.kubernetes.io/controller-managed-attach-detach": "true",
			"csi.volume.kubernetes.io/nodeid":                        fmt.Sprintf(`{"disk.csi.example":"machine-%08d"}`, index),
		},
	}}
	node.Spec.ProviderID = fmt.Sprintf("example:///%s/machine-%08d", zone, index)
	node.Status = corev1.NodeStatus{
		Capacity: capacity, Allocatable: capacity,
		Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("10.0.%d.%d", index/250%250, index%250+1)},
			{Type: corev1.NodeHostName, Address: name},
		},
		Conditions: conditionsAt(metav1.Now(), metav1.Now()),
		NodeInfo: corev1.NodeSystemInfo{
			MachineID: fmt.Sprintf("%032x", index), SystemUUID: uuid(1, index), BootID: uuid(0, index),
			KernelVersion: "6.12.0-55.el10.x86_64", OSImage: "Example Linux 10", OperatingSystem: "linux", Architecture: "amd64",
			ContainerRuntimeVersion: "containerd://2.1.4", KubeletVersion: "v1.34.3",
		},
	}
	for i := range cachedImages {
		image := fmt.Sprintf("registry.example/team-%d/service-%d", i%7, i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names:     []string{fmt.Sprintf("%s@sha256:%x", image, sha256.Sum256([]byte(image))), image + ":v1.2.3"},
			SizeBytes: int64(cachedImages-i) << 24,
		})
	}
	return node
}

func conditionsAt(heartbeat, since metav1.Time) []corev1.NodeCondition {
	conditions := []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", Message: "kubelet has sufficient memory available"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure", Message: "kubelet has no disk pressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID", Message: "kubelet has sufficient PID available"},
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status"},
	}
	for i := range conditions {
		conditions[i].LastHeartbeatTime, conditions[i].LastTransitionTime = heartbeat, since
	}
	return conditions
}
