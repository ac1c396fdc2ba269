// Package hostexec runs programs on the host, each in a transient unit whose
// output goes to files that the daemon can read.
package hostexec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
)

const (
	// usualTimeout ends a short command. bootc waits without limit for its lock, which
	// someone else's download may hold.
	usualTimeout = 2 * time.Minute

	firstPoll = 2 * time.Millisecond
	lastPoll  = 250 * time.Millisecond
)

// Slot is a unit name in which one command at a time runs. The name is all that a
// new daemon needs to find a command that an earlier one began.
type Slot struct {
	Host host.Host
	// Name is the unit's name between "bootlace-" and ".service".
	Name string
	// EnvFile, unless nil, gives each command its host.Command.EnvFile.
	EnvFile func() string
	// Timeout, unless zero, replaces the usual one.
	Timeout time.Duration
	// WithProgress gives each command a host.Command.Progress.
	WithProgress bool
}

// Progress returns the command's last line of progress, if there is one to read.
// The line may be torn.
func (s Slot) Progress() []byte {
	line, _ := s.readOutput("progress")
	return line
}

// Error is a command that did not succeed.
type Error struct {
	// Exit is nil if the command never ran.
	Exit   *decide.Exit
	Stderr string
}

func (e *Error) Error() string {
	switch text := strings.TrimSpace(e.Stderr); {
	case e.Exit == nil:
		return "systemd did not start the command"
	case e.Exit.Killed:
		return fmt.Sprintf("killed by signal %d", e.Exit.Status)
	case text != "":
		return text
	case e.NotFound():
		return "the program is not installed, or systemd may not execute it"
	case e.Unstarted():
		return fmt.Sprintf("systemd could not open the command's output files in %s, and gave status %d", host.RunDir, e.Exit.Status)
	default:
		return fmt.Sprintf("exit status %d", e.Exit.Status)
	}
}

// NotFound reports whether the program does not exist on the host.
func (e *Error) NotFound() bool {
	return e.Exit != nil && *e.Exit == decide.Exit{Status: host.ExitNotFound}
}

// Unstarted reports whether systemd could not open the command's files, or execute it.
func (e *Error) Unstarted() bool {
	return e.Exit != nil && !e.Exit.Killed && slices.Contains([]int{host.ExitNotFound, host.ExitStdout, host.ExitStderr}, e.Exit.Status)
}

// Run runs a short command to its end, returns its output, and leaves the slot empty.
func (s Slot) Run(ctx context.Context, env []string, argv ...string) ([]byte, error) {
	return s.run(ctx, s.command(env, argv))
}

// Check runs a short command that answers by its exit status. It has no output files.
func (s Slot) Check(ctx context.Context, argv ...string) (status int, err error) {
	_, err = s.run(ctx, host.Command{Unit: s.unit(), Description: describe(argv), Argv: argv})
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Exit != nil && !refusal.Exit.Killed && !refusal.Unstarted() {
		return refusal.Exit.Status, nil
	}
	return 0, err
}

func (s Slot) run(ctx context.Context, command host.Command) ([]byte, error) {
	if err := s.Drain(ctx); err != nil {
		return nil, err
	}
	if err := s.launch(ctx, command); err != nil {
		return nil, err
	}
	unit, err := s.wait(ctx)
	if err != nil {
		return nil, err
	}
	var stdout []byte
	if unit.Active {
		err = fmt.Errorf("stopped after %s; another bootc or ostree command may hold the host's lock", s.limit())
	} else {
		stdout, err = s.Result(unit)
	}
	if err := s.Clear(ctx); err != nil {
		return nil, err
	}
	return stdout, err
}

// ReadFile reads a file that the pod does not mount.
func (s Slot) ReadFile(ctx context.Context, hostPath string) (data []byte, found bool, err error) {
	data, err = s.Run(ctx, nil, "cat", hostPath)
	if refusal, ok := errors.AsType[*Error](err); ok && strings.Contains(refusal.Stderr, "No such file or directory") {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading the host's %s: %w", hostPath, err)
	}
	return data, true, nil
}

// Drain empties the slot. A short command that an earlier daemon left may be
// changing the host, so it first gets its time to finish.
func (s Slot) Drain(ctx context.Context) error {
	unit, err := s.wait(ctx)
	switch {
	case err != nil:
		return err
	case unit.Exists:
		return s.Clear(ctx)
	default:
		return nil
	}
}

// Start starts a command in an empty slot.
func (s Slot) Start(ctx context.Context, env []string, argv ...string) error {
	return s.launch(ctx, s.command(env, argv))
}

func (s Slot) launch(ctx context.Context, command host.Command) error {
	// systemd does not truncate them, and they outlast their unit in a soft reboot.
	if err := s.removeFiles(); err != nil {
		return err
	}
	err := s.Host.Launch(ctx, command)
	if err != nil && s.WithProgress && ctx.Err() == nil {
		return errors.Join(err, s.Clear(ctx)) // The pipe is made before systemd is asked.
	}
	return err
}

func describe(argv []string) string { return "Bootlace: " + strings.Join(argv, " ") }

func (s Slot) command(env, argv []string) host.Command {
	command := host.Command{
		Unit:        s.unit(),
		Description: describe(argv),
		Argv:        argv,
		Env:         append([]string{"LC_ALL=C"}, env...), // Errors are matched in English.
		Stdout:      s.file("out"),
		Stderr:      s.file("err"),
	}
	if s.EnvFile != nil {
		command.EnvFile = s.EnvFile()
	}
	if s.WithProgress {
		command.Progress = host.Progress{Pipe: s.file("pipe"), LastLine: s.file("progress")}
	}
	return command
}

// State returns the state of the slot's unit.
func (s Slot) State(ctx context.Context) (decide.Unit, error) { return s.Host.Unit(ctx, s.unit()) }

// Result returns the output of a command that has ended, or an *Error.
func (s Slot) Result(unit decide.Unit) ([]byte, error) {
	if unit.Succeeded() {
		return s.readOutput("out")
	}
	stderr, err := s.readErrors()
	if err != nil {
		return nil, err
	}
	return nil, &Error{Exit: unit.Exit, Stderr: stderr}
}

// Clear stops the command, if it runs, and removes its unit and its output.
func (s Slot) Clear(ctx context.Context) error {
	// The unit goes after the files, since it is what leads a new daemon to them.
	if err := s.removeFiles(); err != nil {
		return err
	}
	if err := s.Host.Remove(ctx, s.unit()); err != nil {
		return err
	}
	return s.removeFiles() // A command that was only starting has made them again.
}

// wait returns the unit once its command has ended, or its time is up.
func (s Slot) wait(ctx context.Context) (decide.Unit, error) {
	deadline := time.Now().Add(s.limit())
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		unit, err := s.State(ctx)
		if err != nil || !unit.Active || time.Now().After(deadline) {
			return unit, err
		}
		select {
		case <-ctx.Done():
			return unit, ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (s Slot) removeFiles() error {
	var errs []error
	for _, extension := range []string{"out", "err", "pipe", "progress"} {
		errs = append(errs, hostfile.Remove(s.Host.Disk(), s.file(extension)))
	}
	return errors.Join(errs...)
}

func (s Slot) limit() time.Duration { return cmp.Or(s.Timeout, usualTimeout) }

func (s Slot) unit() string { return "bootlace-" + s.Name + ".service" }

func (s Slot) file(extension string) string { return host.RunDir + "/" + s.Name + "." + extension }
