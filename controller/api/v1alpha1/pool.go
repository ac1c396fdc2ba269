package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BootcNodePool keeps a set of nodes on one bootc image. Each node downloads the
// image while in service, and is then drained and rebooted, a few at a time.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=bnp,categories=bootlace
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodeCount`
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.updatedCount`
// +kubebuilder:printcolumn:name="Updating",type=integer,JSONPath=`.status.updatingCount`
// +kubebuilder:printcolumn:name="Degraded",type=integer,JSONPath=`.status.degradedCount`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.conditions[?(@.type=="UpToDate")].reason`
// +kubebuilder:printcolumn:name="Health",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.image.ref`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="UpToDate")].message`,priority=1
type BootcNodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which nodes belong to the pool, what they should run, and how they get there.
	Spec BootcNodePoolSpec `json:"spec"`

	// How far the pool has got, and what it waits for.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status BootcNodePoolStatus `json:"status,omitzero"`

	// Unreadable is never stored. Bootlace's programs set it if they had to leave a stored field out.
	Unreadable string `json:"-"`
}

// BootcNodePoolList is a list of pools.
//
// +kubebuilder:object:root=true
type BootcNodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BootcNodePool `json:"items"`
}

// BootcNodePoolSpec is the administrator's part of a pool. The controller never writes it.
// +kubebuilder:validation:XValidation:rule="self.disruption.drain.onBlocked == 'Wait' || self.rollout.drainTimeoutSeconds > 0",message="disruption.drain.onBlocked acts at the drain timeout, so it needs rollout.drainTimeoutSeconds"
// +kubebuilder:validation:XValidation:rule="!has(self.disruption.watchdogSeconds) || 2 * self.disruption.watchdogSeconds <= self.rollout.rebootTimeoutSeconds",message="disruption.watchdogSeconds may be at most half of rollout.rebootTimeoutSeconds, which must leave time for two reboots: such as 600 and 1800"
type BootcNodePoolSpec struct {
	// Selects the pool's nodes by label. It needs at least one requirement. A node
	// that two pools select stays with the pool that had it first.
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0 || oldSelf.hasValue() && !(has(oldSelf.value().matchLabels) && size(oldSelf.value().matchLabels) > 0 || has(oldSelf.value().matchExpressions) && size(oldSelf.value().matchExpressions) > 0)",message="needs a requirement under matchLabels or matchExpressions, and any other key is dropped. For all nodes, the control plane included, write matchLabels: {kubernetes.io/os: linux}"
	NodeSelector metav1.LabelSelector `json:"nodeSelector"`

	// The operating system that the nodes should run. Without it the pool only
	// reports what they run and keeps their credentials current.
	// +optional
	Image *ImageSpec `json:"image,omitempty"`

	// A Secret with a Docker config, used to resolve the tag and to download the
	// image. Its namespace must be the release's, or one of the chart's
	// pullSecretNamespaces. Editing the Secret updates the hosts with no reboot;
	// deleting it removes the credentials from them.
	// +kubebuilder:validation:XValidation:rule=`self.__namespace__.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')`,fieldPath=".namespace",message="must be a namespace's name, of lower-case letters, digits and '-', such as team-a"
	// +kubebuilder:validation:XValidation:rule=`self.name.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')`,fieldPath=".name",message="must be a Secret's name, of lower-case letters, digits, '-' and '.', such as os-pull"
	// +optional
	PullSecretRef *SecretReference `json:"pullSecretRef,omitempty"`

	// Whether the pool's nodes get the cluster-wide registry credentials.
	// +kubebuilder:default={}
	// +optional
	GlobalPullSecret GlobalPullSecretSpec `json:"globalPullSecret,omitzero"`

	// The pace of a rollout.
	// +kubebuilder:default={}
	// +optional
	Rollout RolloutSpec `json:"rollout,omitzero"`

	// How a node is taken out of service.
	// +kubebuilder:default={}
	// +optional
	Disruption DisruptionSpec `json:"disruption,omitzero"`

	// Jobs to run before each node's drain and after its reboot.
	// +optional
	Hooks HooksSpec `json:"hooks,omitzero"`
}

// ImageSpec names a bootc image.
type ImageSpec struct {
	// The image, with its registry: registry.example/os:stable,
	// registry.example/os@sha256:..., or tag and digest both, where the digest wins.
	// A tag is checked regularly, and a new digest behind it starts a rollout.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z0-9\\[][-A-Za-z0-9._:/\\[\\]]*(@sha256:[0-9a-f]{64})?$') && !self.contains('://')`,message="must be an image reference such as registry.example/os:stable or registry.example/os@sha256:<64 hex digits>, with no scheme"
	Ref string `json:"ref"`

	// With Manual, a new digest behind the tag shows as status.availableDigest, and
	// is rolled out only once approvedDigest names it. A digest in ref needs no approval.
	// +kubebuilder:default=Automatic
	// +optional
	Approval Approval `json:"approval,omitempty"`

	// The digest that may be rolled out, with approval Manual.
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^sha256:[0-9a-f]{64}$')`,message="must be sha256: and 64 lower-case hex digits, as status.availableDigest has them"
	// +kubebuilder:validation:MaxLength=256
	// +optional
	ApprovedDigest string `json:"approvedDigest,omitempty"`

	// Digests that are never booted, whatever approves or names them. Nodes that run one go back.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=71
	// +kubebuilder:validation:XValidation:rule=`self.all(digest, digest.matches(r'^sha256:[0-9a-f]{64}$'))`,message="each must be sha256: and 64 lower-case hex digits, as status.targetDigest has them"
	// +optional
	RejectedDigests []string `json:"rejectedDigests,omitempty"`

	// How long ago the controller must have first seen a digest behind the tag. The newest
	// that is old enough is taken, though the tag has moved on. A digest in ref need not wait.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=31536000
	// +optional
	MinAgeSeconds int32 `json:"minAgeSeconds,omitempty"`

	// Whose signature a digest needs, before it is downloaded or offered for approval.
	// +optional
	Verify *Verify `json:"verify,omitempty"`
}

// Approval says who lets a new digest be rolled out.
// +kubebuilder:validation:Enum=Automatic;Manual
type Approval string

// The kinds of approval.
const (
	ApprovalAutomatic Approval = "Automatic"
	ApprovalManual    Approval = "Manual"
)

// SecretReference names a Secret.
type SecretReference struct {
	// The Secret's namespace.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`

	// The Secret's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// String returns namespace/name.
func (r SecretReference) String() string { return r.Namespace + "/" + r.Name }
