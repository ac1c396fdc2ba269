package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// maxNamedPods keeps a report short enough for a condition's message.
const maxNamedPods = 3

// treatment is what a drain does about one pod.
type treatment int

const (
	leave treatment = iota
	evict
	await
	// spareUnmanaged and spareEmptyDir are for pods that block the drain.
	spareUnmanaged
	spareEmptyDir
)

func treat(pod *corev1.Pod, ownNamespace string, drain plan.Drain) treatment {
	owner := metav1.GetControllerOf(pod)
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case pod.Spec.NodeName != drain.Node, static, pod.Status.Phase == corev1.PodSucceeded, pod.Status.Phase == corev1.PodFailed:
		return leave
	case owner != nil && owner.Kind == "DaemonSet":
		return leave
	case pod.Namespace == ownNamespace && pod.Labels[v1alpha1.ComponentLabel] == v1alpha1.ComponentController:
		// The controller may have nowhere else to run, and must live to give the permit.
		return leave
	case pod.DeletionTimestamp != nil:
		return await
	case drain.Force:
		return evict
	case owner == nil && !drain.EvictUnmanaged:
		return spareUnmanaged
	case drain.KeepEmptyDirs && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }):
		return spareEmptyDir
	default:
		return evict
	}
}

// remainder is a pod that is still on the node.
type remainder struct {
	pod string
	// why ends a sentence about the pod.
	why      string
	blocking bool
}

func ending(pod *corev1.Pod) remainder { return remainder{pod: nameOf(pod), why: "is shutting down"} }

func blocking(pod *corev1.Pod, why string) remainder {
	return remainder{pod: nameOf(pod), why: why, blocking: true}
}

func nameOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

// visit treats each of the node's pods, and reports those that remain. evictPod says what becomes of one that is to go.
func visit(drain plan.Drain, ownNamespace string, pods []corev1.Pod, evictPod func(*corev1.Pod) remainder) plan.DrainReport {
	var remaining []remainder
	for i := range pods {
		switch pod := &pods[i]; treat(pod, ownNamespace, drain) {
		case leave:
		case await:
			remaining = append(remaining, ending(pod))
		case spareUnmanaged:
			remaining = append(remaining, blocking(pod, "has no owner to start it again, and deleteUnmanagedPods is false"))
		case spareEmptyDir:
			remaining = append(remaining, blocking(pod, "has an emptyDir, and deleteEmptyDirData is false"))
		case evict:
			remaining = append(remaining, evictPod(pod))
		}
	}
	report := summarize(remaining)
	report.SlotID = drain.SlotID
	return report
}

// covering returns the budgets that apply to a pod.
func covering(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) []*policyv1.PodDisruptionBudget {
	var found []*policyv1.PodDisruptionBudget
	for i := range budgets {
		if budgets[i].Namespace != pod.Namespace {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(budgets[i].Spec.Selector)
		if err == nil && selector.Matches(labels.Set(pod.Labels)) {
			found = append(found, &budgets[i])
		}
	}
	return found
}

// protection names the budgets that cover a pod. It is empty if none does.
func protection(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) string {
	var names []string
	for _, budget := range covering(pod, budgets) {
		names = append(names, nameOf(budget))
	}
	slices.Sort(names)
	switch len(names) {
	case 0:
		return ""
	case 1:
		return "is protected by PodDisruptionBudget " + names[0]
	default:
		return "cannot be evicted while more than one PodDisruptionBudget covers it: " + names[0] + " and " + names[1]
	}
}

// summarize names the first few pods that remain. Those that are shutting down
// are named only when nothing blocks, so that the cause stands out.
func summarize(remaining []remainder) plan.DrainReport {
	report := plan.DrainReport{
		Done:    len(remaining) == 0,
		Blocked: slices.ContainsFunc(remaining, func(r remainder) bool { return r.blocking }),
	}
	remaining = slices.DeleteFunc(remaining, func(r remainder) bool { return r.blocking != report.Blocked })
	slices.SortFunc(remaining, func(a, b remainder) int { return cmp.Compare(a.pod, b.pod) })

	var parts []string
	for _, r := range remaining[:min(len(remaining), maxNamedPods)] {
		parts = append(parts, "pod "+r.pod+" "+r.why)
	}
	if more := len(remaining) - maxNamedPods; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	report.Detail = strings.Join(parts, ", ")
	return report
}
