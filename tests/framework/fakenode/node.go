// Package fakenode is the one fake machine with faults: systemd, a kubelet's service
// and a disk, around the bootc of package fakebootc.
//
// On a directory it runs in real time, and is safe for concurrent use. In memory it
// has one caller at a time, and nothing happens between calls: see Due and Step.
package fakenode

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode/memdisk"
)

// Config describes a host. The zero value is a sound one in memory.
type Config struct {
	// Root, unless empty, is an empty folder for the host's files: the daemon's --host-root.
	Root   string
	Setup  fakebootc.Setup
	Puller fakebootc.Puller
	// NewBootID, unless nil, replaces random IDs. It must not call the host.
	NewBootID func() string

	// NoBootc makes a host that has neither bootc nor ostree, nor their timer.
	NoBootc bool
	// TimerDisabled leaves bootc's update timer installed, but not started.
	TimerDisabled bool
	// OldSystemd has no SoftRebootsCount.
	OldSystemd bool

	// OnUp is called when a boot has finished, the first time before New returns.
	// OnDown is called when the host's processes end, before anything is finalized:
	// stop the daemon there. The two alternate, and must not call PowerOff, Step or Close.
	OnUp   func(fakebootc.Boot)
	OnDown func()
	// OnKubeletRestart is called after each Restart of the kubelet.
	OnKubeletRestart func(KubeletStart)
	// BeforeCall is told of each call to host.Host and, in memory, to its Disk. Its
	// error is that call's. No lock is held, so it may block or panic.
	BeforeCall func(Call) error
}

// Call is one call to a host.
type Call struct {
	// Verb is the method, Name its unit or file, and Argv the command of a Launch.
	Verb, Name string
	Argv       []string
	// Changes is false for a call that leaves all that can be seen as it is.
	Changes bool
}

func (c Call) String() string {
	if c.Argv != nil {
		return fmt.Sprintf("%s %s %q", c.Verb, c.Name, c.Argv)
	}
	return strings.TrimSpace(c.Verb + " " + c.Name)
}

// Host is a fake machine. It is a state machine under one lock, whose commands are coroutines.
type Host struct {
	config Config
	// disk is for the host's own programs, and shared is the same for callers of host.Host.
	disk   fakebootc.Disk
	shared host.Disk
	// turn is held through a boot or a shutdown, with its hook. It is taken before mu.
	turn sync.Mutex

	mu    sync.Mutex
	model fakebootc.Host
	// alarm calls Step when it is due. It is nil in memory.
	alarm *time.Timer
	phase phase
	since time.Time
	boot  fakebootc.Boot
	// soft is whether the reboot under way keeps the kernel, and held whether its shutdown must wait.
	soft, held bool
	err        error

	services   []*service
	timer      timer
	masked     map[string]bool
	afterWrite func(call string)

	// bootUnits, blockedBy and denials last through reboots.
	bootUnits map[string]BootUnit
	blockedBy string
	denials   Denials

	kubeletStarts  []KubeletStart
	kubeletCrashes func(config []byte) bool
	kubeletHome    string

	// What the administrator did, which is no leftover of Bootlace's.
	ownFiles map[string][]byte
	ownStage int
}

var _ host.Host = (*Host)(nil)

