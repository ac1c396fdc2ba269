package pods

import (
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// This file looks past the node: at the rest of the control plane, and at other pods of the same owners.

const (
	// sampleSize bounds each list of an owner's pods. A workload that has more does not miss one.
	sampleSize = 100
	// maxSiblingLists bounds a look at a node on which everything fails.
	maxSiblingLists = 8
	maxTolerant     = 32
	maxSelector     = 512
	// sandboxTimeout is how long a pod may take to get its network.
	sandboxTimeout = 30 * time.Second
)

// perPodLabels differ among the pods of one owner.
var perPodLabels = []string{
	appsv1.ControllerRevisionHashLabelKey, appsv1.DefaultDeploymentUniqueLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel,
	"pod-template-generation", corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
}

// selectorOf finds a pod's siblings, and perhaps other pods. The controller may not read their owner.
func selectorOf(pod *corev1.Pod) string {
	shared := labels.Set{}
	for _, key := range slices.Sorted(maps.Keys(pod.Labels)) {
		if !slices.Contains(perPodLabels, key) && len(shared.String())+len(key)+len(pod.Labels[key]) < maxSelector {
			shared[key] = pod.Labels[key]
		}
	}
	return shared.String()
}

// podsOf also reports whether those are all of the owner's pods.
func (r *run) podsOf(ctx context.Context, owner v1alpha1.PodOwner, selector string) (_ []corev1.Pod, all bool, _ error) {
	pods, err := r.Reader.Matching(ctx, owner.Namespace, selector, sampleSize)
	all = len(pods) < sampleSize
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return ownerOf(&pod) != owner }), all, err
}

func (r *run) readControlPlane(ctx context.Context, _ []corev1.Pod) error {
	for _, node := range r.task.ControlPlane {
		pods, err := r.Reader.OnNode(ctx, node, true)
		if err != nil {
			return err
		}
		if r.report.ControlPlane == nil {
			r.report.ControlPlane = map[string][]plan.Pod{}
		}
		r.report.ControlPlane[node] = describeAll(slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !static(&pod) }))
	}
	return nil
}

func (r *run) readSiblings(ctx context.Context, pods []corev1.Pod) error {
	if !r.task.Siblings {
		return nil
	}
	r.report.Siblings = map[v1alpha1.PodOwner][]plan.Pod{}
	for i := range pods {
		if pod := &pods[i]; boundToNode(pod) && !ready(pod) && len(r.report.Siblings) < maxSiblingLists {
			siblings, _, err := r.podsOf(ctx, ownerOf(pod), selectorOf(pod))
			if err != nil {
				return err
			}
			r.report.Siblings[ownerOf(pod)] = describeAll(siblings)
		}
	}
	return nil
}

// takeCensus notes what a drain must remember. A Job's pods need no replacement that is Ready.
func (r *run) takeCensus(ctx context.Context, pods []corev1.Pod) error {
	census, counted := &r.report.Drain.Census, map[v1alpha1.PodOwner]bool{}
	for i := range pods {
		pod, owner := &pods[i], ownerOf(&pods[i])
		if boundToNode(pod) || finished(pod) {
			continue
		}
		if toleratesCordon(pod) && len(census.Tolerant) < maxTolerant {
			census.Tolerant = append(census.Tolerant, pod.UID)
		}
		treatment, _ := r.treat(pod)
		replaced := treatment != await && owner.Kind != v1alpha1.KindPod && owner.Kind != "Job" && !r.isController(pod)
		if !replaced || !ready(pod) || counted[owner] || len(counted) == v1alpha1.MaxBaselineWorkloads {
			continue
		}
		counted[owner] = true
		siblings, all, err := r.podsOf(ctx, owner, selectorOf(pod))
		if err != nil {
			return err
		}
		if all {
			census.Workloads = append(census.Workloads, v1alpha1.Workload{PodOwner: owner, Selector: selectorOf(pod), Ready: countReady(siblings)})
		}
	}
	return nil
}

// countWorkloads also finds the pods that get no network, which a DaemonSet may not be there to show.
func (r *run) countWorkloads(ctx context.Context, onNode []corev1.Pod) error {
	networked := slices.ContainsFunc(onNode, func(pod corev1.Pod) bool {
		return !pod.Spec.HostNetwork && pod.Status.Phase == corev1.PodRunning && ready(&pod)
	})
	for i := range onNode {
		if pod := &onNode[i]; !networked && r.getsNoNetwork(pod) {
			r.report.Unnetworked = append(r.report.Unnetworked, describe(pod))
		}
	}
	for _, workload := range r.task.Workloads {
		pods, _, err := r.podsOf(ctx, workload.PodOwner, workload.Selector)
		if err != nil {
			return err
		}
		workload.Ready = countReady(pods)
		r.report.Workloads = append(r.report.Workloads, workload)
		for i := range pods {
			if pod := &pods[i]; pod.Spec.NodeName != r.task.Node && r.getsNoNetwork(pod) {
				r.report.Unnetworked = append(r.report.Unnetworked, describe(pod))
			}
		}
	}
	return nil
}

// getsNoNetwork reports whether a pod has no sandbox, and no volume that could be the cause.
// The ConfigMaps and Secrets of a workload that was Ready a moment ago are taken to exist.
func (r *run) getsNoNetwork(pod *corev1.Pod) bool {
	wasReady := slices.ContainsFunc(r.task.Workloads, func(w v1alpha1.Workload) bool { return w.PodOwner == ownerOf(pod) })
	mayBeMissing := func(v corev1.Volume) bool {
		return v.Projected == nil && v.EmptyDir == nil && v.DownwardAPI == nil && (!wasReady || v.ConfigMap == nil && v.Secret == nil)
	}
	scheduled := condition(pod, corev1.PodScheduled)
	return !pod.Spec.HostNetwork && !boundToNode(pod) && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodPending &&
		condition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionFalse &&
		r.now.After(scheduled.LastTransitionTime.Add(sandboxTimeout)) && !slices.ContainsFunc(pod.Spec.Volumes, mayBeMissing)
}

func countReady(pods []corev1.Pod) (count int32) {
	for i := range pods {
		if ready(&pods[i]) {
			count++
		}
	}
	return count
}
