package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BootcNode is the channel between the controller, which writes its spec, and the
// daemon on the Node of the same name, which writes its status. It exists while
// that node belongs to a pool. Read it, but edit the pool.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=bn,categories=bootlace
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Pool",type=string,JSONPath=`.spec.pool`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.conditions[?(@.type=="Idle")].reason`
// +kubebuilder:printcolumn:name="Health",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].reason`
// +kubebuilder:printcolumn:name="Booted",type=string,JSONPath=`.status.booted.version`
// +kubebuilder:printcolumn:name="Staged",type=string,JSONPath=`.status.staged.version`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.status.booted.image`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].message`,priority=1
type BootcNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What the controller asks of the host.
	Spec BootcNodeSpec `json:"spec"`

	// What the daemon finds on the host.
	// +optional
	Status BootcNodeStatus `json:"status,omitzero"`

	// Unreadable is never stored. Bootlace's programs set it if they had to leave a stored field out.
	Unreadable string `json:"-"`
}

// BootcNodeList is a list of BootcNodes.
//
// +kubebuilder:object:root=true
type BootcNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BootcNode `json:"items"`
}

// ImageState is how far a host should take the desired image.
// +kubebuilder:validation:Enum=Staged;Booted
type ImageState string

// The image states.
const (
	ImageStaged ImageState = "Staged"
	ImageBooted ImageState = "Booted"
)

