package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"bootlace/controller/api/v1alpha1"
)

// Before Kubernetes 1.35 (KEP-4781), a kubelet that starts reports each probed pod as not Ready until
// it has probed it. That takes the pod out of its Service, past any disruption budget.
var gentleKubelet = version.MajorMinor(1, 35)

const (
	restartPreview = "restart-preview"
	// flapTime is how long after its own first report a kubelet may take to report its pods.
	flapTime = 10 * time.Second
	// rereadTime is how long a kubelet keeps its credentials. After it, no other is restarted for the same change.
	rereadTime = 5 * time.Minute
)

func (n *node) restartFlapsPods() bool {
	running, err := version.ParseGeneric(n.Object.Status.NodeInfo.KubeletVersion)
	return err != nil || running.LessThan(gentleKubelet)
}

// probedPods are those that a restart would take out of service. A drain's preview shows them too.
func (n *node) probedPods() []Pod {
	report := cmp.Or(n.podReport(restartPreview), n.podReport(drainPreview))
	if report == nil || !n.restartFlapsPods() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(report.Pods), func(pod Pod) bool { return !pod.Probed || pod.Trouble != "" })
}

func restartWouldHarm(n *node) (explanation, bool) {
	if n.pool.spec.GlobalPullSecret.KubeletRestart == v1alpha1.KubeletRestartRolling || len(n.probedPods()) == 0 {
		return explanation{}, false
	}
	n.ask(PodTask{ID: restartPreview})
	return explanation{}, true
}

// restartUnseen keeps the node's place in the budget while its preview is under way.
func restartUnseen(n *node) (explanation, bool) {
	if !n.restartFlapsPods() || cmp.Or(n.ask(PodTask{ID: restartPreview}), n.podReport(drainPreview)) != nil {
		return explanation{}, false
	}
	n.reserve(KubeletRestart)
	return explanation{}, true
}

func (p *Pod) itself() v1alpha1.PodOwner {
	return v1alpha1.PodOwner{Kind: v1alpha1.KindPod, Namespace: p.Namespace, Name: p.PodName}
}

func (n *node) rememberProbed() {
	probed := n.probedPods()
	if len(probed) == 0 {
		return
	}
	n.spec.Baseline = &v1alpha1.Baseline{Slot: n.slot.ID, Boot: n.host.Boot}
	for _, pod := range probed[:min(len(probed), v1alpha1.MaxBaselinePods)] {
		n.spec.Baseline.Pods = append(n.spec.Baseline.Pods, v1alpha1.BaselinePod{PodOwner: pod.itself()})
	}
}

// probedPodsAreBack reports whether the pods that a kubelet's restart took out of service are Ready again, or gone.
func (n *node) probedPodsAreBack() bool {
	before, health := n.baseline().Pods, &n.slot.Health
	if len(before) == 0 || health.Passed {
		return true
	}
	health.Since = cmp.Or(health.Since, n.pass.now)
	if report := n.ask(PodTask{ID: n.recoveryID()}); report != nil {
		var watched []*Pod
		for i := range report.Pods {
			if pod := &report.Pods[i]; slices.Contains(before, v1alpha1.BaselinePod{PodOwner: pod.itself()}) {
				watched = append(watched, pod)
			}
		}
		_, steady := n.steadyFor(flapTime, watched)
		health.Passed = steady && !slices.ContainsFunc(watched, func(pod *Pod) bool { return pod.Trouble != "" })
	}
	health.Passed = health.Passed || n.pass.reached(health.Since.Add(rereadTime))
	return health.Passed
}
