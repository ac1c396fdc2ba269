package v1alpha1

import (
	"slices"
)

// HooksSpec names Jobs to run around each node's update. Each list runs in order,
// one Job at a time.
type HooksSpec struct {
	// Run before the node is cordoned. If one fails, that node is passed over until
	// a retry or a new target, and the others go on.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	PreDrain []HookReference `json:"preDrain,omitempty"`

	// Run when the node is Ready on the new image, while it is still cordoned. If
	// one fails, the node has failed, and stays cordoned.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	PostReboot []HookReference `json:"postReboot,omitempty"`
	// Run once the node is done with, however that went: it is back, its drain was undone, it
	// has failed, or it is gone. No other node's preDrain hooks begin until they have passed.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	Finally []HookReference `json:"finally,omitempty"`
}

// All returns the hooks of every point.
func (h *HooksSpec) All() []HookReference { return slices.Concat(h.PreDrain, h.PostReboot, h.Finally) }

// HookReference names a CronJob, usually a suspended one, whose template is run.
type HookReference struct {
	// The CronJob's namespace, where the Job runs. It must be one of the chart's hookNamespaces.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')`,message="must be a namespace's name, of lower-case letters, digits and '-', such as team-a"
	Namespace string `json:"namespace"`

	// The CronJob's name.
	// +kubebuilder:validation:MaxLength=52
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')`,message="must be a CronJob's name, of lower-case letters, digits, '-' and '.', such as set-noout"
	CronJob string `json:"cronJob"`
}

// String returns namespace/cronJob.
func (r HookReference) String() string { return r.Namespace + "/" + r.CronJob }
