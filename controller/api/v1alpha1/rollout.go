package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// RolloutSpec sets the pace of a rollout.
type RolloutSpec struct {
	// While true, drains are undone, and no node is rebooted or has its kubelet
	// restarted. Downloads go on, and a reboot that has begun finishes.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// How many nodes may be out of service at once: a number, or a percentage of
	// the pool such as "25%", rounded down but at least 1. Every node that cannot
	// take work counts, whoever took it out, unless it is on hold.
	// +kubebuilder:default=1
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')`,message="must be a number of at least 1 with no quotes around it, such as 2, or a percentage from 1% to 100%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// How many nodes may download the image at once. If unset, a quarter of the
	// pool, and at least 3.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	MaxStaging *int32 `json:"maxStaging,omitempty"`

	// A node whose drain takes longer than this is Degraded, and
	// disruption.drain.onBlocked acts. A node never reboots before its drain has
	// finished. 0 means no timeout.
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=31536000
	// +optional
	DrainTimeoutSeconds int32 `json:"drainTimeoutSeconds,omitempty"`

	// A node that is not Ready on the new image this long after it was allowed to
	// reboot has failed.
	// +kubebuilder:default=1800
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=31536000
	// +optional
	RebootTimeoutSeconds int32 `json:"rebootTimeoutSeconds,omitempty"`

	// An updated node is back in service at once, but counts against
	// maxUnavailable until it has been Ready this long.
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=31536000
	// +optional
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`

	// Nodes that try a new image before any other is drained. By default one does, with no soak.
	// +kubebuilder:default={}
	// +optional
	Canary *Canary `json:"canary,omitempty"`

	// What must work again before a node counts as back.
	// +kubebuilder:default={}
	// +optional
	HealthGate HealthGate `json:"healthGate,omitzero"`

	// The number of failed nodes at which the rollout stops. It also stops when a
	// canary fails, or when failed nodes use up maxUnavailable.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	MaxFailures int32 `json:"maxFailures,omitempty"`

	// What happens when it stops. Halt leaves each node where it is. RollBack also
	// rejects the digest, if a host that tried it has failed, and returns the nodes that took
	// it to their earlier image. A digest that the whole pool has run is never rolled back.
	// +kubebuilder:default=Halt
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`

	// A Node label, such as topology.kubernetes.io/zone. Nodes that are out at the
	// same time all have the same value for it, or all lack it.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')`,message="must be the key of a label, such as topology.kubernetes.io/zone"
	// +optional
	TopologyKey string `json:"topologyKey,omitempty"`

	// Pools that must be up to date before any node of this one is drained.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	// +optional
	After []string `json:"after,omitempty"`

	// When drains and kubelet restarts may start; without any, always. Downloads go
	// on regardless, and so does rolling back a failed image. If the window closes
	// during a drain, the node returns to service without a reboot.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	Windows []Window `json:"windows,omitempty"`

	// Periods in which every window stays shut.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	Freezes []Freeze `json:"freezes,omitempty"`
}

// FailurePolicy says what happens when a rollout has failed.
// +kubebuilder:validation:Enum=Halt;RollBack
type FailurePolicy string

// The failure policies.
const (
	Halt     FailurePolicy = "Halt"
	RollBack FailurePolicy = "RollBack"
)

// Weekday is a day of the week.
// +kubebuilder:validation:Enum=Mon;Tue;Wed;Thu;Fri;Sat;Sun
type Weekday string

