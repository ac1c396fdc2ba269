package decide

import (
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"bootlace/controller/api/v1alpha1"
)

// downloadTimeout ends an attempt that hangs. The layers that it got are kept.
const downloadTimeout = 3 * time.Hour

// imageStep brings the host's deployments in line with the spec.
func imageStep(f Facts) Plan {
	if permit := f.LivePermit(); permit != nil && permit.Action == v1alpha1.ActionReboot {
		return requestStep(f, permit)
	}
	if f.Download.Exists {
		return downloadStep(f)
	}
	if f.Bootc == nil {
		return idle("") // The host is leaving, and has no stage of ours.
	}
	rest, wanted := atRest(f)
	back := wanted && f.Spec().UseRollback
	wanted = wanted && !back
	staged := wanted && f.stageIsOurs() && f.isDesired(f.Bootc.Staged) && f.Record.Download.succeeded()
	permitted := (staged || back && f.canRollBack()) && f.permitIsLive()

	switch reboot := f.Record.Reboot; {
	case reboot != RebootRecord{} && (!permitted || reboot.Permit != f.Spec().Permit.ID):
		return Plan{Action: Disarm}
	case permitted:
		return rebootStep(f)
	case staged:
		return holdStep(f)
	case f.stageIsOurs():
		return Plan{Action: Discard}
	case f.Record.Download.Image != "" && (!wanted || f.Record.Download.Image != f.desired()):
		record := f.Record
		record.Download, record.Untidy = DownloadRecord{}, true
		return remember(record)
	case f.Bootc.RollbackQueued && (wanted || f.queuedImageHasFailed()):
		// A stray reboot would enter it, even from under a locked stage.
		return Plan{Action: UnqueueRollback}
	case back:
		return rollbackStep(f)
	case wanted:
		return stageStep(f)
	default:
		return rest
	}
}

// atRest returns why the desired image should not be staged, or else true.
func atRest(f Facts) (rest Plan, wanted bool) {
	status := f.Bootc
	switch {
	case f.NotBootc():
		const message = "The host does not use bootc, so its OS is left alone."
		if f.Spec().ManageImage {
			return idle(message).degraded(v1alpha1.ReasonNotBootc, message), false
		}
		return idle(message), false
	case !f.Spec().ManageImage:
		return idle("The pool names no image." + f.pinNotice()), false
	case f.isDesired(status.Booted):
		return idle("The host runs the desired image." + f.etcNotice()), false
	case status.Booted.Incompatible || status.Staged != nil && status.Staged.Incompatible:
		return idle("The host cannot be updated.").degraded(v1alpha1.ReasonIncompatible,
			"The host has local rpm-ostree changes, which an update would drop. Undo them with \"rpm-ostree reset\"."), false
	case f.desired() == "":
		return idle("No image has been asked for."), false
	case status.Booted.Signature == SignatureOther:
		return idle("The host cannot be updated.").degraded(v1alpha1.ReasonIncompatible,
			"The host verifies its image through an ostree remote, which an update would turn off."), false
	case f.permitIsSpent():
		message := fmt.Sprintf("The host rebooted for %s, but came back on %s", f.Spec().Permit.ImageDigest, status.Booted.ImageDigest)
		return idle("Waiting for a retry or a new image.").degraded(v1alpha1.ReasonFellBack, strings.TrimSuffix(message+": "+fallbackCause(f), ": ")+"."), false
	default:
		return Plan{}, true
	}
}

// downloadStep looks after a download, during which bootc cannot be asked for its status.
func downloadStep(f Facts) Plan {
	download := f.Record.Download
	limit := download.StartedAt.Add(downloadTimeout)
	if !f.Download.Active || download.Image == "" || download.Image != f.desired() || f.Spec().UseRollback || !f.Now.Before(limit) {
		return Plan{Action: EndDownload}
	}
	plan := downloading(f)
	plan.Until = limit
	return plan
}

// downloading stays Degraded through a retry, so that a lasting fault does not flicker.
func downloading(f Facts) Plan {
	plan := Plan{State: Note{v1alpha1.ReasonStaging, "Downloading " + f.desired() + "."}}
	if download := f.Record.Download; download.Error != "" {
		return plan.degraded(v1alpha1.ReasonStagingFailed,
			fmt.Sprintf("%s. Attempt %d is under way.", download.Error, download.Attempts+1))
	}
	return plan
}

// stageStep starts a download as soon as one may start.
func stageStep(f Facts) Plan {
	if !f.credentialsReady() {
		plan := Plan{State: Note{v1alpha1.ReasonStaging, "Waiting for the pull secrets and CA bundle to reach the host."}}
		if f.CredentialsError == "" && f.Record.Download.Error != "" {
			return plan.degraded(v1alpha1.ReasonStagingFailed, f.Record.Download.Error+".")
		}
		return plan
	}
	if due, cause := retryAt(f); f.Now.Before(due) {
		plan := Plan{State: Note{v1alpha1.ReasonStaging, "Waiting to download " + f.desired() + " again."}, Until: due}
		return plan.degraded(v1alpha1.ReasonStagingFailed,
			fmt.Sprintf("%s. Attempt %d is at %s.", cause, f.Record.Download.Attempts+1, timestamp(f.Skew.inCluster(due))))
	}
	plan := downloading(f)
	plan.Action = StartDownload
	return plan
}

// retryAt returns when the next download may start, and why it is needed.
func retryAt(f Facts) (due time.Time, cause string) {
	download := f.Record.Download
	switch {
	case download.EndedAt.IsZero(), download.Credentials != *f.Credentials:
		return time.Time{}, ""
	case download.Error != "":
		return download.EndedAt.Add(downloadPause(f)), download.Error
	case download.Attempts > 1:
		return download.EndedAt.Add(downloadPause(f)), "The image was downloaded, but did not stay staged and locked"
	default:
		return time.Time{}, ""
	}
}

// downloadPause is up to a half longer than the backoff, so that hosts which failed together
// do not retry together. That share comes from a hash, so equal facts give an equal status.
func downloadPause(f Facts) time.Duration {
	download := f.Record.Download
	pause := Backoff(download.Attempts)
	if download.Throttled {
		pause = backoffFrom(firstThrottledRetry, download.Attempts)
	}
	const shares = 251 // A prime, so that names which differ little still spread.
	hash := fnv.New32a()
	_, _ = fmt.Fprintln(hash, f.Node.Name, download.Image, download.Attempts)
	return pause + pause/2*time.Duration(hash.Sum32()%shares)/shares
}

// holdStep keeps the staged image from booting until there is a permit.
func holdStep(f Facts) Plan {
	plan := Plan{State: Note{v1alpha1.ReasonStaged, "The image is staged and locked, and waits for a permit to reboot."}}
	switch {
	case f.Bootc.Staged.Locked:
	case f.Features.CanLockStaged():
		return Plan{Action: Lock}
	case f.Features.CanLock():
		return Plan{Action: Discard} // Only a new download can lock it.
	default:
		plan.State.Message = "The image is staged. This host cannot lock it, so any reboot applies it."
	}
	return f.withOverduePermit(plan)
}

func (f Facts) withOverduePermit(plan Plan) Plan {
	switch {
	case !f.permitRanOut():
		return plan
	case f.Boot.BlockedBy != "":
		return f.blocked(plan, f.Spec().Permit)
	default:
		return plan.degraded(v1alpha1.ReasonRebootFailed,
			fmt.Sprintf("The host had not rebooted by the permit's deadline, %s.", timestamp(f.Spec().Permit.Deadline.Time)))
	}
}
