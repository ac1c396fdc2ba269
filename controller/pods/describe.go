package pods

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// blamelessReasons are those for which a pod waits on something other than its host.
var blamelessReasons = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError",
	// The last shutdown rejected or ended the pod, and its DaemonSet may wait 15 minutes to make another.
	"NodeShutdown", "Terminated",
}

// describeAll keeps the pods that the planner watches, critical ones first. Bootlace's
// own are not among them: the daemon proves itself by reporting, and neither serves anyone.
func describeAll(pods []corev1.Pod) []plan.Pod {
	var watched []*corev1.Pod
	for i := range pods {
		if pod := &pods[i]; pod.Labels[v1alpha1.ComponentLabel] == "" && (boundToNode(pod) || probed(pod)) {
			watched = append(watched, pod)
		}
	}
	slices.SortFunc(watched, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(nameOf(a), nameOf(b)))
	})
	var described []plan.Pod
	for _, pod := range watched {
		described = append(described, describe(pod))
	}
	return described
}

// rank puts static pods above all, as the kubelet does.
func rank(pod *corev1.Pod) int32 {
	if static(pod) {
		return nodeCritical + 1
	}
	return schedulinghelpers.PodPriority(pod)
}

func describe(pod *corev1.Pod) plan.Pod {
	described := plan.Pod{
		BaselinePod: v1alpha1.BaselinePod{PodOwner: ownerOf(pod), Containers: containersOf(pod)},
		PodName:     pod.Name, Node: pod.Spec.NodeName, ReadyChangedAt: condition(pod, corev1.PodReady).LastTransitionTime.Time,
		Probed: probed(pod), Ignored: pod.Annotations[v1alpha1.HealthGateAnnotation] == v1alpha1.HealthGateIgnore,
		Restarted: slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 }),
	}
	// A static pod has no revision to excuse it, since the image may be what changed its manifest.
	if described.Kind == v1alpha1.KindDaemonSet {
		described.Revision = pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	}
	switch reason := waitingReason(pod); {
	case pod.DeletionTimestamp != nil:
		described.Trouble = "is shutting down"
	case ready(pod):
	case reason != "":
		described.Trouble, described.Blameless = "is not Ready: "+reason, slices.Contains(blamelessReasons, reason)
	default:
		described.Trouble = "is not Ready"
	}
	return described
}

// ownerOf names a Deployment in place of its ReplicaSet, which a new revision replaces.
func ownerOf(pod *corev1.Pod) v1alpha1.PodOwner {
	owner := v1alpha1.PodOwner{Kind: v1alpha1.KindPod, Namespace: pod.Namespace, Name: pod.Name}
	if controller := metav1.GetControllerOfNoCopy(pod); static(pod) {
		owner.Kind, owner.Name = v1alpha1.KindStaticPod, strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)
	} else if controller != nil {
		// No schema bounds these, and a baseline's does.
		owner.Kind, owner.Name = v1alpha1.Fit(controller.Kind, v1alpha1.MaxWord), v1alpha1.Fit(controller.Name, v1alpha1.MaxWord)
	}
	if name, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found && owner.Kind == "ReplicaSet" {
		owner.Kind, owner.Name = "Deployment", name
	}
	return owner
}

func containersOf(pod *corev1.Pod) string {
	hash := fnv.New32()
	_, _ = fmt.Fprintln(hash, pod.UID)
	for _, container := range pod.Status.ContainerStatuses {
		_, _ = fmt.Fprintln(hash, container.ContainerID, cmp.Or(container.State.Running, &corev1.ContainerStateRunning{}).StartedAt.Unix())
	}
	return fmt.Sprintf("%08x", hash.Sum32())
}

func waitingReason(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && !finished(pod) {
			return waiting.Reason
		}
	}
	return pod.Status.Reason
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

func ready(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodReady).Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func static(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

// boundToNode reports whether the pod stays through a drain, and returns after a reboot.
func boundToNode(pod *corev1.Pod) bool {
	return static(pod) || ownerOf(pod).Kind == v1alpha1.KindDaemonSet
}

func probed(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(container corev1.Container) bool {
		return container.ReadinessProbe != nil || container.StartupProbe != nil
	})
}

func nameOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }
