package bootc

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"bootlace/daemon/internal/hostexec"
)

// Features is what a host's bootc and ostree can do on its backend.
type Features struct {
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
func (f Features) CanLock() bool { return f.SwitchLocked || f.CanLockStaged() }

// CanLockStaged reports whether an entry that is already staged can be locked.
func (f Features) CanLockStaged() bool { return f.OstreeLock || f.UpgradeLock }

// LocksAfterStaging reports whether a download is staged unlocked, and locked by a second command.
func (f Features) LocksAfterStaging() bool { return !f.SwitchLocked && f.CanLockStaged() }

// Probe asks the programs what they can do. Their versions would not tell, since
// distributions backport.
func (c Client) Probe(ctx context.Context, status Status) (Features, error) {
	switchHelp, err := c.run(ctx, "bootc", "switch", "--help")
	if err != nil {
		return Features{}, err
	}
	upgradeHelp, err := c.run(ctx, "bootc", "upgrade", "--help")
	if err != nil {
		return Features{}, err
	}
	version, err := c.run(ctx, "bootc", "--version")
	if err != nil {
		return Features{}, err
	}
	features := parseHelp(switchHelp, upgradeHelp, status.Composefs())
	features.Version = string(versionNumber.Find(version))
	if status.Composefs() {
		return features, nil
	}
	_, err = c.run(ctx, "ostree", "admin", "lock-finalization", "--help")
	features.OstreeLock = err == nil
	if refusal, ok := errors.AsType[*hostexec.Error](err); ok && refusal.Exit != nil && !refusal.Exit.Killed {
		return features, nil
	}
	return features, err
}

// parseHelp reads what bootc's own help tells.
func parseHelp(switchHelp, upgradeHelp []byte, composefs bool) Features {
	showsLock := mentions(upgradeHelp, "--download-only")
	return Features{
		SwitchLocked: mentions(switchHelp, "--download-only"),
		ShowsLock:    showsLock,
		UpgradeLock:  showsLock && !composefs,
		SoftReboot:   mentions(upgradeHelp, "--soft-reboot") && !composefs,
	}
}

var (
	longFlag      = regexp.MustCompile(`--[a-z][-a-z0-9]*`)
	versionNumber = regexp.MustCompile(`\d[\w.+~-]{0,63}`)
)

// mentions does not take a longer flag for the one that it begins with.
func mentions(help []byte, flag string) bool {
	return slices.Contains(longFlag.FindAllString(string(help), -1), flag)
}
