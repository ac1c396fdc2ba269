// Package fakebootc is the one model of bootc, and of the `ostree admin` verbs
// beside it, that all tests use. It keeps bootc's traps on purpose: change it to
// match bootc, never to suit the daemon.
//
// It models the ostree backend, without signature verification. Recordings of the
// real programs, in tests/framework/recording, hold it to them.
// A flag that bootc has and the model lacks fails, and says so.
package fakebootc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"bootlace/tests/framework/fixtures/osimage"
)

// Host is a machine whose files are under Root. Without Memory all its state is in
// those files, so any number of values and processes may stand for the same machine.
type Host struct {
	Root   string
	Memory *Memory
	Puller Puller
	// Reboot asks the host's systemd to reboot, for --apply.
	Reboot func(ctx context.Context, soft bool) error
	// Pause, unless nil, replaces polling. It returns at that time, unless it is zero, or when the faults or the lock change.
	Pause func(ctx context.Context, until time.Time) error
}

// Memory holds the state of a machine that only this process knows. It is not safe for concurrent use.
type Memory struct {
	Disk    Disk
	state   State
	faults  Faults
	journal []Boot
	locked  bool
}

// Setup describes a newly installed host. The zero value is a sound one.
type Setup struct {
	// Release defaults to ReleaseUpgradeLock.
	Release Release
	// Architecture defaults to this machine's.
	Architecture string
	// Initial is the installed image. Empty fields get defaults.
	Initial Deployment
	// NotBootc makes a host that has the programs but was not booted through them.
	NotBootc bool
	// NoComposefs makes the preparation of a soft reboot fail.
	NoComposefs bool
}

// The image of a host whose Setup names none.
const (
	InitialImage   = "registry.example/os:installed"
	InitialVersion = "1.0"
)

// Init installs the host. Boot then starts it for the first time.
func (h Host) Init(setup Setup) error {
	release := cmp.Or(setup.Release, ReleaseUpgradeLock)
	if !slices.Contains(Releases(), release) {
		return fmt.Errorf("unknown bootc release %q: choose one of %v", release, Releases())
	}
	if _, err := h.State(); !errors.Is(err, ErrNotInstalled) {
		return fmt.Errorf("%s is already installed", h.Root)
	}
	state := State{Release: release, Architecture: cmp.Or(setup.Architecture, runtime.GOARCH), NoComposefs: setup.NoComposefs}
	if !setup.NotBootc {
		initial := setup.Initial
		initial.Image = cmp.Or(initial.Image, InitialImage)
		initial.Version = cmp.Or(initial.Version, InitialVersion)
		initial.Kernel = cmp.Or(initial.Kernel, osimage.DefaultKernel)
		initial.Digest = cmp.Or(initial.Digest, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(initial.Image))))
		initial = state.number(initial)
		state.Deployments, state.BootedID = []Deployment{initial}, initial.ID
		if err := h.notify(); err != nil {
			return err
		}
	}
	return h.save(state)
}

// Command is one run of bootc or ostree.
type Command struct {
	// Args begins with the program, whose base name tells which of the two it is.
	Args           []string
	Env            Environment
	Stdout, Stderr io.Writer
	// Pipe, unless nil, returns the pipe that is open as a file descriptor, or nil.
	Pipe func(fd int) io.Writer
}

// Environment is a process's variables, each as NAME=value.
type Environment []string

// Get returns the last value given to the variable, or "".
func (e Environment) Get(name string) string {
	var value string
	for _, entry := range e {
		if rest, found := strings.CutPrefix(entry, name+"="); found {
			value = rest
		}
	}
	return value
}

// Run runs the command and returns its exit status. Ending ctx kills it.
func (h Host) Run(ctx context.Context, command Command) int {
	state, err := h.State()
	if err == nil {
		err = (&process{Host: h, Command: command, state: state}).run(ctx)
	}
	if err == nil {
		return 0
	}
	if usage, ok := errors.AsType[usageError](err); ok {
		_, _ = fmt.Fprintf(command.Stderr, "error: %s\n\nFor more information, try '--help'.\n", usage)
		return 2
	}
	prefix := "error: "
	if len(command.Args) > 0 && filepath.Base(command.Args[0]) == "bootc" && state.Release != "" && !state.Release.since("1.4") {
		prefix = "ERROR "
	}
	if ctx.Err() == nil { // A killed process has no last words.
		_, _ = fmt.Fprintf(command.Stderr, "%s%v\n", prefix, err)
	}
	return 1
}

// process is a running command, and its view of the host.
type process struct {
	Host
	Command
	state    State
	progress progress
}

func (p *process) run(ctx context.Context) error {
	if len(p.Args) == 0 {
		return usageError("no program was named")
	}
	switch program := filepath.Base(p.Args[0]); program {
	case "bootc":
		return p.bootc(ctx, p.Args[1:])
	case "ostree":
		return p.ostree(ctx, p.Args[1:])
	default:
		return fmt.Errorf("the fake is bootc or ostree, not %q", program)
	}
}

func (p *process) printf(format string, args ...any) { _, _ = fmt.Fprintf(p.Stdout, format, args...) }

// locked runs work under the sysroot lock, on the state that it finds there.
func (p *process) locked(ctx context.Context, work func() error) error {
	unlock, err := p.lock(ctx, func() {
		if p.state.Release.since("1.7") {
			_, _ = fmt.Fprintln(p.Stderr, "Waiting for sysroot lock...")
		} else {
			p.printf("Waiting for sysroot lock...\n")
		}
	})
	if err != nil {
		return err
	}
	defer unlock()
	if p.state, err = p.State(); err != nil {
		return err
	}
	return work()
}

func (p *process) inContainer() bool {
	return p.Env.Get("container") != "" || p.exists("/run/.containerenv") || p.exists("/.dockerenv")
}

func (h Host) exists(hostPath string) bool {
	_, err := h.disk().Stat(hostPath)
	return err == nil
}

// failure is an error in the words of bootc or one of its parts.
type failure string

func (f failure) Error() string { return string(f) }

// chain puts one of bootc's context phrases ahead of an error, if there is one.
func chain(phrase string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", phrase, err)
}
