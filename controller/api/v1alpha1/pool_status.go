package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BootcNodePoolStatus is the controller's report on a pool.
type BootcNodePoolStatus struct {
	// The generation of the spec that this status describes; -1 before the first report.
	// +kubebuilder:validation:Minimum=-1
	// +kubebuilder:validation:Maximum=1000000000000
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// The digest that the nodes are moving to, or run.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	TargetDigest string `json:"targetDigest,omitempty"`

	// The image.ref that targetDigest was resolved from.
	// +kubebuilder:validation:MaxLength=512
	// +optional
	TargetRef string `json:"targetRef,omitempty"`

	// The images within targetDigest, if that is a multi-platform index.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	TargetPlatforms []PlatformDigest `json:"targetPlatforms,omitempty"`

	// Why the last attempt to resolve image.ref failed, if it did.
	// +optional
	ResolutionFailure ResolutionFailure `json:"resolutionFailure,omitzero"`

	// The last target that all nodes, held ones aside, were seen to run.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	DeployedDigest string `json:"deployedDigest,omitempty"`

	// A new digest behind the tag that waits for image.approvedDigest.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	AvailableDigest string `json:"availableDigest,omitempty"`

	// Digests that failed and were rolled back. None is tried again until the
	// bootc.dev/retry annotation has a new value.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=256
	// +optional
	RejectedDigests []string `json:"rejectedDigests,omitempty"`

	// Digests that nodes failed on. No pool that comes after this one takes them, until the same.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=256
	// +optional
	FailedDigests []string `json:"failedDigests,omitempty"`

	// Digests that the pool has completed, soak included, on at least one node; oldest
	// first. A pool that comes after this one, on the same reference, takes no other.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=256
	// +optional
	CompletedDigests []string `json:"completedDigests,omitempty"`

	// The digests that image.ref has resolved to, and what is known of each.
	// +optional
	Seen SeenImages `json:"seen,omitzero"`

	// The emergency that is in force.
	// +optional
	Expedite Expedite `json:"expedite,omitzero"`

	// When drains may next start, while windows or freezes keep them from it.
	// +optional
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`

	// The last ten rollouts, newest first.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	// +optional
	History []Rollout `json:"history,omitempty"`
	// The last things that people have done to the pool and its nodes, newest first.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=40
	// +optional
	Actions []Action `json:"actions,omitempty"`
	// The actions that are in force, as a verb and its subject. By this list the controller notices the next.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=1024
	// +optional
	InForce []string `json:"inForce,omitempty"`

	// Whether a newer digest waits, or any node, held ones aside, has yet to
	// move to targetDigest.
	// +optional
	UpdateAvailable bool `json:"updateAvailable"`

	// Nodes that belong to the pool.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	NodeCount int32 `json:"nodeCount"`

	// Nodes that run the target.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	UpdatedCount int32 `json:"updatedCount"`

	// Nodes that are downloading the target, draining, rebooting or returning. One that only waits is not counted.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	UpdatingCount int32 `json:"updatingCount"`

	// Nodes that need attention. The Degraded condition names them.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	DegradedCount int32 `json:"degradedCount"`

	// The version of each source Secret that all nodes were last seen to use. Wait
	// for that of your own edit before revoking the old password.
	// +optional
	SyncedSecrets SyncedSecrets `json:"syncedSecrets,omitzero"`

	// The last value of the bootc.dev/refresh annotation that was acted on.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	LastHandledRefresh string `json:"lastHandledRefresh,omitempty"`

	// The last value of the bootc.dev/retry annotation that was acted on.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	LastHandledRetry string `json:"lastHandledRetry,omitempty"`

	// The fields that the spec sets. An older release's CRD drops those that it
	// lacks, and by this list its controller notices.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=256
	// +optional
	SpecFields []string `json:"specFields,omitempty"`

	// UpToDate says whether all nodes run the target, or what the pool waits for.
	// Degraded says what is wrong, and CredentialsSynced how many nodes use the
	// current credentials. Reconciling is true while waiting will help,
	// and Stalled while a person must act.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ResolutionFailure is an unbroken run of failed attempts to resolve a reference.
type ResolutionFailure struct {
	// The reference.
	// +kubebuilder:validation:MaxLength=512
	Ref string `json:"ref"`

	// When the first of them failed.
	Since metav1.Time `json:"since"`

	// The kind of the last one's fault.
	Fault RegistryFault `json:"fault"`

	// Its cause.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
}

// RegistryFault says what it takes for a registry to answer.
// +kubebuilder:validation:Enum=Passing;Refused;Lasting
type RegistryFault string

// The kinds of fault.
const (
	// FaultPassing may end by itself, as a timeout or a 503 does.
	FaultPassing RegistryFault = "Passing"
	// FaultRefused is a 401 or a 403.
	FaultRefused RegistryFault = "Refused"
	// FaultLasting is any other that needs a person, such as a 404 or an unknown CA.
	FaultLasting RegistryFault = "Lasting"
)

// Outcome is how a rollout ended.
// +kubebuilder:validation:MaxLength=64
type Outcome string

// The outcomes of a rollout.
const (
	OutcomeInProgress Outcome = "InProgress"
	OutcomeCompleted  Outcome = "Completed"
	OutcomeHalted     Outcome = "Halted"
	OutcomeRolledBack Outcome = "RolledBack"
	OutcomeSuperseded Outcome = "Superseded"
	OutcomeRejected   Outcome = "Rejected"
)

// Rollout is one attempt to move a pool to a digest.
type Rollout struct {
	// The image, by digest.
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image"`

	// Its version label, once a node has reported it.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Version string `json:"version,omitempty"`

	// When it became the target.
	StartedAt metav1.Time `json:"startedAt"`

	// When it reached its outcome.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`

	// InProgress, Completed, Halted, RolledBack, Superseded by another target, or Rejected by a person.
	Outcome Outcome `json:"outcome"`

	// Whether it went back from a rejected image.
	// +optional
	Rollback bool `json:"rollback,omitempty"`

	// The reason for the emergency under which it ran, if any.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Expedited string `json:"expedited,omitempty"`

	// The nodes that failed, and how; or why it was rejected.
	// +kubebuilder:validation:MaxLength=32768
	// +optional
	Message string `json:"message,omitempty"`
}

