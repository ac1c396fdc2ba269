package v1alpha1

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BootcNodeStatus is the daemon's report on its host.
type BootcNodeStatus struct {
	// The generation of the spec that this status answers.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// The boot in which booted, staged and rollback were read.
	// +optional
	Boot Boot `json:"boot,omitzero"`

	// When that boot began, by the host's clock.
	// +optional
	BootedAt *metav1.Time `json:"bootedAt,omitempty"`

	// The image that the host runs.
	// +optional
	Booted *Deployment `json:"booted,omitempty"`

	// The image that is downloaded and waits for a reboot.
	// +optional
	Staged *Deployment `json:"staged,omitempty"`

	// The image that the host ran before.
	// +optional
	Rollback *Deployment `json:"rollback,omitempty"`

	// The ID of the last permit under which the daemon began a reboot.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	AttemptedPermit string `json:"attemptedPermit,omitempty"`

	// Why the host came back on another image than its permit named, if it can tell.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	FallbackCause string `json:"fallbackCause,omitempty"`

	// The host's last reboots, newest first.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=5
	// +optional
	Reboots []Reboot `json:"reboots,omitempty"`
	// Why a reboot without a permit for an image would change the host's image, if it would.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	NextBootDiffers string `json:"nextBootDiffers,omitempty"`
	// The tag that the host followed before its pool moved it to a digest.
	// +optional
	Followed FollowedTag `json:"followed,omitzero"`

	// The host's bootc, and its SELinux mode.
	// +optional
	Host HostInfo `json:"host,omitzero"`

	// How far the download has come, while one runs and bootc reports on it.
	// +optional
	Download *DownloadProgress `json:"download,omitempty"`

	// Whether the last download failed because the registry is overloaded.
	// +optional
	Throttled bool `json:"throttled,omitempty"`

	// The hash of the pull secret that is in force on the host.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	PullSecretHash string `json:"pullSecretHash,omitempty"`

	// The hash of the global pull secret that is in force for bootc.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	GlobalPullSecretHash string `json:"globalPullSecretHash,omitempty"`

	// The hash of the CA bundle that is in force on the host.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	TrustedCAHash string `json:"trustedCAHash,omitempty"`

	// The hash of the proxy settings that are in force on the host.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	ProxyHash string `json:"proxyHash,omitempty"`

	// The kubelet's config.json, while any entry of ours is in it or should be.
	// +optional
	KubeletCredentials KubeletCredentialsStatus `json:"kubeletCredentials,omitzero"`

	// Idle says what the daemon is doing, Degraded what is wrong, and CanLock
	// whether the host can keep a stray reboot from applying a staged image.
	// BootHealthy is greenboot's verdict on this boot, where greenboot runs.
	// Watchdog says whether the host can go back by itself, if its pool wants that.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Activity returns the reason of the Idle condition, with Draining as Staged; "" if there is none.
func (s *BootcNodeStatus) Activity() string {
	switch idle := meta.FindStatusCondition(s.Conditions, ConditionIdle); {
	case idle == nil:
		return ""
	case idle.Reason == ReasonDraining:
		return ReasonStaged
	default:
		return idle.Reason
	}
}

// DownloadProgress counts the layers that the host did not have before.
type DownloadProgress struct {
	// The bytes that have arrived.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000000
	Bytes int64 `json:"bytes"`

	// The bytes that there are to fetch.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000000
	TotalBytes int64 `json:"totalBytes"`
}

// Deployment is an image that is installed on a host.
type Deployment struct {
	// The reference that bootc was given.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^\P{Cc}*$`
	Image string `json:"image"`

	// The digest of the image's manifest; within an index, that of the host's platform.
	// +kubebuilder:validation:MaxLength=135
	// +kubebuilder:validation:Pattern=`^[\w:]*$`
	ImageDigest string `json:"imageDigest"`

	// The image's version label.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^\P{Cc}*$`
	// +optional
	Version string `json:"version,omitempty"`

	// Whether a reboot without a permit would leave this staged image unapplied.
	// +optional
	Locked bool `json:"locked,omitempty"`
}

// Is reports whether the deployment is the image with one of the digests. bootc
// reports a platform's digest, and shows that of an index only in the reference.
// A nil deployment is no image, and an empty digest matches nothing.
func (d *Deployment) Is(digests ...string) bool {
	if d == nil {
		return false
	}
	for _, digest := range digests {
		if digest != "" && (digest == d.ImageDigest || digest == DigestOf(d.Image)) {
			return true
		}
	}
	return false
}

// DigestOf returns the digest in an image reference, or "" if it has none.
func DigestOf(reference string) string {
	_, digest, _ := strings.Cut(reference, "@")
	return digest
}

// Condition types of a BootcNode, beside ConditionDegraded.
const (
	ConditionIdle        = "Idle"
	ConditionCanLock     = "CanLock"
	ConditionBootHealthy = "BootHealthy"
	ConditionWatchdog    = "Watchdog"
)

// Reasons of a BootcNode's Idle condition.
const (
	// ReasonIdle means that there is nothing to do, or nothing that can be done.
	ReasonIdle = "Idle"
	// ReasonStaging means that the desired image is downloading, or about to.
	ReasonStaging = "Staging"
	// ReasonStaged means that the desired image is on the host, and locked if it can be.
	ReasonStaged = "Staged"
	// ReasonDraining is ReasonStaged while the node's pods are being moved away.
	ReasonDraining = "Draining"
	// ReasonRebooting means that the host is going down, or may do so at any moment.
	ReasonRebooting = "Rebooting"
	// ReasonReleased means that nothing of ours is left on the host. It keeps the image that it runs.
	ReasonReleased = "Released"
)

// Reasons of a BootcNode's Degraded condition, beside ReasonHealthy.
const (
	ReasonNotBootc         = "NotBootc"
	ReasonIncompatible     = "Incompatible"
	ReasonHostError        = "HostError"
	ReasonCredentialsError = "CredentialsError"
	ReasonStagingFailed    = "StagingFailed"
	ReasonDrainTimeout     = "DrainTimeout"
	ReasonRebootFailed     = "RebootFailed"
	ReasonFellBack         = "FellBack"
	ReasonUnapprovedBoot   = "UnapprovedBoot"
	ReasonSELinuxDenied    = "SELinuxDenied"
	ReasonRebootBlocked    = "RebootBlocked"
	ReasonRollbackQueued   = "RollbackQueued"
)

// Reasons of a BootcNode's CanLock condition.
const (
	ReasonLockSupported   = "LockSupported"
	ReasonLockUnsupported = "LockUnsupported"
)

// Reasons of a BootcNode's BootHealthy condition.
const (
	ReasonChecksRunning = "ChecksRunning"
	ReasonChecksPassed  = "ChecksPassed"
	ReasonChecksFailed  = "ChecksFailed"
)

// Reasons of a BootcNode's Watchdog condition.
const (
	ReasonAvailable   = "Available"
	ReasonArmed       = "Armed"
	ReasonUnprotected = "Unprotected"
)
