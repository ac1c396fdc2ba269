package decide

import (
	"bootlace/controller/api/v1alpha1"
)

// This file has the reboot that a person asks for, which changes no image.

// requestedPermit returns the permit for one, unless that is revoked or out of time.
func (f Facts) requestedPermit() *v1alpha1.Permit {
	spec := f.Spec()
	if permit := spec.RebootPermit; permit != nil && permit.ID != "" && permit.ID != spec.RevokedPermit &&
		permit.Action == v1alpha1.ActionReboot && permit.NodeUID == spec.NodeUID && f.Now.Before(f.Skew.deadline(permit)) {
		return permit
	}
	return nil
}

// LivePermit returns the permit of either kind under which the host may reboot now; nil if there is none.
func (f Facts) LivePermit() *v1alpha1.Permit {
	if permit := f.requestedPermit(); permit != nil && permit.Boot == f.Boot.Boot {
		return permit
	}
	if f.permitIsLive() {
		return f.Spec().Permit
	}
	return nil
}

// requestStep first sees to it that the next boot enters the image that the host runs.
func requestStep(f Facts, permit *v1alpha1.Permit) Plan {
	exposed := f.Bootc != nil && f.stageIsOurs() && !f.Bootc.Staged.Locked
	switch {
	case f.Download.Exists:
		return Plan{Action: EndDownload}
	case f.Record.Reboot != RebootRecord{}:
		return Plan{Action: Disarm}
	case exposed && f.Features.CanLockStaged() && f.Record.Download.succeeded():
		return Plan{Action: Lock}
	case exposed:
		return Plan{Action: Discard}
	case nextBootDiffers(f) != "":
		return idle("The host is not rebooted.").degraded(v1alpha1.ReasonRebootBlocked, "The host is not rebooted, since "+nextBootDiffers(f)+".")
	default:
		return askForReboot(f, permit, Plan{State: Note{v1alpha1.ReasonRebooting, "Rebooting, as was asked for."}, Until: f.Skew.deadline(permit)})
	}
}

// nextBootDiffers names what others have prepared. In a pool with no image, that is their business.
func nextBootDiffers(f Facts) string {
	switch staged := f.Bootc.Staged; {
	case !f.Spec().ManageImage || f.Record.Reboot != RebootRecord{}:
		return ""
	case staged != nil && !staged.Locked && !f.stageIsOurs():
		return `someone has staged an image that a reboot would enter. "ostree admin undeploy 0" discards it`
	case f.Bootc.RollbackQueued:
		return `someone has queued a rollback that a reboot would enter. "bootc rollback" calls it off`
	default:
		return ""
	}
}
