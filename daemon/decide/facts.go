// Package decide chooses the daemon's next step, and the status that explains
// it, by pure functions.
package decide

import (
	"time"

	"bootlace/controller/api/v1alpha1"
)

// Facts is all that a decision rests on.
type Facts struct {
	// Now is by the host's clock, as are all times but those in Node.
	Now  time.Time
	Skew Skew
	// Node is nil if the host has no BootcNode.
	Node *v1alpha1.BootcNode

	// Boot is the zero value if systemd cannot be reached.
	Boot Boot
	// Unreadable is why a part of the host could not be read.
	Unreadable string
	// Denied is whether SELinux is the cause of that. SELinux is empty if the mode was not read.
	Denied  bool
	SELinux v1alpha1.SELinuxMode
	Record  Record
	// Timer is bootc's update timer, and Download the unit that runs "bootc switch".
	Timer, Download Unit
	// BootChecks is greenboot's unit.
	BootChecks Unit
	Causes     Causes
	// Watchdog was read with Bootc, and so was WatchdogFit if the spec asks for one.
	Watchdog    Watchdog
	WatchdogFit WatchdogFit
	// Progress is nil unless a Download runs, and has said how far it is.
	Progress *v1alpha1.DownloadProgress
	// Bootc was read in this boot. It is nil while there is a Download, and if it is Unreadable.
	Bootc    *BootcStatus
	Features BootcFeatures

	// Credentials are those in force, or nil if that is not known.
	Credentials      *CredentialHashes
	CredentialsError string
	// KubeletUnrestored is whether the kubelet's file may still hold entries of ours.
	KubeletUnrestored bool

	// Reboots and Failure are only in the daemon's memory. Losing them costs one early retry.
	Reboots Reboots
	Failure Failure
}

// CredentialHashes identifies the pool's pull secret, the global one, a CA bundle and proxy
// settings. An empty hash is none.
type CredentialHashes struct {
	PullSecret string `json:"pullSecret,omitempty"`
	Global     string `json:"global,omitempty"`
	TrustedCA  string `json:"trustedCA,omitempty"`
	Proxy      string `json:"proxy,omitempty"`
}

// HashesOf returns what a spec asks for.
func HashesOf(spec v1alpha1.BootcNodeSpec) CredentialHashes {
	hashes := CredentialHashes{Global: spec.GlobalPullSecretHash(), TrustedCA: spec.TrustedCAHash, Proxy: spec.ProxyHash}
	if spec.PullSecretRef != nil {
		hashes.PullSecret = spec.PullSecretHash
	}
	return hashes
}

// Record is what the daemon has done to the host, noted there before it does it.
// It lasts as long as /run does, and so do the changes that it lists.
type Record struct {
	Timer    TimerRecord    `json:"timer,omitzero"`
	Download DownloadRecord `json:"download,omitzero"`
	Reboot   RebootRecord   `json:"reboot,omitzero"`
	// Unapproved is set if this boot entered a new image without a permit.
	Unapproved UnapprovedRecord `json:"unapproved,omitzero"`
	// Untidy is whether bootc may have left layers, or its request for a reboot, from work that was undone.
	Untidy bool `json:"untidy,omitempty"`
}

// TimerRecord is how bootc's update timer was before we silenced it.
type TimerRecord struct {
	Taken     bool `json:"taken"`
	WasActive bool `json:"wasActive"`
	WasMasked bool `json:"wasMasked"`
	// Silenced is whether we got as far as masking it. The unit cannot tell: an
	// older systemd ignores the mask if the unit's file is in /etc.
	Silenced bool `json:"silenced"`
}

// DownloadRecord is the image that we are staging. A staged entry with this
// reference is ours.
type DownloadRecord struct {
	Image string `json:"image"`
	// Credentials are those with which the latest attempt began.
	Credentials CredentialHashes `json:"credentials"`
	StartedAt   time.Time        `json:"startedAt"`
	// EndedAt is zero until the latest attempt is known to have ended.
	EndedAt time.Time `json:"endedAt,omitzero"`
	// Attempts counts those that have ended, and Error is how the last of them failed.
	Attempts int    `json:"attempts"`
	Error    string `json:"error,omitempty"`
	// OutOfSpace is whether that was for want of disk space.
	OutOfSpace bool `json:"outOfSpace,omitempty"`
	// Throttled is whether it was because the registry is overloaded.
	Throttled bool `json:"throttled,omitempty"`
}

