package decide

import (
	"fmt"
	"time"

	"bootlace/controller/api/v1alpha1"
)

const (
	// maxReboots is how often systemd is asked under one permit. Asking again is
	// safe, since only the boot that the permit names can be ended.
	maxReboots = 3
	// shutdownTimeout is how long systemd gets to begin shutting down.
	shutdownTimeout = 30 * time.Second
	// blockedPoll looks for the end of someone's lock on shutdown.
	blockedPoll = 5 * time.Second
)

// rebootStep uses a live permit. Arming and rebooting are two steps, so that the
// permit and the staged entry are checked once more between them.
func rebootStep(f Facts) Plan {
	permit, staged := f.Spec().Permit, f.Bootc.Staged
	plan := Plan{
		State: Note{v1alpha1.ReasonRebooting, "Rebooting into " + permit.ImageDigest + "."},
		Until: f.Skew.deadline(permit),
	}
	switch {
	case f.Boot.BlockedBy != "":
	case f.mustArmWatchdog():
		plan.Action = ArmWatchdog
		return plan
	case !f.Record.Reboot.Armed || !f.nextBootIsPermitted():
		plan.Action = Arm
		plan.Soft = permit.AllowSoftReboot && !f.Spec().UseRollback && staged.CanSoftReboot && f.Features.SoftReboot && f.Boot.CountsSoftReboots
		return plan
	}
	return askForReboot(f, permit, plan)
}

// askForReboot is for a host whose next boot is the permitted one.
func askForReboot(f Facts, permit *v1alpha1.Permit, plan Plan) Plan {
	asked := f.Reboots
	switch again := asked.Last.Add(shutdownTimeout); {
	case f.Boot.BlockedBy != "":
		return f.blocked(plan.wakingAt(f.Now.Add(blockedPoll)), permit)
	case asked.Permit != permit.ID:
		plan.Action = Reboot
	case f.Now.Before(again):
		return plan.wakingAt(again)
	case asked.Count < maxReboots:
		plan.Action = Reboot
	default:
		return plan.degraded(v1alpha1.ReasonRebootFailed, fmt.Sprintf(
			"systemd accepted %d requests to reboot, but is not shutting down. That is called off at %s.",
			asked.Count, timestamp(permit.Deadline.Time)))
	}
	return plan
}

// attemptedPermit returns the last permit under which the host set out to boot its image.
// The controller blames an image on no less, so a reboot that could not enter it must not count.
func attemptedPermit(f Facts, plan Plan) string {
	permit, last := f.Spec().Permit, f.Node.Status.AttemptedPermit
	switch {
	case plan.Action.Disruptive():
		return f.LivePermit().ID
	case permit == nil:
		return last
	case last == permit.ID && f.failedToArm(permit):
		return "" // The image could not be made the next to boot.
	case f.reportedShutdownInto(permit):
		return permit.ID
	default:
		return last
	}
}

// failedToArm covers someone else's shutdown too, during which the host cannot be read, and runs no command.
func (f Facts) failedToArm(permit *v1alpha1.Permit) bool {
	sameBoot := f.Boot.Stopping || f.Bootc != nil && permit.Boot == f.Boot.Boot
	return sameBoot && f.Failure.Action == Arm && f.Reboots.Permit != permit.ID
}

// reportedShutdownInto reports whether the status has the permit's boot ending with the image
// unlocked. A daemon that was replaced in mid-reboot may have left no other evidence.
func (f Facts) reportedShutdownInto(permit *v1alpha1.Permit) bool {
	status := f.Node.Status
	return f.Reported() == v1alpha1.ReasonRebooting && status.Boot == permit.Boot && f.Bootc != nil && f.Boot.Boot != permit.Boot &&
		f.permitIsForDesired() && status.Staged.Is(permit.ImageDigest, f.Spec().PlatformDigest) && !status.Staged.Locked
}

func (f Facts) blocked(plan Plan, permit *v1alpha1.Permit) Plan {
	return plan.degraded(v1alpha1.ReasonRebootBlocked, fmt.Sprintf(
		"A lock on shutdown is held by %s. The permit's deadline is %s.", f.Boot.BlockedBy, timestamp(permit.Deadline.Time)))
}

var shuttingDown = Note{v1alpha1.ReasonRebooting, "The host is shutting down."}

// silentSinceAsked returns the permit under which systemd agreed to reboot, if it has been out of reach
// since. A shutdown stops D-Bus before it kills containers, so until the permit's deadline that is no fault.
func silentSinceAsked(f Facts) *v1alpha1.Permit {
	permit := f.requestedPermit()
	if permit == nil && f.permitStands() {
		permit = f.Spec().Permit
	}
	if f.Boot.ID == "" && permit != nil && f.Reboots.Permit == permit.ID && f.Now.Before(f.Skew.deadline(permit)) {
		return permit
	}
	return nil
}

// permitIsForDesired reports whether there is a permit for this Node to boot the desired image.
func (f Facts) permitIsForDesired() bool {
	spec := f.Spec()
	permit, action := spec.Permit, v1alpha1.ActionBootStaged
	if spec.UseRollback {
		action = v1alpha1.ActionBootRollback
	}
	return permit != nil && permit.ID != "" && f.desired() != "" &&
		permit.Action == action &&
		permit.NodeUID == spec.NodeUID &&
		permit.ImageDigest == v1alpha1.DigestOf(f.desired())
}

func (f Facts) permitStands() bool {
	return f.permitIsForDesired() && f.Spec().Permit.ID != f.Spec().RevokedPermit
}

// permitRanOut reports whether the boot that the permit names has passed its
// deadline. The controller revokes a permit at that very moment, so that is no matter.
func (f Facts) permitRanOut() bool {
	return f.permitIsForDesired() && f.Spec().Permit.Boot == f.Boot.Boot && !f.Now.Before(f.Skew.deadline(f.Spec().Permit))
}

// permitIsLive reports whether the host may reboot now.
func (f Facts) permitIsLive() bool {
	spec := f.Spec()
	return f.permitStands() && spec.DesiredImageState == v1alpha1.ImageBooted &&
		spec.Permit.Boot == f.Boot.Boot && f.Now.Before(f.Skew.deadline(spec.Permit))
}

// permitIsSpent reports whether the boot that the permit names has ended. After a
// revoked permit, that was someone else's reboot.
func (f Facts) permitIsSpent() bool { return f.permitStands() && f.Spec().Permit.Boot != f.Boot.Boot }