// PlatformDigest is one Linux image within a multi-platform index.
type PlatformDigest struct {
	// The processor architecture, as Go and Kubernetes name it: amd64, arm64.
	// +kubebuilder:validation:MaxLength=64
	Architecture string `json:"architecture"`

	// The digest of that architecture's manifest, which is what bootc reports.
	// +kubebuilder:validation:MaxLength=256
	Digest string `json:"digest"`
}

// Condition types of a pool. ConditionDegraded is also a BootcNode's.
const (
	ConditionUpToDate    = "UpToDate"
	ConditionDegraded    = "Degraded"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)

// Reasons of a pool's UpToDate condition. While a fault stops the rollout, it
// has that fault's reason instead.
const (
	ReasonAllUpdated          = "AllUpdated"
	ReasonNodesHeld           = "NodesHeld"
	ReasonNoNodes             = "NoNodes"
	ReasonNoImage             = "NoImage"
	ReasonResolving           = "Resolving"
	ReasonRolloutInProgress   = "RolloutInProgress"
	ReasonRebootInProgress    = "RebootInProgress"
	ReasonPaused              = "Paused"
	ReasonAwaitingApproval    = "AwaitingApproval"
	ReasonWaitingForAge       = "WaitingForAge"
	ReasonDigestRejected      = "DigestRejected"
	ReasonWaitingForSignature = "WaitingForSignature"
	ReasonWaitingForWindow    = "WaitingForWindow"
	ReasonWaitingForPool      = "WaitingForPool"
	ReasonSoaking             = "Soaking"
	ReasonWaitingForPods      = "WaitingForPods"
	ReasonWaitingForQuorum    = "WaitingForQuorum"
	ReasonDrainBlocked        = "DrainBlocked"
	ReasonWaitingForBudget    = "WaitingForBudget"
	ReasonWaitingForNodes     = "WaitingForNodes"
	ReasonDeleting            = "Deleting"
)

// Reasons of a pool's Degraded condition. ReasonHealthy is also a BootcNode's.
const (
	ReasonHealthy            = "Healthy"
	ReasonRolloutHalted      = "RolloutHalted"
	ReasonRolledBack         = "RolledBack"
	ReasonInvalidSpec        = "InvalidSpec"
	ReasonSecretError        = "SecretError"
	ReasonTrustedCAError     = "TrustedCAError"
	ReasonProxyError         = "ProxyError"
	ReasonCopyError          = "CopyError"
	ReasonHookError          = "HookError"
	ReasonTagResolutionError = "TagResolutionError"
	ReasonSignatureError     = "SignatureError"
	ReasonImageMissing       = "ImageMissing"
	ReasonLedgerError        = "LedgerError"
	ReasonControllerError    = "ControllerError"
	ReasonNodeConflict       = "NodeConflict"
	ReasonNodeDegraded       = "NodeDegraded"
)