// New installs a host and boots it.
func New(config Config) (*Host, error) {
	config.Setup.NotBootc = config.Setup.NotBootc || config.NoBootc
	if config.NewBootID == nil {
		config.NewBootID = func() string { return string(uuid.NewUUID()) }
	}
	h := &Host{config: config, phase: booting, since: time.Now(), ownFiles: map[string][]byte{}, bootUnits: map[string]BootUnit{}}
	if config.Root == "" {
		memory := memdisk.New(memdisk.State{"/var": memdisk.Folder, "/var/lib": memdisk.Folder})
		h.disk = memory
		h.shared = memory.WithHook(func(verb, name string, changes bool) error { return h.before(Call{verb, name, nil, changes}) })
	} else {
		h.disk, h.shared, h.alarm = fakebootc.Dir(config.Root), host.Dir(config.Root), time.AfterFunc(math.MaxInt64, h.Step)
	}
	// A boot wipes run/, which must never be someone else's.
	if _, err := h.disk.Lstat("/run"); err == nil || filepath.Clean(config.Root) == "/" {
		return nil, fmt.Errorf("%s is in use: a fake host needs a root folder of its own", config.Root)
	}
	h.model = fakebootc.Host{Root: config.Root, Memory: &fakebootc.Memory{Disk: h.disk}, Puller: config.Puller, Reboot: h.requestReboot}
	if err := errors.Join(h.model.Init(config.Setup), h.disk.Mkdir(KubeletDir, 0o755)); err != nil {
		return nil, err
	}
	h.Step()
	return h, read(h, func() error { return h.err })
}

// Close cuts the power, and returns what has gone wrong with the fake itself.
func (h *Host) Close() error {
	h.PowerOff()
	return read(h, func() error { return h.err })
}

// Disk implements host.Host.
func (h *Host) Disk() host.Disk { return h.shared }

// Root returns the folder that holds the host's files.
func (h *Host) Root() string { return h.config.Root }

// State returns the host's deployments.
func (h *Host) State() (fakebootc.State, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.model.State()
}

// NextBoot returns the deployment that an orderly reboot would enter now, if nothing failed.
func (h *Host) NextBoot() *fakebootc.Deployment { return read(h, h.model.NextBoot) }

// Journal returns the host's boots, oldest first.
func (h *Host) Journal() ([]fakebootc.Boot, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.model.Journal()
}

// SetFaults replaces the host's faults.
func (h *Host) SetFaults(faults fakebootc.Faults) (err error) {
	h.change(func() {
		err = h.model.SetFaults(faults)
		h.wakeServices()
	})
	return err
}

// FixImages takes the defects out of the images that the host has.
func (h *Host) FixImages() { h.change(h.model.Memory.FixImages) }

// AfterWrite sets a hook that is called after each call that asked systemd for a
// change, before its caller learns of it. nil removes the hook.
func (h *Host) AfterWrite(hook func(call string)) { h.change(func() { h.afterWrite = hook }) }

// WriteFile writes a file of the host's own, such as /etc/ostree/auth.json.
func (h *Host) WriteFile(name string, content []byte) error {
	h.change(func() { h.ownFiles[name] = bytes.Clone(content) })
	return h.disk.WriteFile(name, content)
}

// ReadFile reads a file of the host.
func (h *Host) ReadFile(name string) ([]byte, error) { return h.disk.ReadFile(name) }

func read[T any](h *Host, get func() T) T {
	h.mu.Lock()
	defer h.mu.Unlock()
	return get()
}

// change holds the lock, and then sets the alarm for whatever has become due.
func (h *Host) change(edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
	if h.alarm == nil {
		return
	}
	if due := h.due(); !due.IsZero() {
		h.alarm.Reset(time.Until(due))
	}
}

// whileUp is change, for what a host that is down refuses.
func (h *Host) whileUp(request func() error) error {
	err := ErrDown
	h.change(func() {
		if h.up() {
			err = request()
		}
	})
	return err
}

func (h *Host) before(call Call) error {
	if h.config.BeforeCall == nil {
		return nil
	}
	return h.config.BeforeCall(call)
}

// call runs one request to systemd, between the hooks.
func (h *Host) call(ctx context.Context, call Call, request func() error) error {
	if err := cmp.Or(h.before(call), ctx.Err()); err != nil {
		return err
	}
	var after func(string)
	err := h.whileUp(func() error {
		after = h.afterWrite
		return request()
	})
	if err == nil && call.Changes && after != nil {
		after(call.String())
	}
	return err
}

func write(verb, name string) Call { return Call{Verb: verb, Name: name, Changes: true} }
