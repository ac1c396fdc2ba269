package decide

import "bootlace/controller/api/v1alpha1"

// rollbackStep takes a host back to its rollback deployment, which needs no
// download. bootc has no lock for it, so it is queued only under the permit.
func rollbackStep(f Facts) Plan {
	switch {
	case f.Bootc.Composefs():
		return idle("The host cannot be rolled back.").degraded(v1alpha1.ReasonIncompatible,
			"On composefs, bootc does not reliably say whether a rollback is queued. Run \"bootc rollback\" and reboot by hand.")
	case !f.canRollBack():
		return idle("The desired image is no longer the rollback deployment.")
	default:
		return f.withOverduePermit(Plan{State: Note{v1alpha1.ReasonStaged,
			"The image is the rollback deployment, and waits for a permit to reboot. That also takes /etc back to before the update."}})
	}
}

func (f Facts) canRollBack() bool {
	return f.Spec().UseRollback && !f.Bootc.Composefs() && f.isDesired(f.Bootc.Rollback)
}

// nextBootIsPermitted reports whether a reboot now would enter the permit's image.
func (f Facts) nextBootIsPermitted() bool {
	if f.Spec().UseRollback {
		return f.Bootc.RollbackQueued && f.Bootc.Staged == nil
	}
	return !f.Bootc.Staged.Locked
}

// queuedImageHasFailed reports whether the host has left the image that it was sent to,
// while the boot loader still prefers it: choosing the earlier entry holds for one boot.
// That is ours to fix, also on a host that is leaving. Someone's unlocked stage would take its place.
func (f Facts) queuedImageHasFailed() bool {
	if f.Node == nil || f.Bootc.Staged != nil && !f.Bootc.Staged.Locked {
		return false
	}
	spec, queued := f.Node.Spec, f.Bootc.Rollback.Reported()
	return queued.Is(spec.Previous.ReplacedBy) || spec.Permit != nil && spec.Permit.Boot != f.Boot.Boot && queued.Is(spec.Permit.ImageDigest)
}

// queuedByOthers reports whether the next reboot enters an image that no permit named.
func (f Facts) queuedByOthers() bool {
	return f.Bootc != nil && f.Bootc.RollbackQueued && f.Spec().ManageImage && !f.Spec().UseRollback
}

// etcNotice is a sentence for a host that has come to its image by the rollback deployment.
func (f Facts) etcNotice() string {
	if permit := f.Spec().Permit; permit == nil || permit.Action != v1alpha1.ActionBootRollback || permit.Boot == f.Boot.Boot {
		return ""
	}
	return " It went back by its rollback deployment, which also took /etc back to before the update."
}
