package v1alpha1

// HealthGateMode says what must work before a node counts as back.
// +kubebuilder:validation:Enum=Pods;NodeReady
type HealthGateMode string

// The modes of the health gate.
const (
	HealthGatePods      HealthGateMode = "Pods"
	HealthGateNodeReady HealthGateMode = "NodeReady"
)

// HealthGate says when a node is back from its reboot.
type HealthGate struct {
	// With Pods, the static and DaemonSet pods that were Ready on the node must be
	// Ready again, and the pods that it lost get five minutes to be replaced. With
	// NodeReady, the Node's own conditions are enough.
	// +kubebuilder:default=Pods
	// +optional
	Mode HealthGateMode `json:"mode,omitempty"`

	// How long those pods must stay Ready.
	// +kubebuilder:default=30
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	// +optional
	ReadySeconds *int32 `json:"readySeconds,omitempty"`

	// A node on which one of them does not work this long after its uncordon has
	// failed, and is cordoned again.
	// +kubebuilder:default=600
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=86400
	// +optional
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
}

// Baseline is what worked before a node was last disrupted, and so must work afterwards.
type Baseline struct {
	// The ID of the slot under which it was taken.
	// +kubebuilder:validation:MaxLength=256
	Slot string `json:"slot"`

	// The boot in which it was taken.
	Boot Boot `json:"boot"`

	// The pods that were Ready, critical ones first.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	Pods []BaselinePod `json:"pods,omitempty"`

	// The owners of the pods that the node lost.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Workloads []Workload `json:"workloads,omitempty"`
}

// The most entries in a Baseline's lists.
const (
	MaxBaselinePods      = 64
	MaxBaselineWorkloads = 32
)

// PodOwner names what keeps a pod running. It stays the same when the pod is replaced.
type PodOwner struct {
	// The kind of the pod's controller; StaticPod or Pod for one that has none.
	// +kubebuilder:validation:MaxLength=256
	Kind string `json:"kind"`

	// The pod's namespace.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`

	// The controller's name. A static pod's is its own, without the node's.
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`
}

// Kinds of PodOwner.
const (
	KindStaticPod = "StaticPod"
	KindDaemonSet = "DaemonSet"
	KindPod       = "Pod"
)

// String returns "Kind namespace/name".
func (o PodOwner) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// BaselinePod is a pod that was Ready.
type BaselinePod struct {
	PodOwner `json:",inline"`

	// The revision of a DaemonSet's pod.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Revision string `json:"revision,omitempty"`

	// A hash of its containers' identities. After a reboot, a status that still has them is stale.
	// +kubebuilder:validation:MaxLength=256
	Containers string `json:"containers"`
}

// Workload is an owner of pods, and how many of them were Ready.
type Workload struct {
	PodOwner `json:",inline"`

	// A label selector that finds its pods.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Selector string `json:"selector,omitempty"`

	// Its Ready pods, on all nodes.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Ready int32 `json:"ready"`
}
