package fakenode

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"bootlace/daemon/decide"
)

// Where every host has its kubelet.
const (
	KubeletUnit   = "kubelet.service"
	KubeletDir    = "/var/lib/kubelet"
	KubeletConfig = KubeletDir + "/config.json"
)

// crashDelay is how long a kubelet that crashes looks well, as a real one does.
const crashDelay = 200 * time.Millisecond

const kubeletPID = 700

// SetKubeletHome gives the kubelet the variable HOME, as User=root in its unit does.
func (h *Host) SetKubeletHome(home string) { h.change(func() { h.kubeletHome = home }) }

// readThroughProc is ReadFile with what /proc has of the kubelet, whose working folder is the root.
func (h *Host) readThroughProc(name string) ([]byte, error) {
	proc := fmt.Sprint("/proc/", kubeletPID)
	if name != proc+"/environ" {
		return h.ReadFile(strings.TrimPrefix(name, proc+"/cwd"))
	}
	environ := "PATH=/usr/bin\x00"
	if h.kubeletHome != "" {
		environ += "HOME=" + h.kubeletHome + "\x00"
	}
	return []byte(environ), nil
}

// KubeletStart is one run of the kubelet.
type KubeletStart struct {
	At time.Time
	// Restart is false for the run that a boot began.
	Restart bool
	// Config is what KubeletConfig held then: nil if it did not exist.
	Config []byte
	// Crashes is whether this run ends at once.
	Crashes bool
}

// KubeletStarts returns the kubelet's runs in all boots, oldest first.
func (h *Host) KubeletStarts() []KubeletStart {
	return read(h, func() []KubeletStart { return slices.Clone(h.kubeletStarts) })
}

// CrashKubeletIf makes each later run of the kubelet crash if the function, given
// the content of KubeletConfig, says so. It must not call the host. nil fixes the kubelet.
func (h *Host) CrashKubeletIf(crashes func(config []byte) bool) {
	h.change(func() { h.kubeletCrashes = crashes })
}

// Service implements host.Host, for the kubelet alone.
func (h *Host) Service(ctx context.Context, name string) (service decide.Service, err error) {
	err = h.call(ctx, Call{Verb: "Service", Name: name}, func() error {
		if name == KubeletUnit {
			run := h.kubeletStarts[len(h.kubeletStarts)-1]
			service = decide.Service{StartedAt: run.At, Running: !run.Crashes || time.Since(run.At) < crashDelay}
			if service.Running {
				service.PID = kubeletPID
			}
		}
		return nil
	})
	return service, err
}

// Restart implements host.Host, for the kubelet alone.
func (h *Host) Restart(ctx context.Context, name string) error {
	var run KubeletStart
	err := h.call(ctx, write("Restart", name), func() error {
		switch {
		case name != KubeletUnit:
			return fmt.Errorf("unit %s not found", name)
		case h.phase == stopping:
			return errStopping
		}
		run = h.startKubelet(true)
		return nil
	})
	if err == nil && h.config.OnKubeletRestart != nil {
		h.config.OnKubeletRestart(run)
	}
	return err
}

// startKubelet needs the lock.
func (h *Host) startKubelet(restart bool) KubeletStart {
	config, _ := h.ReadFile(KubeletConfig) // To a kubelet, a file that it cannot read is none.
	run := KubeletStart{At: time.Now(), Restart: restart, Config: config}
	run.Crashes = h.kubeletCrashes != nil && h.kubeletCrashes(config)
	h.kubeletStarts = append(h.kubeletStarts, run)
	return run
}
