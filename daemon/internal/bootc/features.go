package bootc

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"bootlace/daemon/decide"
	"bootlace/daemon/internal/hostexec"
)

// Probe asks the programs what they can do. Their versions would not tell, since
// distributions backport.
func (c Client) Probe(ctx context.Context, status decide.BootcStatus) (decide.BootcFeatures, error) {
	switchHelp, err := c.run(ctx, "bootc", "switch", "--help")
	if err != nil {
		return decide.BootcFeatures{}, err
	}
	upgradeHelp, err := c.run(ctx, "bootc", "upgrade", "--help")
	if err != nil {
		return decide.BootcFeatures{}, err
	}
	version, err := c.run(ctx, "bootc", "--version")
	if err != nil {
		return decide.BootcFeatures{}, err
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
func parseHelp(switchHelp, upgradeHelp []byte, composefs bool) decide.BootcFeatures {
	showsLock := mentions(upgradeHelp, "--download-only")
	return decide.BootcFeatures{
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