// BootcNodeSpec is what the controller asks of one host.
type BootcNodeSpec struct {
	// The pool that owns the node.
	// +kubebuilder:validation:MaxLength=253
	Pool string `json:"pool"`

	// The Node object that this BootcNode was made for. A Node that registers
	// again under the same name gets a new BootcNode.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	NodeUID types.UID `json:"nodeUID"`

	// Whether the pool names an image. While true, the daemon keeps bootc's own
	// update timer from running.
	// +optional
	ManageImage bool `json:"manageImage,omitempty"`

	// The image to download, always by digest. Empty until it is this node's turn.
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9\[][^\s@]*@sha256:[0-9a-f]{64}$`
	// +kubebuilder:validation:MaxLength=2048
	// +optional
	DesiredImage string `json:"desiredImage,omitempty"`

	// The digest of this node's platform, if desiredImage is a multi-platform index.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	PlatformDigest string `json:"platformDigest,omitempty"`

	// Staged: download desiredImage and lock it. Booted: the host should run it,
	// though only a permit lets it reboot.
	// +optional
	DesiredImageState ImageState `json:"desiredImageState,omitempty"`

	// Whether desiredImage is the host's rollback deployment. Nothing is then
	// downloaded, and the daemon reports Staged as long as that deployment is there.
	// +optional
	UseRollback bool `json:"useRollback,omitempty"`

	// What the host ran before its last update, and would be rolled back to.
	// +optional
	Previous PreviousImage `json:"previous,omitzero"`

	// Leave for one reboot. It stays here, spent, after that reboot.
	// +optional
	Permit *Permit `json:"permit,omitempty"`

	// Leave for one reboot that a person has asked for, into the image that the host runs.
	// +optional
	RebootPermit *Permit `json:"rebootPermit,omitempty"`
	// Whether the pool wants a watchdog. The daemon says in the condition Watchdog if the host can have one.
	// +optional
	Watchdog bool `json:"watchdog,omitempty"`
	// The ID of a permit after whose reboot the Node is Ready, so that its watchdog must stop.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Rejoined string `json:"rejoined,omitempty"`
	// What the health gate expects of the node.
	// +optional
	Baseline *Baseline `json:"baseline,omitempty"`

	// Leave for one restart of the kubelet.
	// +optional
	RestartPermit *Permit `json:"restartPermit,omitempty"`

	// The ID of a permit that must not be used. It may name one that was never
	// given, and then keeps it from being given.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	RevokedPermit string `json:"revokedPermit,omitempty"`

	// Whether the node's drain has lasted more than a moment. The daemon reports it as Draining.
	// +optional
	Draining bool `json:"draining,omitempty"`

	// When the node's hold was first seen.
	// +optional
	HeldSince metav1.Time `json:"heldSince,omitzero"`

	// What keeps the node's drain from finishing, once it is past the pool's
	// drainTimeoutSeconds. The daemon reports it as Degraded.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	OverdueDrain string `json:"overdueDrain,omitempty"`

	// The Secret whose entry in bootc-pull-secrets the host should use.
	// +optional
	PullSecretRef *SecretReference `json:"pullSecretRef,omitempty"`

	// The keyed hash of that entry, by which the daemon knows that its mount is current.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	PullSecretHash string `json:"pullSecretHash,omitempty"`

	// The global pull secret, if the pool has opted in.
	// +optional
	KubeletCredentials KubeletCredentialsSpec `json:"kubeletCredentials,omitzero"`

	// The hash of the bundle in bootc-trusted-ca. Empty if there is none.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	TrustedCAHash string `json:"trustedCAHash,omitempty"`

	// The keyed hash of the settings in bootc-proxy. Empty if there is no proxy.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	ProxyHash string `json:"proxyHash,omitempty"`

	// When the node began to leave its pool. The daemon undoes what it did to the
	// host, and reports Released.
	// +optional
	ReleaseRequestedAt *metav1.Time `json:"releaseRequestedAt,omitempty"`
}

// GlobalPullSecretHash returns the hash of the global pull secret, if bootc should have it too.
func (s *BootcNodeSpec) GlobalPullSecretHash() string {
	if !s.ManageImage {
		return ""
	}
	return s.KubeletCredentials.Hash
}

// PreviousImage is what a host ran before an update.
type PreviousImage struct {
	// The image, by digest.
	// +kubebuilder:validation:MaxLength=2048
	Image string `json:"image"`

	// The digest that bootc reported for it.
	// +kubebuilder:validation:MaxLength=256
	PlatformDigest string `json:"platformDigest"`

	// The digest that the host was updated to.
	// +kubebuilder:validation:MaxLength=256
	ReplacedBy string `json:"replacedBy"`

	// When that update was permitted. The rollback deployment has /etc as it was then.
	// +optional
	ReplacedAt metav1.Time `json:"replacedAt,omitzero"`

	// Whether the image could not be staged again, so that going back takes the
	// rollback deployment however old it is.
	// +optional
	StagingFailed bool `json:"stagingFailed,omitempty"`
}

// PermitAction is the disruption that a permit allows.
// +kubebuilder:validation:Enum=BootStaged;BootRollback;Reboot;RestartKubelet
type PermitAction string

// The actions.
const (
	// ActionBootStaged reboots into the staged image.
	ActionBootStaged PermitAction = "BootStaged"
	// ActionBootRollback reboots into the host's rollback deployment.
	ActionBootRollback PermitAction = "BootRollback"
	// ActionReboot reboots the host as it is.
	ActionReboot PermitAction = "Reboot"
	// ActionRestartKubelet restarts the kubelet, so that it reads its credentials.
	ActionRestartKubelet PermitAction = "RestartKubelet"
)

// Permit allows one disruption. It names the boot that it may end, so it cannot
// be used twice.
type Permit struct {
	// The ID of the slot under which it was given.
	// +kubebuilder:validation:MaxLength=256
	ID string `json:"id"`

	// What the daemon may do.
	Action PermitAction `json:"action"`

	// The digest that the host may boot.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	ImageDigest string `json:"imageDigest,omitempty"`

	// The Node object that has the slot.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	NodeUID types.UID `json:"nodeUID"`

	// The Node's machine ID, which a machine that is installed anew does not have.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	MachineID string `json:"machineID,omitempty"`

	// The boot in which the permit may be used.
	Boot Boot `json:"boot"`

	// Whether a soft reboot will do.
	// +optional
	AllowSoftReboot bool `json:"allowSoftReboot,omitempty"`

	// How long the new image has to rejoin the cluster, before the host goes back by itself.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	// +optional
	WatchdogSeconds int32 `json:"watchdogSeconds,omitempty"`
	// The ID of the request in the Node's bootc.dev/reboot that this reboot answers.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Request string `json:"request,omitempty"`
	// What the reboot is for, in words.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Why string `json:"why,omitempty"`
	// When the node was taken out of service.
	// +optional
	CordonedAt metav1.Time `json:"cordonedAt,omitzero"`
	// The node has failed if it is not back by then, and no reboot starts after it.
	Deadline metav1.Time `json:"deadline"`

	// The pool's bootc.dev/retry value when the permit was given. A failure counts
	// only while that value stands.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Retry string `json:"retry,omitempty"`
}

// Boot identifies one run of a host's userspace.
type Boot struct {
	// The kernel's boot ID.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`

	// systemd's SoftRebootsCount, since a soft reboot keeps the boot ID.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	SoftReboots int32 `json:"softReboots,omitempty"`
}
