package decide

import "bootlace/controller/api/v1alpha1"

// BootcStatus is what "bootc status" says of a host. The zero value is a host without bootc.
type BootcStatus struct {
	// Each is nil if the slot is empty.
	Booted, Staged, Rollback *BootcEntry
	// RollbackQueued is whether a reboot that applies nothing staged would enter Rollback.
	RollbackQueued bool
}

// BootcEntry is one deployment.
type BootcEntry struct {
	// Deployment has no Image if the entry was not made from one, or is Incompatible.
	v1alpha1.Deployment
	// Incompatible is whether rpm-ostree has changed it.
	Incompatible bool
	// Local is whether the image came from a file or a local store, and not from a registry.
	Local           bool
	CanSoftReboot   bool
	Signature       Signature
	ComposefsVerity string
	// Checksum is that of its ostree commit, and Root its folder.
	Checksum, Root string
}

// Signature is how bootc was told to verify an image.
type Signature int

// The ways to verify.
const (
	// SignatureDefault applies policy.json, whatever that accepts.
	SignatureDefault Signature = iota
	// SignaturePolicy also refuses a policy.json that accepts everything.
	SignaturePolicy
	// SignatureOther is one that "bootc switch" has no flag to keep, as an ostree remote's.
	SignatureOther
)

// IsBootc reports whether the host runs an image, be it one that was changed
// locally. The document's type cannot tell: it is null on composefs.
func (s BootcStatus) IsBootc() bool {
	return s.Booted != nil && (s.Booted.Image != "" || s.Booted.Incompatible)
}

// Composefs reports whether the host uses bootc's composefs backend, not ostree.
func (s BootcStatus) Composefs() bool { return s.Booted != nil && s.Booted.ComposefsVerity != "" }

// Reported returns the entry as the API shows it: nil if there is no image.
func (e *BootcEntry) Reported() *v1alpha1.Deployment {
	if e == nil || e.Image == "" {
		return nil
	}
	deployment := e.Deployment
	return &deployment
}

// BootcFeatures is what a host's bootc and ostree can do on its backend.
type BootcFeatures struct {
	// Version is bootc's, for people to read.
	Version string
	// SwitchLocked is "switch --download-only", which stages and locks in one step.
	SwitchLocked bool
	// OstreeLock is "ostree admin lock-finalization", which needs no network.
	OstreeLock bool
	// UpgradeLock is an "upgrade --download-only" that locks what is already staged.
	UpgradeLock bool
	// ShowsLock is whether status has downloadOnly, and upgrade --from-downloaded.
	ShowsLock bool
	// SoftReboot is an "upgrade --soft-reboot" that prepares and does not reboot.
	SoftReboot bool
}

// CanLock reports whether a download can end up locked.
func (f BootcFeatures) CanLock() bool { return f.SwitchLocked || f.CanLockStaged() }

// CanLockStaged reports whether an entry that is already staged can be locked.
func (f BootcFeatures) CanLockStaged() bool { return f.OstreeLock || f.UpgradeLock }

// LocksAfterStaging reports whether a download is staged unlocked, and locked by a second command.
func (f BootcFeatures) LocksAfterStaging() bool { return !f.SwitchLocked && f.CanLockStaged() }
