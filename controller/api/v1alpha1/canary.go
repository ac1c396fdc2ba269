package v1alpha1

import (
	"cmp"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Canary makes a few nodes try a new image first.
// +kubebuilder:validation:XValidation:rule="self.nodes > 0 || !has(self.nodeSelector)",message="nodeSelector needs a canary, and nodes: 0 means none"
// +kubebuilder:validation:XValidation:rule="self.nodes > 0 || !has(self.soakSeconds) || self.soakSeconds == 0",message="soakSeconds needs a canary, and nodes: 0 means none"
type Canary struct {
	// How many nodes; 0 for none.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	Nodes int32 `json:"nodes,omitempty"`

	// How long each must stay Ready, in service, on the new image.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=31536000
	// +optional
	SoakSeconds int32 `json:"soakSeconds,omitempty"`
	// Chooses them among the pool's nodes. Without it, a node that runs workloads is preferred.
	// +kubebuilder:validation:XValidation:rule="has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="needs a requirement, such as matchLabels: {tier: canary}; any key but matchLabels and matchExpressions is dropped"
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
}

// NoCanary is the Go value of `nodes: 0`. A Go zero is left out, as for any field, and so means the default.
const NoCanary int32 = -1

// storedCanary is a Canary that can tell a zero from an absent field.
// +kubebuilder:object:generate=false
type storedCanary struct {
	Nodes        *int32                `json:"nodes,omitempty"`
	SoakSeconds  int32                 `json:"soakSeconds,omitempty"`
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
}

// MarshalJSON writes NoCanary as 0.
func (c Canary) MarshalJSON() ([]byte, error) {
	stored := storedCanary{SoakSeconds: c.SoakSeconds, NodeSelector: c.NodeSelector}
	switch c.Nodes {
	case 0:
	case NoCanary:
		stored.Nodes = new(int32)
	default:
		stored.Nodes = &c.Nodes
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads 0 as NoCanary, so that an update from Go keeps it.
func (c *Canary) UnmarshalJSON(data []byte) error {
	var stored storedCanary
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	*c = Canary{SoakSeconds: stored.SoakSeconds, NodeSelector: stored.NodeSelector}
	if stored.Nodes != nil {
		c.Nodes = cmp.Or(*stored.Nodes, NoCanary)
	}
	return nil
}
