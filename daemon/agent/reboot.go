package agent

import (
	"context"
	"time"

	"bootlace/daemon/decide"
	"bootlace/daemon/internal/hostfile"
)

// nextRoot is /run/nextroot. While it is mounted, any "systemctl reboot" enters it,
// whether or not the staged entry is locked.
const nextRoot = "run-nextroot.mount"

// arm unlocks the staged entry, or queues the rollback. A soft reboot that cannot
// be prepared becomes a full one.
func (a *Agent) arm(ctx context.Context, facts decide.Facts, soft bool) error {
	if err := a.unmountNextRoot(ctx, facts); err != nil {
		return err
	}
	reboot := &facts.Record.Reboot
	*reboot = decide.RebootRecord{Permit: facts.Spec().Permit.ID, Boot: facts.Boot.Boot, Soft: soft, Rollback: facts.Spec().UseRollback}
	if !reboot.Rollback {
		facts.Record.Download.Attempts = 1 // If this is revoked, a new download is no retry.
	}
	if err := a.saveRecord(ctx, facts); err != nil {
		return err
	}
	var err error
	if reboot.Rollback {
		err = a.bootc.QueueRollback(ctx, *facts.Bootc)
	} else {
		err = a.unlock(ctx, facts)
	}
	if err != nil {
		return err
	}
	if soft {
		if err := a.bootc.PrepareSoftReboot(ctx, facts.Features); err != nil {
			a.Log.Info("A soft reboot is not possible, so this will be a full one", "cause", a.explain(err))
			if err := a.unmountNextRoot(ctx, facts); err != nil {
				return err
			}
			reboot.Soft = false
		}
	}
	reboot.Armed = true
	return a.saveRecord(ctx, facts)
}

// unlock removes the file too, which ostree leaves if the ordinary lock was never set.
func (a *Agent) unlock(ctx context.Context, facts decide.Facts) error {
	if err := a.bootc.Unlock(ctx, facts.Features); err != nil {
		return err
	}
	return hostfile.Remove(a.disk, stageLockFile)
}

// unqueueRollback first notes that bootc will ask for a reboot, as it does in either direction.
func (a *Agent) unqueueRollback(ctx context.Context, facts *decide.Facts) error {
	facts.Record.Untidy = true
	if err := a.saveRecord(ctx, *facts); err != nil {
		return err
	}
	return a.bootc.UnqueueRollback(ctx, *facts.Bootc)
}

// disarm forgets a permit, and the rollback that it queued. Locking or discarding
// a staged entry is the next step.
func (a *Agent) disarm(ctx context.Context, facts decide.Facts) error {
	if err := a.unmountNextRoot(ctx, facts); err != nil {
		return err
	}
	if reboot := facts.Record.Reboot; reboot.Rollback && reboot.Boot == facts.Boot.Boot {
		if err := a.unqueueRollback(ctx, &facts); err != nil {
			return err
		}
	}
	facts.Record.Reboot = decide.RebootRecord{}
	return a.saveRecord(ctx, facts)
}

// unmountNextRoot undoes a soft reboot that we prepared in this boot.
func (a *Agent) unmountNextRoot(ctx context.Context, facts decide.Facts) error {
	if reboot := facts.Record.Reboot; !reboot.Soft || reboot.Boot != facts.Boot.Boot {
		return nil
	}
	if err := a.bootc.CancelSoftReboot(ctx); err != nil {
		a.Log.Info("ostree did not call off the soft reboot, so it is only unmounted", "cause", a.explain(err))
	}
	return a.stopIfActive(ctx, nextRoot)
}

func (a *Agent) reboot(ctx context.Context, facts decide.Facts) error {
	reboot := facts.Record.Reboot
	request := a.Host.Reboot
	// If systemd has refused a soft reboot, a full one applies the same entry.
	if reboot.Soft && a.failure.Action != decide.Reboot {
		request = a.Host.SoftReboot
	}
	if err := request(ctx); err != nil {
		return err
	}
	if permit := facts.LivePermit().ID; a.reboots.Permit != permit {
		a.reboots = decide.Reboots{Permit: permit}
	}
	a.reboots.Count++
	a.reboots.Last = time.Now()
	return nil
}
