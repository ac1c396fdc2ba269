// Package fakenode is a systemd host inside this process, with the bootc stand-in
// installed. The sandbox and the daemon's tests use it; it is no library for others.
package fakenode

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
)

// Config describes a host. Only Root is required.
type Config struct {
	// Root is an empty folder for the host's files: the daemon's --host-root.
	Root   string
	Setup  fakebootc.Setup
	Puller fakebootc.Puller

	// NoBootc makes a host that has neither bootc nor ostree, nor their timer.
	NoBootc bool
	// TimerDisabled leaves bootc's update timer installed, but not started.
	TimerDisabled bool
	// OldSystemd has no SoftRebootsCount.
	OldSystemd bool
	// ShutdownDelay is how long the host is stopping before its processes end.
	ShutdownDelay time.Duration

	// OnUp is called when a boot has finished, the first time before New returns.
	// OnDown is called when the host's processes end, and the host waits for it:
	// stop the daemon there. The two alternate, and must not call PowerOff,
	// PowerOn or Close.
	OnUp   func(fakebootc.Boot)
	OnDown func()
	// OnKubeletRestart is called after each Restart of the kubelet.
	OnKubeletRestart func(KubeletStart)
}

// Host is a running fake host. Its methods are safe for concurrent use.
type Host struct {
	config Config
	model  fakebootc.Host

	mu    sync.Mutex
	phase phase
	boot  fakebootc.Boot
	// power ends when the power is cut.
	power    context.Context
	cutPower context.CancelFunc
	// settled is closed when every transition asked for so far is over.
	settled chan struct{}
	// shutdownGate, if set, keeps the host stopping until it is closed.
	shutdownGate chan struct{}
	announcedUp  bool
	err          error

	services   map[string]*service
	timer      timer
	masked     map[string]bool
	afterWrite func(call string)

	// bootUnits, blockedBy and denials last through reboots.
	bootUnits map[string]BootUnit
	blockedBy string
	denials   Denials

	kubeletStarts  []KubeletStart
	kubeletCrashes func(config []byte) bool

	// What the administrator did, which is no mark of Bootlace's.
	ownFiles map[string][]byte
	ownStage int
}

var _ host.Host = (*Host)(nil)

// New installs a host and boots it.
func New(config Config) (*Host, error) {
	if config.Root == "" || filepath.Clean(config.Root) == "/" {
		return nil, errors.New("a fake host needs a root folder of its own")
	}
	// A boot wipes run/, which must never be someone else's.
	if _, err := os.Lstat(filepath.Join(config.Root, "run")); err == nil {
		return nil, fmt.Errorf("%s is in use: it already has a run folder", config.Root)
	}
	config.Setup.NotBootc = config.Setup.NotBootc || config.NoBootc
	h := &Host{config: config, settled: make(chan struct{}), services: map[string]*service{}, ownFiles: map[string][]byte{}, bootUnits: map[string]BootUnit{}}
	close(h.settled)
	h.model = fakebootc.Host{Root: config.Root, Puller: config.Puller, Reboot: h.reboot}
	if err := h.model.Init(config.Setup); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(h.path(KubeletDir), 0o755); err != nil {
		return nil, err
	}
	<-h.powerOn()
	if err := h.Err(); err != nil {
		return nil, err
	}
	return h, nil
}

// Close cuts the power, and returns Err.
func (h *Host) Close() error {
	h.PowerOff()
	return h.Err()
}

// Err returns what went wrong with the fake itself, in the background.
func (h *Host) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}

// Root returns the folder that holds the host's files.
func (h *Host) Root() string { return h.config.Root }

// State returns the host's deployments.
func (h *Host) State() (fakebootc.State, error) { return h.model.State() }

// Journal returns the host's boots, oldest first.
func (h *Host) Journal() ([]fakebootc.Boot, error) { return h.model.Journal() }

// SetFaults replaces the host's faults.
func (h *Host) SetFaults(faults fakebootc.Faults) error { return h.model.SetFaults(faults) }

// AfterWrite sets a hook that is called after each host.Host call that changed
// something, before its caller learns of it. nil removes the hook.
func (h *Host) AfterWrite(hook func(call string)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.afterWrite = hook
}

// Exec runs bootc, ostree or cat as an administrator would, and returns its
// standard output. A failure's error holds its standard error.
func (h *Host) Exec(ctx context.Context, argv ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	var shell *service
	err := h.call(ctx, func() error {
		shell = h.startService(fmt.Sprintf("session-%p.scope", &stdout), false, func(ctx context.Context) int {
			return h.administer(ctx, fakebootc.Command{Args: argv, Stdout: &stdout, Stderr: &stderr})
		})
		return nil
	})
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, shell.kill)()
	<-shell.done
	if shell.exit != (host.Exit{}) {
		return stdout.String(), fmt.Errorf("%q ended with %+v: %s", argv, shell.exit, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), nil
}

// WriteFile writes a file of the host's own, such as /etc/ostree/auth.json.
func (h *Host) WriteFile(hostPath string, content []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ownFiles[hostPath] = bytes.Clone(content)
	return h.writeFile(hostPath, content)
}

// ReadFile reads a file of the host.
func (h *Host) ReadFile(hostPath string) ([]byte, error) { return os.ReadFile(h.path(hostPath)) }

func (h *Host) writeFile(hostPath string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(h.path(hostPath)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(h.path(hostPath), content, 0o644)
}

// path keeps even a path with ".." under the root.
func (h *Host) path(hostPath string) string {
	return filepath.Join(h.config.Root, filepath.Join("/", hostPath))
}

// call runs one request to systemd, with the lock held.
func (h *Host) call(ctx context.Context, request func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if h.phase != running && h.phase != stopping {
		return ErrDown
	}
	return request()
}

// wrote tells the hook of a call, if it succeeded.
func (h *Host) wrote(call string, err error) error {
	h.mu.Lock()
	hook := h.afterWrite
	h.mu.Unlock()
	if err == nil && hook != nil {
		hook(call)
	}
	return err
}
