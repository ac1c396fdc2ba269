package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bootlace/daemon/decide"
	"bootlace/daemon/internal/bootc"
)

// act takes one step. Each notes in the record what it is about to do, so that a
// daemon that starts at any point of it can finish or undo it.
func (a *Agent) act(ctx context.Context, facts decide.Facts, plan decide.Plan) error {
	switch plan.Action {
	case decide.Remember:
		facts.Record = plan.Record
		return a.saveRecord(ctx, facts)
	case decide.SilenceTimer:
		return a.silenceTimer(ctx, facts)
	case decide.RestoreTimer:
		return a.restoreTimer(ctx, facts)
	case decide.Lock:
		return a.lock(ctx, facts)
	case decide.Reboot:
		return a.reboot(ctx, facts)
	case decide.Tidy:
		return a.tidy(ctx, facts)
	default:
	}
	a.view.status = nil // The rest change the deployments, even if they fail.
	switch plan.Action {
	case decide.UnqueueRollback:
		return a.unqueueRollback(ctx, &facts)
	case decide.StartDownload:
		return a.startDownload(ctx, facts)
	case decide.EndDownload:
		return a.endDownload(ctx, facts)
	case decide.Discard:
		return a.discard(ctx, facts)
	case decide.Arm:
		return a.arm(ctx, facts, plan.Soft)
	case decide.Disarm:
		return a.disarm(ctx, facts)
	case decide.ArmWatchdog, decide.DisarmWatchdog, decide.RemoveWatchdog:
		return a.changeWatchdog(ctx, facts, plan.Action)
	default:
		return fmt.Errorf("unknown step %q", plan.Action)
	}
}

func (a *Agent) startDownload(ctx context.Context, facts decide.Facts) error {
	download := &facts.Record.Download
	if download.Credentials != *facts.Credentials {
		download.Attempts = 0
	}
	download.Image, download.Credentials = facts.Spec().DesiredImage, *facts.Credentials
	download.StartedAt, download.EndedAt = time.Now(), time.Time{}
	if err := a.saveRecord(ctx, facts); err != nil {
		return err
	}
	if err := a.lockAhead(ctx, facts); err != nil {
		return err
	}
	// bootc calls its progress experimental, so an attempt after a failure does without.
	return a.bootc.StartDownload(ctx, download.Image, *facts.Bootc, facts.Features, download.Error == "")
}

// endDownload notes how the download went, stopping it if need be, and frees its unit.
func (a *Agent) endDownload(ctx context.Context, facts decide.Facts) error {
	if download := &facts.Record.Download; download.Image != "" && download.EndedAt.IsZero() {
		download.EndedAt, download.Error, download.OutOfSpace, download.Throttled = time.Now(), "", false, false
		download.Attempts++
		if facts.Download.Active {
			download.Error = fmt.Sprintf("The download was stopped after %s", time.Since(download.StartedAt).Round(time.Second))
		} else if _, err := a.bootc.Download.Result(facts.Download); err != nil {
			download.Error, download.OutOfSpace, download.Throttled = a.explain(err), bootc.IsOutOfSpace(err), bootc.IsThrottled(err)
			facts.Record.Untidy = facts.Record.Untidy || download.OutOfSpace
		}
		if download.Error != "" {
			a.Log.Info("The download did not finish", "image", download.Image, "cause", download.Error)
		}
		if err := a.saveRecord(ctx, facts); err != nil {
			return err
		}
	}
	if err := a.bootc.Download.Clear(ctx); err != nil {
		return err
	}
	return a.dropIdleLock(ctx)
}

// lock counts a lock that fails as a failed download, whose entry is then
// discarded: it must not stay where a stray reboot would apply it.
func (a *Agent) lock(ctx context.Context, facts decide.Facts) error {
	a.view.status = nil
	err := a.bootc.Lock(ctx, facts.Features)
	switch {
	case err != nil:
		facts.Record.Download.EndedAt, facts.Record.Download.Throttled = time.Now(), bootc.IsThrottled(err)
		facts.Record.Download.Error = "Could not lock the staged image: " + a.explain(err)
		return a.saveRecord(ctx, facts)
	case !facts.Features.ShowsLock:
		// This bootc cannot tell, so each new reading of it is followed by a lock.
		facts.Bootc.Staged.Locked = true
		a.view.status, a.view.stagedAt = facts.Bootc, a.stagedAt()
	}
	return nil
}

// discard at least locks an entry that it cannot remove.
func (a *Agent) discard(ctx context.Context, facts decide.Facts) error {
	err := a.bootc.Discard(ctx, *facts.Bootc)
	if err == nil || !facts.Features.OstreeLock {
		return err
	}
	return errors.Join(err, a.bootc.Lock(ctx, facts.Features))
}