// Window is a time of the week or month in which nodes may be disrupted.
// +kubebuilder:validation:XValidation:rule="self.start != self.end",message="start and end must differ; a whole day is 00:00 to 24:00"
type Window struct {
	// The days on which it starts; without any, every day.
	// +kubebuilder:validation:MaxItems=7
	// +listType=set
	// +optional
	Days []Weekday `json:"days,omitempty"`
	// Makes it monthly. With days [Tue], [2] is the second Tuesday and [-1] the last.
	// +kubebuilder:validation:MaxItems=6
	// +kubebuilder:validation:items:Minimum=-1
	// +kubebuilder:validation:items:Maximum=5
	// +kubebuilder:validation:XValidation:rule="!(0 in self)",message="each must be from 1 to 5, or -1 for the last"
	// +listType=set
	// +optional
	Weeks []int32 `json:"weeks,omitempty"`

	// When it opens, such as "22:00".
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^([01][0-9]|2[0-3]):[0-5][0-9]$')`,message="must be a time from 00:00 to 23:59, such as 04:30"
	Start string `json:"start"`

	// When it closes. A time before start is on the next day.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$')`,message="must be a time from 00:00 to 24:00, such as 04:30"
	End string `json:"end"`

	// An IANA time zone, such as Europe/Berlin. An unknown one keeps the window shut.
	// +kubebuilder:default=UTC
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// Freeze is a period in which no node may be disrupted.
// +kubebuilder:validation:XValidation:rule="!self.from.contains('T') || !self.until.contains('T') || timestamp(self.from) < timestamp(self.until)",message="from and until must be real dates, and from must be before until"
type Freeze struct {
	// When it begins, such as 2027-12-20T00:00:00Z.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$')`,message="must be a date, a T, a time and a zone, such as 2027-12-20T00:00:00Z"
	From metav1.Time `json:"from"`

	// When it ends.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$')`,message="must be a date, a T, a time and a zone, such as 2027-12-20T00:00:00Z"
	Until metav1.Time `json:"until"`

	// Shown in status while it lasts.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Reason string `json:"reason,omitempty"`
}

// RebootPolicy says which kinds of reboot may apply an image.
// +kubebuilder:validation:Enum=RebootOnly;AllowSoftReboot
type RebootPolicy string

// The reboot policies.
const (
	RebootOnly      RebootPolicy = "RebootOnly"
	AllowSoftReboot RebootPolicy = "AllowSoftReboot"
)

// DisruptionSpec says how a node is taken out of service.
type DisruptionSpec struct {
	// RebootOnly always reboots the machine. AllowSoftReboot restarts only
	// userspace where bootc finds that enough (same kernel, initramfs and kernel
	// arguments), and reboots otherwise. The node is drained either way.
	// +kubebuilder:default=RebootOnly
	// +optional
	RebootPolicy RebootPolicy `json:"rebootPolicy,omitempty"`

	// A host that boots a new image, and has not rejoined the cluster this long
	// afterwards, goes back by itself, once. 0 means never. An outage of the API server or the
	// controller looks the same to it, and /var does not go back: think twice on a control plane.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	// +kubebuilder:validation:XValidation:rule="self == 0 || self >= 60",message="must be 0 for none, or at least 60, such as 600"
	// +optional
	WatchdogSeconds int32 `json:"watchdogSeconds,omitempty"`
	// What a drain may do to pods.
	// +kubebuilder:default={}
	// +optional
	Drain DrainSpec `json:"drain,omitzero"`
}

// BlockedPolicy says what happens to a drain that has run out of time.
// +kubebuilder:validation:Enum=Wait;Skip;Force
type BlockedPolicy string

// The policies for a blocked drain.
const (
	BlockedWait  BlockedPolicy = "Wait"
	BlockedSkip  BlockedPolicy = "Skip"
	BlockedForce BlockedPolicy = "Force"
)

// DrainMode says whether a node's pods are evicted before its reboot.
// +kubebuilder:validation:Enum=Evict;None
type DrainMode string

// The modes of a drain.
const (
	DrainEvict DrainMode = "Evict"
	DrainNone  DrainMode = "None"
)

// DrainSpec says what a drain may do to pods.
type DrainSpec struct {
	// None cordons and reboots a node with its pods on it, past their disruption
	// budgets. It is for a cluster of one node.
	// +kubebuilder:default=Evict
	// +optional
	Mode DrainMode `json:"mode,omitempty"`

	// Selects pods that finish by themselves. They are waited for and not evicted,
	// as are pods with an autoscaler's do-not-evict annotation.
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0 || oldSelf.hasValue() && !(has(oldSelf.value().matchLabels) && size(oldSelf.value().matchLabels) > 0 || has(oldSelf.value().matchExpressions) && size(oldSelf.value().matchExpressions) > 0)",message="needs a requirement, such as matchLabels: {app: backup}; any key but matchLabels and matchExpressions is dropped"
	// +optional
	WaitFor *metav1.LabelSelector `json:"waitFor,omitempty"`

	// What happens at rollout.drainTimeoutSeconds. Wait goes on trying. Skip
	// returns the node to service, goes on with others, and comes back later. Force
	// deletes the pods that remain, whatever protects them.
	// +kubebuilder:default=Wait
	// +optional
	OnBlocked BlockedPolicy `json:"onBlocked,omitempty"`

	// Whether pods with an emptyDir are evicted, and lose it. If false, they block the drain.
	// +kubebuilder:default=true
	// +optional
	DeleteEmptyDirData *bool `json:"deleteEmptyDirData,omitempty"`

	// Whether pods with no owner are evicted, though nothing starts them again. If
	// false, they block the drain.
	// +kubebuilder:default=false
	// +optional
	DeleteUnmanagedPods bool `json:"deleteUnmanagedPods,omitempty"`
}
