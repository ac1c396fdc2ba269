package plan

import (
	"slices"

	"bootlace/controller/api/v1alpha1"
)

// noBaseline stands for that of a slot that has none.
var noBaseline v1alpha1.Baseline

// baseline is what worked before the node's slot. A repair answers to that of the update that failed.
func (n *node) baseline() *v1alpha1.Baseline {
	if stored := n.spec.Baseline; stored != nil && (stored.Slot == n.slot.ID || n.slot.Kind().In(repairs)) {
		return stored
	}
	return &noBaseline
}

// takeBaseline records the static and DaemonSet pods that are Ready, and the workloads that were evicted.
func (n *node) takeBaseline(pods []Pod) {
	taken := &v1alpha1.Baseline{Slot: n.slot.ID, Boot: n.host.Boot, Workloads: n.mark.Workloads}
	if earlier := n.baseline(); n.slot.Kind().In(repairs) && earlier != &noBaseline {
		// The pods that the last image broke are not Ready now, and must not be forgotten for that.
		taken.Pods, taken.Workloads = slices.Clone(earlier.Pods), earlier.Workloads
		for i := range taken.Pods {
			if pod := successor(&taken.Pods[i], pods); pod != nil {
				taken.Pods[i] = pod.BaselinePod
			}
		}
	}
	for i := range pods {
		pod := &pods[i]
		if slices.Contains(taken.Pods, pod.BaselinePod) {
			continue
		}
		gated := isStatic(pod.BaselinePod) || pod.Kind == v1alpha1.KindDaemonSet && !n.betweenCrashes(pod)
		if gated && pod.Trouble == "" && !pod.Ignored && len(taken.Pods) < v1alpha1.MaxBaselinePods {
			taken.Pods = append(taken.Pods, pod.BaselinePod)
		}
	}
	n.spec.Baseline = taken
}

// betweenCrashes reports whether the pod may be Ready only because it has just been started again, and has no probe.
func (n *node) betweenCrashes(pod *Pod) bool {
	return pod.Restarted && !pod.Probed && n.pass.snapshot.Now.Before(pod.ReadyChangedAt.Add(n.pool.podsReadyTime()))
}

// successor returns the pod that now stands for one of a baseline: a Ready one, if there are several.
func successor(before *v1alpha1.BaselinePod, pods []Pod) *Pod {
	var found *Pod
	for i := range pods {
		if pods[i].PodOwner == before.PodOwner && (found == nil || found.Trouble != "") {
			found = &pods[i]
		}
	}
	return found
}

// troubleOf is a pod's Trouble, unless its status is from before the node's reboot. Containers
// are compared, and not times, since a host's clock may jump as it boots.
func (n *node) troubleOf(pod *Pod) string {
	if pod.Trouble == "" && n.rebootedSinceBaseline() && slices.Contains(n.spec.Baseline.Pods, pod.BaselinePod) {
		return "has not been started since the reboot"
	}
	return pod.Trouble
}

// rebootedSinceBaseline takes only the permit's own reboot. Any other may have come
// first, unreported, and then the baseline has the containers of this boot.
func (n *node) rebootedSinceBaseline() bool {
	before := n.spec.Baseline
	return before != nil && before.Boot != n.host.Boot && n.host.AttemptedPermit == before.Slot
}

func isStatic(pod v1alpha1.BaselinePod) bool { return pod.Kind == v1alpha1.KindStaticPod }
