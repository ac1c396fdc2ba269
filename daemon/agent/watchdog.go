package agent

import (
	"cmp"
	"context"

	"bootlace/daemon/decide"
	"bootlace/daemon/internal/watchdog"
)

// watchdogView is what is known of the watchdog in this boot.
type watchdogView struct {
	// found is nil if it must be read. One that is not installed stays so, until we change that.
	found *decide.Watchdog
	// fit holds for the staged entry with that root.
	fit  *decide.WatchdogFit
	root string
}

func (a *Agent) watchdog() watchdog.Host { return watchdog.Host{Commands: a.bootc.Commands} }

// observeWatchdog reads an installed one again whenever bootc's status is, since its service changes both.
func (a *Agent) observeWatchdog(ctx context.Context, facts *decide.Facts, status *decide.BootcStatus, reread bool) error {
	v := &a.view.watchdog
	if v.found == nil || v.found.Installed && (reread || v.found.Acting) {
		v.found = nil
		found, err := a.watchdog().Read(ctx)
		if err != nil {
			return err
		}
		v.found = &found
	}
	facts.Watchdog = *v.found
	if spec := facts.Spec(); !spec.Watchdog && (spec.Permit == nil || spec.Permit.WatchdogSeconds == 0) {
		return nil
	}
	if root := cmp.Or(status.Staged, status.Booted).Root; v.fit == nil || v.root != root {
		fit, err := a.watchdog().Fit(ctx, status.Staged)
		if err != nil {
			return err
		}
		v.fit, v.root = &fit, root
	}
	facts.WatchdogFit = *v.fit
	return nil
}

func (a *Agent) changeWatchdog(ctx context.Context, facts decide.Facts, action decide.Action) error {
	a.view.watchdog.found = nil
	switch action {
	case decide.ArmWatchdog:
		return a.watchdog().Arm(ctx, facts.Bootc.Staged.Checksum, facts.Spec().Permit.WatchdogSeconds, facts.WatchdogFit)
	case decide.DisarmWatchdog:
		return a.watchdog().Disarm(ctx)
	default:
		return a.watchdog().Remove(ctx)
	}
}
