package fakenode

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/host"
)

// ErrDown is the answer of a host that is not up.
var ErrDown = errors.New("the host is down")

const bootIDPath = "/proc/sys/kernel/random/boot_id"

type phase int

const (
	off phase = iota
	// booting lasts for good in a boot that hangs.
	booting
	running
	stopping
)

// Up reports whether the host has booted, and its processes have not yet ended.
func (h *Host) Up() bool {
	return h.call(context.Background(), func() error { return nil }) == nil
}

// Boot implements host.Host.
func (h *Host) Boot(ctx context.Context) (host.Boot, error) {
	var boot host.Boot
	err := h.call(ctx, func() error {
		boot = host.Boot{Boot: v1alpha1.Boot{ID: h.boot.ID}, StartedAt: h.boot.Began, Stopping: h.phase == stopping, BlockedBy: h.blockedBy}
		if !h.config.OldSystemd {
			boot.SoftReboots, boot.CountsSoftReboots = h.boot.SoftReboots, true
		}
		return nil
	})
	return boot, err
}

// Reboot implements host.Host.
func (h *Host) Reboot(ctx context.Context) error { return h.wrote("Reboot", h.reboot(ctx, false)) }

// SoftReboot implements host.Host.
func (h *Host) SoftReboot(ctx context.Context) error {
	return h.wrote("SoftReboot", h.reboot(ctx, true))
}

// StrayReboot is someone else's `systemctl reboot`, which is soft if one is
// prepared. It does not wait for the reboot, and IgnoresReboot does not stop it.
func (h *Host) StrayReboot() error {
	return h.call(context.Background(), func() error {
		h.beginReboot(h.model.SoftRebootPrepared())
		return nil
	})
}

// BlockShutdown takes a lock on logind in that name, or with "" gives it up.
func (h *Host) BlockShutdown(who string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.blockedBy = who
}

// HoldShutdown keeps the host stopping, once it is, until release is called.
func (h *Host) HoldShutdown() (release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	gate := make(chan struct{})
	h.shutdownGate = gate
	return func() { close(gate) }
}

// PowerOff cuts the power, so nothing is finalized, and waits until all has ended.
func (h *Host) PowerOff() {
	h.mu.Lock()
	if h.phase != off {
		h.phase = off
		h.cutPower()
		h.enqueue(context.Background(), func(ctx context.Context) error {
			h.endProcesses()
			return h.model.Crash(ctx)
		})
	}
	settled := h.settled
	h.mu.Unlock()
	<-settled
}

// PowerOn starts to boot a host that is off. One whose boot hangs needs PowerOff first.
func (h *Host) PowerOn() { h.powerOn() }

func (h *Host) powerOn() (settled <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.phase == off {
		h.phase = booting
		h.power, h.cutPower = context.WithCancel(context.Background())
		h.enqueue(h.power, func(ctx context.Context) error { return h.startUp(ctx, false) })
	}
	return h.settled
}

func (h *Host) reboot(ctx context.Context, soft bool) error {
	return h.call(ctx, func() error {
		if h.blockedBy != "" {
			return errors.New("operation denied due to active block inhibitor")
		}
		faults, err := h.model.Faults()
		if err == nil && !faults.IgnoresReboot {
			h.beginReboot(soft)
		}
		return err
	})
}

// beginReboot needs the lock.
func (h *Host) beginReboot(soft bool) {
	if h.phase == stopping {
		return
	}
	h.phase = stopping
	gate := h.shutdownGate
	h.enqueue(h.power, func(ctx context.Context) error {
		if gate != nil {
			await(ctx, gate)
		}
		await(ctx, time.After(h.config.ShutdownDelay))
		if !h.advance(ctx, func() { h.phase = booting }) {
			return nil
		}
		h.endProcesses()
		if err := h.model.Shutdown(ctx); err != nil {
			return err
		}
		return h.startUp(ctx, soft)
	})
}

func await[T any](ctx context.Context, signal <-chan T) {
	select {
	case <-signal:
	case <-ctx.Done():
	}
}

// enqueue runs a transition after those before it. It needs the lock.
func (h *Host) enqueue(ctx context.Context, transition func(context.Context) error) {
	before, settled := h.settled, make(chan struct{})
	h.settled = settled
	go func() {
		defer close(settled)
		<-before
		if err := transition(ctx); err != nil {
			h.advance(ctx, func() { h.err = errors.Join(h.err, err) })
		}
	}()
}

// advance makes a change under the lock, unless the power was cut.
func (h *Host) advance(ctx context.Context, change func()) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ctx.Err() != nil {
		return false
	}
	change()
	return true
}

func (h *Host) endProcesses() {
	h.mu.Lock()
	services, announce := slices.Collect(maps.Values(h.services)), h.announcedUp
	clear(h.services)
	h.announcedUp = false
	h.mu.Unlock()

	for _, s := range services {
		s.stop()
	}
	if announce && h.config.OnDown != nil {
		h.config.OnDown()
	}
}

func (h *Host) startUp(ctx context.Context, soft bool) error {
	id := h.boot.ID // Only transitions write it, and they take turns.
	if !soft {
		id = string(uuid.NewUUID())
		if err := h.startKernel(id); err != nil {
			return err
		}
	}
	boot, err := h.model.Boot(ctx, id)
	if err != nil || boot.Hung {
		return err
	}
	up := h.advance(ctx, func() {
		h.phase, h.boot, h.announcedUp = running, boot, true
		h.startKubelet(false)
		h.timer = timer{active: h.timerEnabled() && !h.masked[TimerUnit]}
	})
	if up && h.config.OnUp != nil {
		h.config.OnUp(boot)
	}
	return nil
}

// startKernel empties /run, but for the folders that the daemon's pod has made.
func (h *Host) startKernel(bootID string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.masked = map[string]bool{}
	maps.DeleteFunc(h.ownFiles, func(hostPath string, _ []byte) bool { return inRun(hostPath) })
	return errors.Join(
		os.RemoveAll(h.path("/run")),
		os.MkdirAll(h.path(host.RunDir), 0o755),
		os.MkdirAll(h.path(host.OstreeDir), 0o755),
		h.writeFile(bootIDPath, []byte(bootID+"\n")),
	)
}
