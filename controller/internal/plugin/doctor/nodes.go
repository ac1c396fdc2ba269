package doctor

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/kubectl/pkg/util/podutils"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/view"
)

func checkDaemons(f *Facts) Check {
	c := Check{Name: "Daemons"}
	if c.lacks(f.Nodes.Err, f.DaemonPods.Err) {
		return c.conclude("")
	}
	pods := map[string]*corev1.Pod{}
	for i := range f.DaemonPods.Value {
		pod := &f.DaemonPods.Value[i]
		if node := nodeOf(pod); pods[node] == nil || pod.DeletionTimestamp == nil {
			pods[node] = pod
		}
	}
	var absent, silent, uncleaned []string
	unready, running := map[string][]string{}, 0
	for _, node := range f.Nodes.Value {
		idle := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionIdle)
		switch pod := pods[node.Name]; {
		case idle != nil && (idle.Reason == v1alpha1.ReasonRebooting || idle.Reason == v1alpha1.ReasonReleased):
			// Its daemon is meant to be away.
		case node.Spec.ReleaseRequestedAt != nil && f.Now.Sub(node.Spec.ReleaseRequestedAt.Time) > f.Options.Value.ReleaseTimeout:
			uncleaned = append(uncleaned, node.Name)
		case pod == nil:
			absent = append(absent, node.Name)
		case !podutils.IsPodReady(pod):
			reason, _ := podTrouble(pod)
			unready[reason] = append(unready[reason], node.Name)
		case idle == nil:
			silent = append(silent, node.Name)
		default:
			running++
		}
	}

	c.findOn(uncleaned, "no pool has %s any more, but its host has not been cleaned, and may keep credentials",
		"Bring it back, and its daemon cleans it. If it is gone for good, delete its Node, and revoke the credentials")
	if len(absent) > 0 {
		c.find(missingDaemons(f, absent))
	}
	for _, reason := range slices.Sorted(maps.Keys(unready)) {
		first := pods[unready[reason][0]]
		_, detail := podTrouble(first)
		c.find(Finding{
			Problem: strings.TrimSuffix("the daemon's pod on "+names(unready[reason])+" is "+reason+": "+detail, ": "),
			Remedy:  "Check that the Node is Ready, and resolve that cause. The pod's events may say more",
			Command: "kubectl -n " + first.Namespace + " describe pod " + first.Name,
		})
	}
	if len(silent) > 0 {
		first := pods[silent[0]]
		c.find(Finding{
			Problem: "the daemon on " + names(silent) + " runs, but has never reported",
			Remedy:  "If it is more than a minute old, check that its host can reach the API server, or the address in the chart value daemon.apiServer",
			Command: "kubectl -n " + first.Namespace + " logs " + first.Name,
		})
	}
	if len(f.Nodes.Value) == 0 {
		return c.conclude("no node is in a pool")
	}
	return c.conclude("running on " + view.Plural(running, "node"))
}

func missingDaemons(f *Facts, nodes []string) Finding {
	finding := Finding{Problem: "there is no daemon on " + names(nodes)}
	switch admission := f.Admission.Value; {
	case f.Options.Err != nil:
		finding.Remedy = "Start with the controller above"
	case admission.NoDaemonSet || admission.Refusal != "":
		finding.Remedy = "Start with Pod Security above"
	default:
		finding.Remedy = "A node gets one seconds after it joins a pool. If this lasts, the DaemonSet's events say why"
		finding.Command = "kubectl -n " + f.Options.Value.DaemonNamespace + " describe ds -l " + v1alpha1.ComponentLabel + "=daemon"
	}
	return finding
}

// checkLocking skips pools without an image, whose hosts need no bootc.
func checkLocking(f *Facts) Check {
	c := Check{Name: "bootc"}
	c.lacks(f.Nodes.Err)
	var able, unable, notBootc, unknown []string
	for _, node := range f.Nodes.Value {
		degraded := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionDegraded)
		switch {
		case !node.Spec.ManageImage:
		case meta.IsStatusConditionTrue(node.Status.Conditions, v1alpha1.ConditionCanLock):
			able = append(able, node.Name)
		case meta.IsStatusConditionFalse(node.Status.Conditions, v1alpha1.ConditionCanLock):
			unable = append(unable, node.Name)
		case degraded != nil && degraded.Reason == v1alpha1.ReasonNotBootc:
			notBootc = append(notBootc, node.Name)
		default:
			unknown = append(unknown, node.Name)
		}
	}
	c.findOn(unable, "%s cannot lock a staged image, so any reboot applies it, with no drain",
		"Roll out an image with bootc 1.12 or ostree 2023.8, or later. The composefs backend needs a bootc with switch --download-only")
	c.findOn(notBootc, "%s did not boot from a bootc image, and cannot be updated",
		"Narrow the pool's nodeSelector, or use a pool without an image there")
	if len(unknown) > 0 {
		c.gap("no daemon has reported on the bootc of " + names(unknown))
	}
	if len(able) == 0 {
		return c.conclude("no node is in a pool with an image")
	}
	return c.conclude("can lock a staged image on " + view.Plural(len(able), "node"))
}

// nodeOf also places a DaemonSet's pod that is not yet scheduled, by its affinity.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil ||
		affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// podTrouble says why a pod is not ready, as a reason and the last message of
// its container, kubelet or scheduler.
func podTrouble(pod *corev1.Pod) (reason, detail string) {
	for _, container := range pod.Status.ContainerStatuses {
		if ended := container.State.Terminated; ended != nil {
			return "failing", lastLine(ended.Message)
		}
		if waiting := container.State.Waiting; waiting != nil {
			if ended := container.LastTerminationState.Terminated; ended != nil {
				detail = lastLine(ended.Message)
			}
			return "in " + cmp.Or(waiting.Reason, "a wait"), cmp.Or(detail, waiting.Message)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "not scheduled", condition.Message
		}
	}
	return "not ready", pod.Status.Message
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
