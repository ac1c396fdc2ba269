package fakenode

import (
	"context"
	"fmt"
	"io"
	"os"

	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
)

// The units that a bootc host has installed.
const (
	TimerUnit  = "bootc-fetch-apply-updates.timer"
	UpdateUnit = "bootc-fetch-apply-updates.service"

	nextRootUnit = "run-nextroot.mount"
)

type timer struct {
	active bool
	// overdue means that its time came while it was stopped.
	overdue bool
}

// Unit implements host.Host.
func (h *Host) Unit(ctx context.Context, name string) (host.Unit, error) {
	var unit host.Unit
	err := h.call(ctx, func() error {
		switch s := h.services[name]; {
		case s != nil:
			unit = s.unit()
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
	return h.wrote("Start "+name, h.call(ctx, func() error {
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
	}))
}

// Stop implements host.Host.
func (h *Host) Stop(ctx context.Context, name string) error {
	var s *service
	err := h.call(ctx, func() error {
		switch s = h.services[name]; {
		case s == nil && !h.installed(name) && !h.masked[name]:
			return fmt.Errorf("unit %s not loaded", name)
		case name == TimerUnit:
			h.timer.active = false
		case name == nextRootUnit:
			return os.RemoveAll(h.path(fakebootc.NextRootPath))
		}
		return nil
	})
	if s != nil {
		s.stop()
	}
	return h.wrote("Stop "+name, err)
}

// Mask implements host.Host. As in systemd, it stops nothing.
func (h *Host) Mask(ctx context.Context, name string) error {
	return h.wrote("Mask "+name, h.call(ctx, func() error {
		h.masked[name] = true
		return nil
	}))
}

// Unmask implements host.Host.
func (h *Host) Unmask(ctx context.Context, name string) error {
	return h.wrote("Unmask "+name, h.call(ctx, func() error {
		delete(h.masked, name)
		return nil
	}))
}

// FireTimer makes the update timer's time come, and reports whether it fired:
// then `bootc upgrade --apply` is running. A stopped timer becomes overdue.
func (h *Host) FireTimer() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer.overdue = !h.timer.active
	return h.phase == running && h.timer.active && h.startUpdate()
}

// startUpdate needs the lock, as do the functions below it.
func (h *Host) startUpdate() bool {
	if h.masked[UpdateUnit] {
		return false
	}
	if s := h.services[UpdateUnit]; s == nil || !s.unit().Active {
		h.startService(UpdateUnit, false, func(ctx context.Context) int {
			return h.administer(ctx, fakebootc.Command{
				Args: []string{"bootc", "upgrade", "--apply", "--quiet"}, Env: []string{"INVOCATION_ID=" + UpdateUnit},
				Stdout: io.Discard, Stderr: io.Discard,
			})
		})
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
