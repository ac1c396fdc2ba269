package cleanup

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/rollout/ledger"
)

// Hosts names those that need attention, by their daemons' last reports.
type Hosts struct {
	// KubeletCredentials have the global pull secret, for good.
	KubeletCredentials []string `json:"kubeletCredentials,omitempty"`
	// PullSecret and Proxy have those under /run, until the host's timer removes them.
	PullSecret []string `json:"pullSecret,omitempty"`
	Proxy      []string `json:"proxy,omitempty"`
	// Unlocked may have a staged image of ours that any reboot would boot.
	Unlocked []string `json:"unlocked,omitempty"`
	// Failed did not get through an update, and may have been cordoned for that.
	Failed []string `json:"failed,omitempty"`
	// Pinned are on a digest, so their own updates find nothing.
	Pinned []PinnedHost `json:"pinned,omitempty"`
}

// PinnedHost is a host, and the command that has it follow a tag again.
type PinnedHost struct {
	Name    string `json:"name"`
	Command string `json:"command"`
}

// Hosts lists what no change to the API can undo.
func (r *Remains) Hosts() Hosts {
	var hosts Hosts
	for i := range r.BootcNodes.Items {
		node := &r.BootcNodes.Items[i]
		note := func(list *[]string, holds bool) {
			if holds {
				*list = append(*list, node.Name)
			}
		}
		note(&hosts.KubeletCredentials, node.Status.KubeletCredentials.State != "")
		note(&hosts.PullSecret, node.Status.PullSecretHash != "")
		note(&hosts.Proxy, node.Status.ProxyHash != "")
		note(&hosts.Unlocked, mayHaveUnlockedImage(node))
		if command := node.UnpinCommand(); command != "" {
			hosts.Pinned = append(hosts.Pinned, PinnedHost{node.Name, command})
		}
	}
	for i := range r.Ledgers.Items {
		stored, _ := ledger.Decode(&r.Ledgers.Items[i]) // An unreadable one names no failure.
		for _, failure := range slices.DeleteFunc(stored.Failures, func(f plan.Failure) bool { return f.Effect() == plan.SkipsNode }) {
			hosts.Failed = append(hosts.Failed, failure.Node)
		}
	}
	slices.Sort(hosts.Failed)
	hosts.Failed = slices.Compact(hosts.Failed)
	return hosts
}

// mayHaveUnlockedImage counts a download that was under way, since its lock may have been the daemon's to take.
func mayHaveUnlockedImage(node *v1alpha1.BootcNode) bool {
	idle, staged := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionIdle), node.Status.Staged
	return idle != nil && (idle.Reason == v1alpha1.ReasonStaging || idle.Reason == v1alpha1.ReasonRebooting) ||
		staged.Is(v1alpha1.DigestOf(node.Spec.DesiredImage), node.Spec.PlatformDigest) && !staged.Locked
}
