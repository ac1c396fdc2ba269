package inspect

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// NodeStatus is where one node stands, and why.
type NodeStatus struct {
	Name  string     `json:"name"`
	Phase plan.Phase `json:"phase"`
	// Version and Digest are those of the image that it has booted, unless it has gone down to boot another.
	Version string    `json:"version,omitempty"`
	Digest  string    `json:"digest,omitempty"`
	Wait    plan.Wait `json:"wait,omitempty"`
	Detail  string    `json:"detail,omitempty"`
	// Since is when the wait began, and Until its latest end, where those are known.
	Since            time.Time                  `json:"since,omitzero"`
	Until            time.Time                  `json:"until,omitzero"`
	Problem          string                     `json:"problem,omitempty"`
	Download         *v1alpha1.DownloadProgress `json:"download,omitempty"`
	Unavailable      bool                       `json:"unavailable,omitempty"`
	RollingBack      bool                       `json:"rollingBack,omitempty"`
	RebootRequested  bool                       `json:"rebootRequested,omitempty"`
	RestartsKubelet  bool                       `json:"restartsKubelet,omitempty"`
	StaleCredentials string                     `json:"staleCredentials,omitempty"`
}

// nodeFacts is a snapshot, by the names of nodes.
type nodeFacts struct {
	nodes  map[string]*plan.Node
	slots  map[string]*plan.Slot
	failed map[string]time.Time
}

func newNodeFacts(snapshot *plan.Snapshot) nodeFacts {
	f := nodeFacts{map[string]*plan.Node{}, map[string]*plan.Slot{}, map[string]time.Time{}}
	for i := range snapshot.Nodes {
		f.nodes[snapshot.Nodes[i].Name] = &snapshot.Nodes[i]
	}
	for i := range snapshot.Ledger.Slots {
		f.slots[snapshot.Ledger.Slots[i].Node] = &snapshot.Ledger.Slots[i]
	}
	for _, failure := range snapshot.Ledger.Failures {
		f.failed[failure.Node] = failure.At.Time
	}
	return f
}

func (f nodeFacts) describe(state *plan.NodeState) NodeStatus {
	node := NodeStatus{
		Name: state.Name, Phase: state.Phase, Wait: state.Wait, Detail: state.Detail, Until: state.Until.UTC(),
		Problem: state.Problem, Unavailable: state.UsesBudget, RollingBack: state.GoingBack, RebootRequested: state.Request,
		RestartsKubelet: state.RestartsKubelet, StaleCredentials: state.Credentials.Stale,
	}
	if node.Since = f.since(&node).UTC(); node.Wait == plan.WaitHold {
		node.Since = state.HeldSince.UTC()
	}
	if bootc := f.nodes[node.Name].Bootc; bootc != nil {
		if booted := bootc.Status.Booted; booted != nil && !state.Silent {
			node.Version, node.Digest = booted.Version, booted.ImageDigest
		}
		if node.Wait == plan.WaitDownload {
			node.Download = bootc.Status.Download
		}
	}
	return node
}

func (f nodeFacts) since(node *NodeStatus) time.Time {
	slot, objects := f.slots[node.Name], f.nodes[node.Name]
	switch {
	case node.Phase == plan.PhaseFailed && !f.failed[node.Name].IsZero():
		return f.failed[node.Name]
	case slot != nil && node.Phase == plan.PhaseDraining:
		return cmp.Or(slot.CordonedAt, slot.GrantedAt).Time
	case slot != nil && node.Wait == plan.WaitNodeDown:
		return slot.GrantedAt.Time
	case node.Wait == plan.WaitHost && objects.Bootc != nil:
		if conditions := objects.Bootc.Status.Conditions; meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionDegraded) {
			return meta.FindStatusCondition(conditions, v1alpha1.ConditionDegraded).LastTransitionTime.Time
		}
	case node.Wait == plan.WaitNotReady && objects.Object != nil:
		for _, condition := range objects.Object.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
				return condition.LastTransitionTime.Time
			}
		}
	}
	return time.Time{}
}