// RebootRecord is the permit for which the staged entry may be unlocked, or the
// rollback deployment queued.
type RebootRecord struct {
	Permit string        `json:"permit"`
	Boot   v1alpha1.Boot `json:"boot"`
	// Soft is whether /run/nextroot may be prepared.
	Soft bool `json:"soft"`
	// Rollback is whether the rollback deployment may be queued.
	Rollback bool `json:"rollback,omitempty"`
	// Armed is whether only the reboot itself is left to do.
	Armed bool `json:"armed"`
}

// UnapprovedRecord is a boot that no permit allowed, and the desiredImage at that time.
type UnapprovedRecord struct {
	Boot         v1alpha1.Boot `json:"boot"`
	DesiredImage string        `json:"desiredImage"`
}

// Reboots counts the requests for a reboot that systemd accepted under one permit.
type Reboots struct {
	Permit string
	Count  int
	Last   time.Time
}

// Failure is an action that failed Count times in a row.
type Failure struct {
	Action Action
	Error  string
	Count  int
	Last   time.Time
}

// Leaving reports whether all that is ours must go from the host.
func (f Facts) Leaving() bool { return f.Node == nil || f.Node.Spec.ReleaseRequestedAt != nil }

// Released reports whether the status answers the present spec by saying that
// nothing of ours is left on the host.
func (f Facts) Released() bool {
	return f.Leaving() && f.Reported() == v1alpha1.ReasonReleased &&
		f.Node.Status.ObservedGeneration == f.Node.Generation && f.Node.Status.KubeletCredentials.State == ""
}

// PodIsGoing reports whether the daemon's pod may be removed at any moment. The
// controller deletes a released BootcNode without waiting for that.
func (f Facts) PodIsGoing() bool { return f.Node == nil || f.Released() }

// NotBootc reports whether the host is known not to use bootc.
func (f Facts) NotBootc() bool { return f.Bootc != nil && !f.Bootc.IsBootc() }

// Spec returns what is asked of the host, which is nothing once it is leaving.
func (f Facts) Spec() v1alpha1.BootcNodeSpec {
	if f.Leaving() {
		return v1alpha1.BootcNodeSpec{}
	}
	return f.Node.Spec
}

// Reported returns the activity in the BootcNode's status, or "".
func (f Facts) Reported() string {
	if f.Node == nil {
		return ""
	}
	return f.Node.Status.Activity()
}

// wasStaging reports whether the status has a download of ours, be it one that a shutdown cut short.
func (f Facts) wasStaging() bool {
	return f.Reported() == v1alpha1.ReasonStaging || f.Node.Status.Download != nil
}

// desired returns the image that the host should have, or "".
func (f Facts) desired() string {
	if spec := f.Spec(); spec.ManageImage {
		return spec.DesiredImage
	}
	return ""
}

func (f Facts) isDesired(entry *BootcEntry) bool {
	return f.desired() != "" && entry.Reported().Is(v1alpha1.DigestOf(f.desired()), f.Spec().PlatformDigest)
}

func (f Facts) stageIsOurs() bool {
	staged := f.Bootc.Staged
	return staged != nil && staged.Image != "" && staged.Image == f.Record.Download.Image
}

// credentialsReady reports whether the host has the credentials that it should.
func (f Facts) credentialsReady() bool {
	return f.CredentialsError == "" && f.Credentials != nil && *f.Credentials == HashesOf(f.Spec())
}

// succeeded reports whether the latest attempt ran to a good end. A failed one
// can leave its entry staged, without the images that are bound to it.
func (d DownloadRecord) succeeded() bool { return !d.EndedAt.IsZero() && d.Error == "" }
