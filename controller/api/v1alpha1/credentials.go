package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KubeletRestart says how a kubelet comes to use new credentials.
// +kubebuilder:validation:Enum=Auto;Rolling;Never
type KubeletRestart string

// The ways in which a kubelet comes to use new credentials.
const (
	KubeletRestartAuto    KubeletRestart = "Auto"
	KubeletRestartRolling KubeletRestart = "Rolling"
	KubeletRestartNever   KubeletRestart = "Never"
)

// GlobalPullSecretSpec opts a pool in to the cluster-wide registry credentials.
type GlobalPullSecretSpec struct {
	// Keeps the credentials that the chart's globalPullSecret names in the
	// kubelet's config.json on each node, where every pod's image pull finds them.
	// They also serve the OS image, below pullSecretRef. Editing either Secret
	// rewrites the file within seconds, with no reboot. Turning this off restores
	// the file. Do not enable it where another program owns that file.
	// +kubebuilder:default=false
	// +optional
	Enabled bool `json:"enabled,omitempty"`

	// A kubelet reads the file again within five minutes, or when it restarts. Before
	// Kubernetes 1.35, a restart takes each pod that has a probe out of its Service for
	// a moment. Auto restarts a kubelet only where no pod would notice. Rolling always
	// does, and counts the node against maxUnavailable until those pods are Ready. Never waits.
	// +kubebuilder:default=Auto
	// +optional
	KubeletRestart KubeletRestart `json:"kubeletRestart,omitempty"`
}

// SyncedSecrets has the version of each source Secret that all of a pool's nodes
// were last seen to use.
type SyncedSecrets struct {
	// The pool's pullSecretRef.
	// +optional
	Pool SecretVersion `json:"pool,omitzero"`

	// The chart's globalPullSecret.secretRef.
	// +optional
	Platform SecretVersion `json:"platform,omitzero"`

	// The chart's globalPullSecret.additionalSecretRef.
	// +optional
	Additional SecretVersion `json:"additional,omitzero"`
}

// SecretVersion is one version of a Secret.
type SecretVersion struct {
	SecretReference `json:",inline"`

	// The Secret's metadata.resourceVersion.
	// +kubebuilder:validation:MaxLength=256
	ResourceVersion string `json:"resourceVersion"`
}

// KubeletCredentialsSpec asks a host to keep the global pull secret for its kubelet.
type KubeletCredentialsSpec struct {
	// The keyed hash of the entry in bootc-global-pull-secret, by which the daemon knows
	// that its mount is current.
	// +kubebuilder:validation:MaxLength=256
	Hash string `json:"hash"`

	// The pool's bootc.dev/retry value. A new one lets the daemon try again what
	// it has given up on.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Retry string `json:"retry,omitempty"`
}

// KubeletCredentialsState is how far a host has got with the global pull secret.
// +kubebuilder:validation:Enum=Waiting;Written;InUse;FileError;Contested;RestartFailed
type KubeletCredentialsState string

// The states of a kubelet's credentials.
const (
	// KubeletWaiting means that the credentials have not reached the daemon's mount.
	KubeletWaiting KubeletCredentialsState = "Waiting"
	// KubeletWritten means that the file has them, but the kubelet may not yet.
	KubeletWritten KubeletCredentialsState = "Written"
	// KubeletInUse means that the kubelet has restarted since, or its cache has run out.
	KubeletInUse KubeletCredentialsState = "InUse"
	// KubeletFileError means that the file cannot be read, parsed or written.
	KubeletFileError KubeletCredentialsState = "FileError"
	// KubeletContested means that another program keeps rewriting the file.
	KubeletContested KubeletCredentialsState = "Contested"
	// KubeletRestartFailed means that the kubelet would not run, and has its old file back.
	KubeletRestartFailed KubeletCredentialsState = "RestartFailed"
)

// KubeletCredentialsStatus is the daemon's report on the kubelet's config.json.
type KubeletCredentialsStatus struct {
	// The spec.kubeletCredentials that this status is about. Unset while the file
	// is being restored.
	// +optional
	Answers KubeletCredentialsSpec `json:"answers,omitzero"`

	// Where those credentials stand.
	State KubeletCredentialsState `json:"state"`

	// What is wrong, in the states FileError, Contested and RestartFailed.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Message string `json:"message,omitempty"`

	// In the state Written, when the kubelet's cache runs out, by the host's clock.
	// +optional
	InUseAt *metav1.Time `json:"inUseAt,omitempty"`

	// The ID of a permit under which the kubelet is being restarted now.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Restarting string `json:"restarting,omitempty"`

	// The ID of the last permit that the daemon is done with, whatever came of it.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	HandledPermit string `json:"handledPermit,omitempty"`

	// When the kubelet was last restarted under that permit, by the host's clock.
	// Unset if it needed no restart.
	// +optional
	RestartedAt *metav1.Time `json:"restartedAt,omitempty"`
}

// ConditionCredentialsSynced is a pool's: whether all its nodes use the current credentials.
const ConditionCredentialsSynced = "CredentialsSynced"

// Reasons of the CredentialsSynced condition, beside ReasonSecretError.
const (
	ReasonAllSynced     = "AllSynced"
	ReasonNoCredentials = "NoCredentials"
	ReasonSyncing       = "Syncing"
	ReasonNotConfigured = "NotConfigured"
	ReasonLoginRefused  = "LoginRefused"
	ReasonSyncFailed    = "SyncFailed"
)
