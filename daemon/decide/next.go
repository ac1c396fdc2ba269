package decide

import (
	"fmt"

	"bootlace/controller/api/v1alpha1"
)

// Next returns the one step to take now. The caller takes it, looks at the host
// again, and asks again, until the answer is Wait.
func Next(f Facts) Plan {
	plan := nextStep(f)
	if plan.Action != Wait && plan.Action == f.Failure.Action {
		plan = retryStep(f, plan)
	}
	if plan.Problem.Reason == "" {
		plan.Problem = lesserProblem(f)
	}
	return plan
}

func nextStep(f Facts) Plan {
	switch asked := silentSinceAsked(f); {
	case f.Boot.Stopping:
		return Plan{State: shuttingDown}
	case asked != nil:
		return Plan{State: shuttingDown, Until: f.Skew.deadline(asked)}
	case f.Unreadable != "" && !canLeaveBlind(f):
		if f.Boot.ID != "" && f.Spec().ManageImage && timerCanFire(f) {
			return Plan{Action: SilenceTimer} // Its own download may be what keeps bootc from answering.
		}
		if f.Denied {
			return stalled(f).degraded(v1alpha1.ReasonSELinuxDenied, "SELinux keeps a command from starting: "+f.Unreadable)
		}
		return stalled(f).degraded(v1alpha1.ReasonHostError, f.Unreadable)
	}
	record := withUnapprovedBoot(f)
	if record.Untidy = record.Untidy || lostDownload(f); record != f.Record {
		return remember(record)
	}
	plan := imageStep(f)
	switch {
	case plan.Action.protective():
		return plan
	case f.Spec().ManageImage && !f.NotBootc() && timerCanFire(f):
		return Plan{Action: SilenceTimer, Until: plan.Until}
	case plan.Action == UnqueueRollback:
		return plan
	case watchdogStep(f) != Wait:
		return Plan{Action: watchdogStep(f), Until: plan.Until}
	case needsTidying(f, plan):
		plan.Action = Tidy
		return plan
	case f.Spec().ManageImage:
		return plan
	case f.Record.Timer.Taken:
		// Only now that our stage is gone: an overdue timer fires at once, and would boot it.
		return Plan{Action: RestoreTimer}
	case f.Leaving():
		return release(f)
	default:
		return plan
	}
}

// canLeaveBlind reports whether a host can be released though bootc does not
// answer, because we have staged and queued nothing on it.
func canLeaveBlind(f Facts) bool {
	return f.Leaving() && f.Boot.ID != "" && f.Record.Download.Image == "" && !f.Record.Reboot.Rollback
}

func timerCanFire(f Facts) bool {
	return f.Timer.Active || f.Timer.Exists && !f.Timer.Masked && !f.Record.Timer.Silenced
}

func release(f Facts) Plan {
	if f.CredentialsError != "" || f.Credentials == nil || *f.Credentials != (CredentialHashes{}) {
		return idle("Removing the pool's credentials.")
	}
	if f.KubeletUnrestored {
		return idle("Restoring the kubelet's config.json.")
	}
	return Plan{State: Note{v1alpha1.ReasonReleased, "Nothing of Bootlace's is left on the host." + f.pinNotice()}}
}

// pinNotice is a sentence for a host that we no longer update, and that cannot update itself.
func (f Facts) pinNotice() string {
	if f.Node == nil || f.Node.UnpinCommand() == "" {
		return ""
	}
	return fmt.Sprintf(" The host stays on its digest, until %q has it follow a tag again.", f.Node.UnpinCommand())
}

// retryStep holds back an action that has just failed.
func retryStep(f Facts, plan Plan) Plan {
	reason := v1alpha1.ReasonHostError
	switch plan.Action {
	case StartDownload:
		reason = v1alpha1.ReasonStagingFailed
	case UnqueueRollback:
		reason = v1alpha1.ReasonRollbackQueued
	case ArmWatchdog, Arm, Reboot:
		reason = v1alpha1.ReasonRebootFailed
	default:
	}
	message := fmt.Sprintf("Could not %s: %s.", plan.Action, f.Failure.Error)
	due := f.Failure.Last.Add(Backoff(f.Failure.Count))
	if !f.Now.Before(due) {
		return plan.degraded(reason, message)
	}
	held := stalled(f)
	if plan.State.Reason != "" {
		held.State = plan.State
	}
	held.Until = plan.Until
	return held.wakingAt(due).degraded(reason, fmt.Sprintf("%s The next attempt is at %s.", message, timestamp(f.Skew.inCluster(due))))
}

// stalled is the state of a host that cannot be read or changed. It must not
// claim more than is known: the controller drains on Staged, and takes the end of
// Rebooting for proof that the staged image is locked again.
func stalled(f Facts) Plan {
	const message = "Held up by an error."
	reported := f.Reported()
	rebootedSince := f.Bootc != nil && f.Node != nil && f.Node.Status.Boot != f.Boot.Boot
	if !rebootedSince && (reported == v1alpha1.ReasonRebooting || reported == v1alpha1.ReasonStaging) {
		return Plan{State: Note{reported, message}}
	}
	return idle(message)
}

// lesserProblem returns what is wrong with a host whose image gives no trouble.
func lesserProblem(f Facts) Note {
	switch {
	case f.CredentialsError != "":
		return Note{v1alpha1.ReasonCredentialsError, f.CredentialsError}
	case f.Spec().OverdueDrain != "":
		return Note{v1alpha1.ReasonDrainTimeout, f.Spec().OverdueDrain}
	case f.Record.Unapproved != UnapprovedRecord{}:
		return Note{v1alpha1.ReasonUnapprovedBoot,
			"The host rebooted into a new image without a permit, and so without a drain."}
	case f.queuedByOthers():
		return Note{v1alpha1.ReasonRollbackQueued,
			"Someone has queued a rollback, so any reboot changes the host's image. \"bootc rollback\" calls that off."}
	default:
		return Note{}
	}
}

// withUnapprovedBoot returns the record as it should be. The evidence is the
// status of the last boot, which the next report overwrites. The note stands
// until the next boot or the next target.
func withUnapprovedBoot(f Facts) Record {
	record := f.Record
	noted := record.Unapproved
	switch {
	case !f.Spec().ManageImage:
		record.Unapproved = UnapprovedRecord{}
	case bootWasUnapproved(f):
		record.Unapproved = UnapprovedRecord{Boot: f.Boot.Boot, DesiredImage: f.desired()}
	case noted.Boot != f.Boot.Boot, f.desired() != "" && f.desired() != noted.DesiredImage:
		record.Unapproved = UnapprovedRecord{}
	}
	return record
}

func bootWasUnapproved(f Facts) bool {
	before := f.Node.Status
	if f.Bootc == nil || before.Booted == nil || before.Boot == f.Boot.Boot {
		return false
	}
	booted := f.Bootc.Booted.Reported()
	if booted == nil || booted.ImageDigest == before.Booted.ImageDigest {
		return false
	}
	if permit := f.Spec().Permit; permit != nil && permit.Boot == before.Boot {
		if booted.Is(permit.ImageDigest) || f.isDesired(f.Bootc.Booted) && f.permitIsForDesired() {
			return false
		}
	}
	// An administrator's own switch or rollback is none of our business.
	return f.isDesired(f.Bootc.Booted) || f.wasStaging()
}
