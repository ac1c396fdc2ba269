package pods

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"bootlace/controller/api/v1alpha1"
)

const (
	// terminationSlack is how far past its grace period a pod may be before it counts as stuck.
	terminationSlack = time.Minute
	// schedulerLag is how long after a cordon the scheduler may still place a pod on the node.
	schedulerLag = 10 * time.Second
	// lateHookTime is how long a drain waits for a hook's pod that came after the cordon.
	lateHookTime = time.Minute
)

// treatment is what a drain does about one pod.
type treatment int

const (
	leave treatment = iota
	evict
	// ending is for a pod that is shutting down, and stuck for one that should have by now.
	ending
	stuck
	// await is for a pod that finishes by itself.
	await
	// spare is for a pod that blocks the drain.
	spare
)

// treat returns a pod's treatment and, unless that is leave or evict, the end of a sentence that says why.
func (r *run) treat(pod *corev1.Pod) (treatment, string) {
	drain, controlled := r.task.Drain, metav1.GetControllerOfNoCopy(pod) != nil
	protection := r.doNotEvict(pod)
	switch {
	case boundToNode(pod), finished(pod):
		return leave, ""
	case pod.DeletionTimestamp != nil:
		return r.treatTerminating(pod)
	case pod.Labels[v1alpha1.HookLabel] != "" && !drain.KubeletDown && !r.outstaysDrain(pod):
		return await, "runs a hook"
	case r.isController(pod) && !drain.MoveController, r.cameBack(pod):
		return leave, ""
	case drain.Force || drain.KubeletDown:
	case drain.WaitFor != nil && drain.WaitFor.Matches(labels.Set(pod.Labels)):
		return await, "matches waitFor, and has yet to finish"
	case protection != "" && !runsForEver(pod):
		return await, "has the annotation " + protection + ", and has yet to finish"
	case protection != "" && !drain.KeepPods:
		return spare, "has the annotation " + protection + ", and never finishes"
	}
	switch {
	case drain.KeepPods:
		return leave, ""
	case drain.Force:
		return evict, ""
	case !controlled && !drain.EvictUnmanaged && len(pod.OwnerReferences) > 0:
		return spare, "has an owner that is not marked as its controller, and deleteUnmanagedPods is false"
	case !controlled && !drain.EvictUnmanaged:
		return spare, "has no owner to start it again, and deleteUnmanagedPods is false"
	case drain.KeepEmptyDirs && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }):
		return spare, "has an emptyDir, and deleteEmptyDirData is false"
	default:
		return evict, ""
	}
}

// treatTerminating relies on a pod's deletionTimestamp being the end of its grace period.
func (r *run) treatTerminating(pod *corev1.Pod) (treatment, string) {
	switch drain := r.task.Drain; {
	case drain.KeepPods:
		return leave, ""
	case r.now.Before(pod.DeletionTimestamp.Add(terminationSlack)):
		return ending, "is shutting down"
	case drain.KubeletDown:
		return leave, ""
	case len(pod.Finalizers) > 0:
		return stuck, "is past its grace period, and held by the finalizer " + pod.Finalizers[0]
	case runsNothing(pod):
		return leave, "" // A host that has lost its network plugin cannot tear a pod down, and the reboot is the cure.
	default:
		return stuck, "is past its grace period, and its kubelet has not confirmed that it has stopped"
	}
}

// runsNothing reports whether the kubelet says that the pod has neither a sandbox nor a running container.
func runsNothing(pod *corev1.Pod) bool {
	running := func(container corev1.ContainerStatus) bool { return container.State.Running != nil }
	return condition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionFalse &&
		!slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), running)
}

func (r *run) isController(pod *corev1.Pod) bool {
	return pod.Namespace == r.Namespace && pod.Labels[v1alpha1.ComponentLabel] == v1alpha1.ComponentController
}

// cameBack reports whether the pod got past the cordon, by tolerating it or by naming its node. Its
// replacement would too. Times are in whole seconds, so the census decides within the cordon's own.
func (r *run) cameBack(pod *corev1.Pod) bool {
	drain, created := r.task.Drain, pod.CreationTimestamp.Time
	if drain.Preview || created.Before(drain.CordonedAt) || slices.Contains(drain.Census.Tolerant, pod.UID) {
		return false
	}
	evictedBefore := slices.ContainsFunc(drain.Census.Workloads, func(w v1alpha1.Workload) bool { return w.PodOwner == ownerOf(pod) })
	return toleratesCordon(pod) || evictedBefore && created.After(drain.CordonedAt.Add(schedulerLag))
}

// outstaysDrain reports whether a hook's pod came after the cordon, and has had its time. It may be waiting
// for what the drain took away, which only the reboot brings back. If the reboot ends it, the hook runs again.
func (r *run) outstaysDrain(pod *corev1.Pod) bool {
	return r.cameBack(pod) && r.now.After(pod.CreationTimestamp.Add(lateHookTime))
}

func toleratesCordon(pod *corev1.Pod) bool {
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return schedulinghelpers.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, cordon, false)
}

// The annotations by which a pod asks autoscalers not to evict it.
const (
	safeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	doNotEvict   = "karpenter.sh/do-not-evict"
)

// doNotEvict returns the annotation that protects the pod now; empty if none does.
func (r *run) doNotEvict(pod *corev1.Pod) string {
	length, err := time.ParseDuration(pod.Annotations[doNotDisrupt])
	switch young := err == nil && pod.Status.StartTime != nil && r.now.Before(pod.Status.StartTime.Add(length)); {
	case pod.Annotations[safeToEvict] == "false":
		return safeToEvict
	case pod.Annotations[doNotDisrupt] == "true", young:
		return doNotDisrupt
	case pod.Annotations[doNotEvict] == "true":
		return doNotEvict
	default:
		return ""
	}
}

// runsForEver is false for a pod whose protection runs out. Kinds that are not listed, such as game servers, may end their pods.
func runsForEver(pod *corev1.Pod) bool {
	_, err := time.ParseDuration(pod.Annotations[doNotDisrupt])
	return err != nil && slices.Contains([]string{"Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"}, ownerOf(pod).Kind)
}
