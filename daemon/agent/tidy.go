package agent

import (
	"context"
	"errors"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
)

// stageLockFile keeps ostree from applying whatever is staged. Unlike the ordinary
// lock it can be set beforehand, and while bootc is still at work. ostree removes it
// along with a stage, or with that stage's lock.
const stageLockFile = host.OstreeDir + "/staged-deployment-locked"

// lockAhead covers the time between staging and the end of "bootc switch", in which bootc
// pulls bound images and prunes. Replacing a stage would remove the file, so that goes first.
func (a *Agent) lockAhead(ctx context.Context, facts decide.Facts) error {
	if !facts.Features.LocksAfterStaging() {
		return nil
	}
	if err := a.bootc.Discard(ctx, *facts.Bootc); err != nil {
		return err
	}
	return hostfile.Write(a.disk, stageLockFile, nil, 0o640)
}

// dropIdleLock keeps the file from catching an administrator's later update.
func (a *Agent) dropIdleLock(ctx context.Context) error {
	if err := ctx.Err(); err != nil || !a.stagedAt().IsZero() {
		return err
	}
	return hostfile.Remove(a.disk, stageLockFile)
}

// tidy removes what bootc leaves of work that was undone. It tries once: a
// host that cannot prune must still be able to download, and to leave.
func (a *Agent) tidy(ctx context.Context, facts decide.Facts) error {
	if err := a.dropIdleLock(ctx); err != nil {
		return err
	}
	if status := facts.Bootc; status != nil && status.IsBootc() {
		if err := errors.Join(a.bootc.WithdrawRebootRequest(ctx, *status), a.bootc.Prune(ctx, *status)); err != nil && ctx.Err() == nil {
			a.Log.Error(errors.New(a.explain(err)), "Could not free the space of an image that is no longer needed")
		}
	}
	facts.Record.Untidy = false
	return a.saveRecord(ctx, facts)
}
