package fakenode

import (
	"context"
	"fmt"
	"io"

	"bootlace/daemon/decide"
	"bootlace/tests/framework/fakebootc"
)

// The units that a bootc host has installed.
const (
	TimerUnit  = "bootc-fetch-apply-updates.timer"
	UpdateUnit = "bootc-fetch-apply-updates.service"

	// These run in a boot, and check it or the shutdown before.
	GreenbootUnit    = "greenboot-healthcheck.service"
	BootCompleteUnit = "ostree-boot-complete.service"

	nextRootUnit = "run-nextroot.mount"
)

// BootUnit is the state of a unit that checks a boot, and what it has logged in this boot and in the last.
type BootUnit struct {
	decide.Unit
	Log, EarlierLog string
}

// SetBootUnit installs the unit in that state. It stays so through reboots.
func (h *Host) SetBootUnit(name string, unit BootUnit) {
	unit.Exists = true
	h.change(func() { h.bootUnits[name] = unit })
}

type timer struct {
	active bool
	// overdue means that its time came while it was stopped.
	overdue bool
}

// Unit implements host.Host.
func (h *Host) Unit(ctx context.Context, name string) (unit decide.Unit, err error) {
	err = h.call(ctx, Call{Verb: "Unit", Name: name}, func() error {
		switch s := h.service(name); {
		case s != nil:
			unit = decide.Unit{Exists: true, Active: s.exit == nil, Exit: s.exit}
		case h.bootUnits[name].Exists:
			unit = h.bootUnits[name].Unit
		case name == TimerUnit:
			unit.Active = h.timer.active
		case name == nextRootUnit:
			unit.Active = h.model.SoftRebootPrepared()
		}
		unit.Masked = h.masked[name]
		unit.Exists = unit.Exists || unit.Masked || h.installed(name)
		return nil
	})
	return unit, err
}

// Start implements host.Host. An overdue timer fires at once.
func (h *Host) Start(ctx context.Context, name string) error {
	return h.call(ctx, write("Start", name), func() error {
		switch {
		case h.masked[name]:
			return fmt.Errorf("unit %s is masked", name)
		case !h.installed(name):
			return fmt.Errorf("unit %s not found", name)
		case h.phase == stopping:
			return errStopping
		}
		if name == UpdateUnit || name == TimerUnit && h.timer.overdue {
			h.startUpdate()
		}
		if name == TimerUnit {
			h.timer = timer{active: true}
		}
		return nil
	})
}

// Stop implements host.Host.
func (h *Host) Stop(ctx context.Context, name string) error {
	return h.call(ctx, write("Stop", name), func() error {
		switch s := h.service(name); {
		case s == nil && !h.installed(name) && !h.masked[name]:
			return fmt.Errorf("unit %s not loaded", name)
		case name == TimerUnit:
			h.timer.active = false
		case name == nextRootUnit:
			return h.disk.RemoveAll(fakebootc.NextRootPath)
		default:
			h.kill(s)
		}
		return nil
	})
}

// Mask implements host.Host. As in systemd, it stops nothing.
func (h *Host) Mask(ctx context.Context, name string) error {
	return h.call(ctx, write("Mask", name), func() error {
		h.masked[name] = true
		return nil
	})
}

// Unmask implements host.Host.
func (h *Host) Unmask(ctx context.Context, name string) error {
	return h.call(ctx, write("Unmask", name), func() error {
		delete(h.masked, name)
		return nil
	})
}

// FireTimer makes the update timer's time come, and reports whether it fired:
// then `bootc upgrade --apply` is running. A stopped timer becomes overdue.
func (h *Host) FireTimer() (fired bool) {
	h.change(func() {
		h.timer.overdue = !h.timer.active
		fired = h.phase == running && h.timer.active && h.startUpdate()
	})
	return fired
}

// startUpdate needs the lock, as do the functions below it.
func (h *Host) startUpdate() bool {
	if h.masked[UpdateUnit] {
		return false
	}
	if s := h.service(UpdateUnit); s == nil || s.exit != nil {
		h.unload(UpdateUnit)
		h.start(UpdateUnit, false, h.administer(fakebootc.Command{
			Args: []string{"bootc", "upgrade", "--apply", "--quiet"}, Env: []string{"INVOCATION_ID=" + UpdateUnit},
			Stdout: io.Discard, Stderr: io.Discard,
		}))
	}
	return true
}

func (h *Host) installed(name string) bool {
	if name == nextRootUnit {
		return h.model.SoftRebootPrepared()
	}
	return (name == TimerUnit || name == UpdateUnit) && !h.config.NoBootc
}

func (h *Host) timerEnabled() bool { return !h.config.NoBootc && !h.config.TimerDisabled }
