package fakenode

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
)

// ErrDown is the answer of a host that is not up.
var ErrDown = errors.New("the host is down")

const bootIDPath = "/proc/sys/kernel/random/boot_id"

type phase int

const (
	off phase = iota
	booting
	// hung is a boot that never finishes.
	hung
	running
	stopping
)

// Up reports whether the host has booted, and its processes have not yet ended.
func (h *Host) Up() bool { return read(h, h.up) }

// Stopping reports whether a host that is up has begun to shut down.
func (h *Host) Stopping() bool { return read(h, func() bool { return h.phase == stopping }) }

// Hung reports whether the host needs PowerOff and PowerOn to come back.
func (h *Host) Hung() bool { return read(h, func() bool { return h.phase == hung }) }

// Boot implements host.Host.
func (h *Host) Boot(ctx context.Context) (boot decide.Boot, err error) {
	err = h.call(ctx, Call{Verb: "Boot"}, func() error {
		boot = decide.Boot{Boot: v1alpha1.Boot{ID: h.boot.ID}, StartedAt: h.boot.Began, Stopping: h.phase == stopping, BlockedBy: h.blockedBy}
		if !h.config.OldSystemd {
			boot.SoftReboots, boot.CountsSoftReboots = h.boot.SoftReboots, true
		}
		return nil
	})
	return boot, err
}

// Reboot implements host.Host.
func (h *Host) Reboot(ctx context.Context) error {
	return h.call(ctx, write("Reboot", ""), func() error { return h.requestReboot(ctx, false) })
}

// SoftReboot implements host.Host.
func (h *Host) SoftReboot(ctx context.Context) error {
	return h.call(ctx, write("SoftReboot", ""), func() error { return h.requestReboot(ctx, true) })
}

// StrayReboot is someone else's `systemctl reboot`, which is soft if one is
// prepared. It does not wait for the reboot, and IgnoresReboot does not stop it.
func (h *Host) StrayReboot() error {
	return h.whileUp(func() error {
		h.beginReboot(h.model.SoftRebootPrepared())
		return nil
	})
}

// BlockShutdown takes a lock on logind in that name, or with "" gives it up.
func (h *Host) BlockShutdown(who string) { h.change(func() { h.blockedBy = who }) }

// HoldShutdown keeps the host stopping, once it is, until release is called.
func (h *Host) HoldShutdown() (release func()) {
	h.change(func() { h.held = true })
	return func() { h.change(func() { h.held = false }) }
}

// PowerOff cuts the power, so nothing is finalized, and waits until all has ended.
func (h *Host) PowerOff() {
	h.turn.Lock()
	defer h.turn.Unlock()
	h.goDown(off, h.model.Crash)
}

// PowerOn starts to boot a host that is off.
func (h *Host) PowerOn() {
	h.change(func() {
		if h.phase == off {
			h.phase, h.since, h.soft = booting, time.Now(), false
		}
	})
}

// Due returns when the host next has a Step to take, or the zero time for never.
func (h *Host) Due() time.Time { return read(h, h.due) }

// Step does one thing that is due, if any is: it goes on with a command, ends a
// shutdown, or ends a boot. A host on a directory calls it itself.
func (h *Host) Step() {
	h.turn.Lock()
	defer h.turn.Unlock()
	var ended phase
	h.change(func() {
		if i := slices.IndexFunc(h.services, func(s *service) bool { return isDue(s.due) }); i >= 0 {
			h.resume(h.services[i])
		} else if isDue(h.phaseEnd()) {
			ended = h.phase
		}
	})
	switch ended {
	case stopping:
		h.goDown(booting, h.model.Shutdown)
	case booting:
		h.comeUp()
	default:
	}
}

func (h *Host) goDown(next phase, finalize func(context.Context) error) {
	var wasUp bool
	h.change(func() {
		wasUp, h.phase, h.since = h.up(), next, time.Now()
		for _, s := range h.services {
			h.kill(s)
		}
		h.services = nil
	})
	if wasUp && h.config.OnDown != nil {
		h.config.OnDown()
	}
	h.change(func() { h.err = errors.Join(h.err, finalize(context.Background())) })
}

func (h *Host) comeUp() {
	var boot fakebootc.Boot
	h.change(func() {
		id := h.boot.ID
		if !h.soft {
			id = h.startKernel()
		}
		var err error
		boot, err = h.model.Boot(context.Background(), id)
		if h.err, h.phase = errors.Join(h.err, err), hung; err == nil && !boot.Hung {
			h.phase, h.boot, h.timer = running, boot, timer{active: h.timerEnabled() && !h.masked[TimerUnit]}
			h.startKubelet(false)
		}
	})
	if h.Up() && h.config.OnUp != nil {
		h.config.OnUp(boot)
	}
}

// startKernel empties /run, but for the folders that the daemon's pod has made.
// It needs the lock, as do the functions below it.
func (h *Host) startKernel() (bootID string) {
	bootID, h.masked = h.config.NewBootID(), map[string]bool{}
	maps.DeleteFunc(h.ownFiles, func(name string, _ []byte) bool { return strings.HasPrefix(name, "/run/") })
	h.err = errors.Join(h.err, h.disk.RemoveAll("/run"), h.disk.WriteFile(bootIDPath, []byte(bootID+"\n")))
	for _, dir := range []string{"/run", host.RunDir, host.OstreeDir} {
		h.err = errors.Join(h.err, h.disk.Mkdir(dir, 0o755))
	}
	return bootID
}

func (h *Host) up() bool { return h.phase == running || h.phase == stopping }

func (h *Host) requestReboot(_ context.Context, soft bool) error {
	if h.blockedBy != "" {
		return errors.New("operation denied due to active block inhibitor")
	}
	faults, err := h.model.Faults()
	if !faults.IgnoresReboot {
		h.beginReboot(soft)
	}
	return err
}

func (h *Host) beginReboot(soft bool) {
	if h.phase == running {
		h.phase, h.since, h.soft = stopping, time.Now(), soft
	}
}

func (h *Host) phaseEnd() time.Time {
	switch faults, _ := h.model.Faults(); { // Memory has no errors.
	case h.phase == stopping && !h.held:
		return h.since.Add(faults.ShutdownDelay)
	case h.phase == booting:
		return h.since.Add(faults.BootDelay)
	default:
		return time.Time{}
	}
}

func (h *Host) due() time.Time {
	due := h.phaseEnd()
	for _, s := range h.services {
		if due.IsZero() || !s.due.IsZero() && s.due.Before(due) {
			due = s.due
		}
	}
	return due
}

func isDue(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }
