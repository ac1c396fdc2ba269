package decide

import (
	"bootlace/controller/api/v1alpha1"
)

// Watchdog is what a host has of one.
type Watchdog struct {
	// Installed is whether any of its files is there.
	Installed bool
	// Armed is the checksum of the deployment that it would go back from; empty for none.
	Armed string
	// Fired is whether it has set out to go back, and Acting whether it is still at that.
	Fired, Acting bool
}

// WatchdogFit is how its units can reach the next deployment.
type WatchdogFit struct {
	// TransientEtc means that no file in /etc does. BuiltIn means that the image has them.
	TransientEtc, BuiltIn bool
}

// unprotected says why the host can have no watchdog; empty if it can.
func (f Facts) unprotected() string {
	switch {
	case f.Bootc.Composefs():
		return "bootc uses its composefs backend"
	case f.BootChecks.Active || f.BootChecks.Exit != nil:
		return "greenboot checks its boots, and goes back by itself"
	case f.WatchdogFit.TransientEtc && !f.WatchdogFit.BuiltIn:
		return "its /etc is transient, and its image does not have the watchdog's units"
	default:
		return ""
	}
}

// mustArmWatchdog is for a live permit.
func (f Facts) mustArmWatchdog() bool {
	return f.Spec().Permit.WatchdogSeconds > 0 && !f.Spec().UseRollback && f.unprotected() == "" && f.Watchdog.Armed != f.Bootc.Staged.Checksum
}

// watchdogStep is Wait for a watchdog that still has a purpose.
func watchdogStep(f Facts) Action {
	switch {
	case !f.Watchdog.Installed || f.Bootc == nil || f.watchdogServes():
		return Wait
	case f.Watchdog.Armed != "":
		return DisarmWatchdog
	default:
		return RemoveWatchdog
	}
}

// watchdogServes keeps one that has fired as the evidence of that, until the attempt is over.
func (f Facts) watchdogServes() bool {
	switch permit := f.Spec().Permit; {
	case f.Watchdog.Acting:
		return true
	case permit == nil || permit.WatchdogSeconds == 0:
		return false
	case f.permitIsLive():
		return true
	case f.Watchdog.Fired:
		return f.FellBack() || f.Bootc.RollbackQueued
	default:
		onTrial := permit.Boot != f.Boot.Boot && f.Bootc.Booted != nil && f.Watchdog.Armed == f.Bootc.Booted.Checksum
		return onTrial && f.Spec().Rejoined != permit.ID
	}
}

// watchdogState returns the Watchdog condition, which has no reason unless the pool wants one.
func watchdogState(f Facts) Note {
	switch w := f.Watchdog; {
	case w.Armed != "" || w.Acting || w.Fired && f.Bootc.RollbackQueued:
		return Note{v1alpha1.ReasonArmed, "The host goes back by itself, unless the controller sees its Node Ready in time."}
	case !f.Spec().Watchdog || f.NotBootc():
		return Note{}
	case f.unprotected() != "":
		return Note{v1alpha1.ReasonUnprotected, f.unprotected()}
	default:
		return Note{Reason: v1alpha1.ReasonAvailable}
	}
}
