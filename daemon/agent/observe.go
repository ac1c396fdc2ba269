package agent

import (
	"context"
	"errors"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
)

// stagedFile is rewritten by ostree whenever an entry is staged, locked or unlocked.
const stagedFile = host.OstreeDir + "/staged-deployment"

// view is what bootc last said. Asking starts a unit and a sizeable program, so
// an idle daemon asks once in each poll interval.
type view struct {
	// status is nil if it must be read again.
	status *decide.BootcStatus
	// fresh is whether it was read in this pass.
	fresh bool
	// It holds until any of these changes, or it expires.
	boot       v1alpha1.Boot
	generation int64
	stagedAt   time.Time
	checking   bool
	expires    time.Time

	// features is nil until it has been probed in this boot.
	features *decide.BootcFeatures
	// selinux is empty until it has been read in this boot and poll interval.
	selinux  v1alpha1.SELinuxMode
	logLines map[logQuery]string
	watchdog watchdogView
}

// invalidate drops all that is remembered of the host's files and deployments.
func (a *Agent) invalidate() {
	a.view.status = nil
	a.view.expires = time.Now().Add(a.Options.BootcPollInterval)
	a.credentials.Recheck()
}

// observe gathers the facts. It also keeps the host's credentials current, which
// takes no decision, and must precede every download.
func (a *Agent) observe(ctx context.Context) decide.Facts {
	facts := decide.Facts{Node: a.node.Get(), Reboots: a.reboots, Failure: a.failure}
	err := a.observeSystemd(ctx, &facts)
	if err == nil && !facts.Boot.Stopping {
		err = a.observeBootc(ctx, &facts)
		if ctx.Err() == nil {
			a.syncCredentials(ctx, &facts)
		}
		// All that took time. It describes one boot only if that boot is still running.
		if boot, bootErr := a.Host.Boot(ctx); bootErr != nil || boot.Boot != facts.Boot.Boot {
			facts.Boot, facts.Bootc = decide.Boot{}, nil
			err = errors.Join(bootErr, errors.New("the host went away while it was being read"))
		} else if facts.Boot = boot; boot.Stopping {
			facts.Bootc = nil
		}
	}
	if err != nil {
		facts.Unreadable = a.explain(err)
	}
	if facts.Boot.BlockedBy != "" {
		facts.Boot.BlockedBy = a.explain(errors.New(facts.Boot.BlockedBy))
	}
	a.observeProgress(&facts)
	facts.KubeletUnrestored = kubeletUnrestored(facts, a.kubelet.RestoredFor.Load())
	facts.Now, facts.Skew = time.Now(), decide.Skew(a.Clock.Skew())
	return facts
}

// kubeletUnrestored reports whether a node that is leaving must wait for the kubelet's file.
func kubeletUnrestored(facts decide.Facts, restoredFor *v1alpha1.BootcNode) bool {
	node := facts.Node
	return !facts.PodIsGoing() && (node.Status.KubeletCredentials.State != "" ||
		restoredFor == nil || restoredFor.UID != node.UID || restoredFor.Generation < node.Generation)
}

// observeSystemd sets facts.Boot only if the record and the units could be read too.
func (a *Agent) observeSystemd(ctx context.Context, facts *decide.Facts) error {
	boot, err := a.Host.Boot(ctx)
	if err != nil || boot.Stopping {
		facts.Boot.Stopping = boot.Stopping
		return err
	}
	if err := a.takeOver(ctx); err != nil {
		return err
	}
	if facts.Record, err = a.loadRecord(boot.ID); err != nil {
		return err
	}
	if facts.Timer, err = a.Host.Unit(ctx, updateTimer); err != nil {
		return err
	}
	if facts.Download, err = a.bootc.Download.State(ctx); err != nil {
		return err
	}
	if facts.BootChecks, err = a.Host.Unit(ctx, bootChecksUnit); err != nil {
		return err
	}
	facts.Boot = boot
	return nil
}

// takeOver calls off the undo that the last daemon scheduled, and lets its last
// command finish. The undo is looked for every time: when the DaemonSet moves to
// another namespace, the last daemon may stop after this one has started.
func (a *Agent) takeOver(ctx context.Context) error {
	undo, err := a.Host.Unit(ctx, undoTimer)
	if err == nil && undo.Exists {
		err = a.Host.Remove(ctx, undoTimer)
	}
	if err == nil && !a.tookOver {
		err = a.bootc.Commands.Drain(ctx)
		a.tookOver = err == nil
	}
	return err
}

func (a *Agent) observeBootc(ctx context.Context, facts *decide.Facts) error {
	left := facts.Node == nil || facts.Leaving() && facts.Reported() == v1alpha1.ReasonReleased
	if facts.Download.Exists || left && facts.Record == (decide.Record{}) {
		a.view.status = nil
		return nil
	}
	v := &a.view
	v.expire(*facts, a.stagedAt())
	var err error
	reread := v.status == nil
	if reread {
		var status decide.BootcStatus
		if status, err = a.bootc.Status(ctx); err == nil {
			v.status, v.fresh = &status, true
		}
	}
	if a.observeSELinux(ctx, facts, err); err != nil {
		return err
	}
	if v.status.IsBootc() {
		if v.features == nil {
			features, err := a.bootc.Probe(ctx, *v.status)
			if err != nil {
				return err
			}
			v.features = &features
		}
		facts.Features = *v.features
		if err := a.observeWatchdog(ctx, facts, v.status, reread); err != nil {
			return err
		}
	}
	facts.Bootc = v.status
	a.observeCauses(ctx, facts)
	return nil
}

// expire drops what may no longer hold. greenboot can run "bootc rollback" until its checks end.
func (v *view) expire(facts decide.Facts, stagedAt time.Time) {
	if v.boot != facts.Boot.Boot {
		v.boot, v.status, v.features, v.selinux, v.logLines = facts.Boot.Boot, nil, nil, "", map[logQuery]string{}
		v.watchdog = watchdogView{}
	}
	if facts.Node != nil && v.generation != facts.Node.Generation {
		v.generation, v.status = facts.Node.Generation, nil
	}
	if !v.stagedAt.Equal(stagedAt) || v.checking != facts.BootChecks.Active {
		v.stagedAt, v.checking, v.status = stagedAt, facts.BootChecks.Active, nil
	}
}

// stagedAt returns when what is staged last changed. It is only a hint, so a file
// that cannot be read counts as none.
func (a *Agent) stagedAt() time.Time {
	info, err := a.disk.Stat(stagedFile)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (a *Agent) syncCredentials(ctx context.Context, facts *decide.Facts) {
	spec := facts.Spec()
	if facts.NotBootc() {
		spec = v1alpha1.BootcNodeSpec{}
	}
	inForce, err := a.credentials.Sync(ctx, spec)
	facts.Credentials = &inForce
	if err != nil {
		facts.CredentialsError = a.explain(err)
	}
}
