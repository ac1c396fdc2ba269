package fakenode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"syscall"

	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
)

var (
	errStopping = errors.New("transaction is destructive: the host is shutting down")
	envLine     = regexp.MustCompile(`(?m)^(\w+)="(.*)"$`)
	envEscape   = regexp.MustCompile("\\\\([\\\\\"$`])")
	serviceName = regexp.MustCompile(`^[A-Za-z0-9:_.\\-]{1,247}\.service$`)
)

// service is a process under systemd.
type service struct {
	transient bool
	kill      context.CancelFunc
	// exit may be read once done is closed.
	exit host.Exit
	done chan struct{}
}

func (s *service) stop() {
	s.kill()
	<-s.done
}

func (s *service) unit() host.Unit {
	select {
	case <-s.done:
		return host.Unit{Exists: true, Exit: new(s.exit)}
	default:
		return host.Unit{Exists: true, Active: true}
	}
}

// startService needs the lock.
func (h *Host) startService(name string, transient bool, main func(context.Context) int) *service {
	ctx, kill := context.WithCancel(h.power)
	s := &service{transient: transient, kill: kill, done: make(chan struct{})}
	h.services[name] = s
	go func() {
		defer close(s.done)
		defer kill()
		if s.exit.Status = main(ctx); s.exit.Status != 0 && ctx.Err() != nil {
			s.exit = host.Exit{Status: int(syscall.SIGTERM), Killed: true}
		}
	}()
	return s
}

// Launch implements host.Host.
func (h *Host) Launch(ctx context.Context, command host.Command) error {
	return h.wrote(fmt.Sprintf("Launch %s %q", command.Unit, command.Argv), h.call(ctx, func() error {
		switch {
		case !serviceName.MatchString(command.Unit) || len(command.Argv) == 0:
			return fmt.Errorf("invalid unit %q: it needs a service's name and a command", command.Unit)
		case h.phase == stopping:
			return errStopping
		case h.services[command.Unit] != nil || h.installed(command.Unit):
			return fmt.Errorf("unit %s was already loaded or has a fragment file", command.Unit)
		}
		command.Argv = slices.Clone(command.Argv)
		command.Env = append([]string{"INVOCATION_ID=" + command.Unit}, command.Env...)
		if command.EnvFile != "" {
			variables, err := h.readEnvFile(command.EnvFile)
			if err != nil {
				return err
			}
			command.Env = append(command.Env, variables...)
		}
		h.startService(command.Unit, true, func(ctx context.Context) int { return h.runRedirected(ctx, command) })
		return nil
	}))
}

// readEnvFile reads the part of systemd's syntax that has NAME="value" lines.
func (h *Host) readEnvFile(hostPath string) ([]string, error) {
	content, err := os.ReadFile(h.path(hostPath))
	var variables []string
	for _, match := range envLine.FindAllStringSubmatch(string(content), -1) {
		variables = append(variables, match[1]+"="+envEscape.ReplaceAllString(match[2], "$1"))
	}
	return variables, err
}

// Remove implements host.Host.
func (h *Host) Remove(ctx context.Context, name string) error {
	s, err := h.killService(ctx, name)
	if s == nil {
		return err
	}
	h.mu.Lock()
	if h.services[name] == s {
		delete(h.services, name)
	}
	h.mu.Unlock()
	return h.wrote("Remove "+name, nil)
}

// KillUnit kills a service's process, as the OOM killer might. The unit stays.
func (h *Host) KillUnit(name string) error {
	s, err := h.killService(context.Background(), name)
	if s == nil && err == nil {
		return fmt.Errorf("unit %s not loaded", name)
	}
	return err
}

// RunningUnits returns the names of the transient units whose commands have not ended.
func (h *Host) RunningUnits() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var names []string
	for name, s := range h.services {
		if s.transient && s.unit().Active {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// killService returns the service once it has ended, or nil if there is none.
func (h *Host) killService(ctx context.Context, name string) (*service, error) {
	var s *service
	err := h.call(ctx, func() error {
		s = h.services[name]
		return nil
	})
	if s != nil {
		s.stop()
	}
	return s, err
}

func (h *Host) runRedirected(ctx context.Context, command host.Command) int {
	if status := h.denial(command); status != 0 {
		return status
	}
	outputs := []io.Writer{io.Discard, io.Discard}
	for i, hostPath := range []string{command.Stdout, command.Stderr} {
		if hostPath == "" {
			continue
		}
		file, err := os.OpenFile(h.path(hostPath), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return host.ExitStdout
		}
		defer func() { _ = file.Close() }()
		outputs[i] = file
	}
	return h.execute(ctx, fakebootc.Command{Args: command.Argv, Env: command.Env, Stdout: outputs[0], Stderr: outputs[1], Pipe: h.pipesOf(command)})
}

// execute runs one of the host's few programs.
func (h *Host) execute(ctx context.Context, command fakebootc.Command) int {
	if len(command.Args) == 0 {
		return host.ExitNotFound
	}
	switch program := path.Base(command.Args[0]); {
	case program == "cat":
		return h.cat(command)
	case program == "grep", program == "test":
		return h.checkFile(command.Args)
	case program == "journalctl":
		return h.journalctl(command)
	case program == "install", program == "mv", program == "rm", program == "sync":
		return h.changeFile(command)
	case (program == "bootc" || program == "ostree") && !h.config.NoBootc:
		return h.model.Run(ctx, command)
	default:
		return host.ExitNotFound
	}
}

func (h *Host) cat(command fakebootc.Command) int {
	status := 0
	for _, name := range command.Args[1:] {
		if name == "--" {
			continue
		}
		content, err := h.ReadFile(name)
		if err == nil {
			_, err = command.Stdout.Write(content)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			_, _ = fmt.Fprintf(command.Stderr, "cat: %s: No such file or directory\n", name)
			status = 1
		case err != nil:
			_, _ = fmt.Fprintf(command.Stderr, "cat: %s: %v\n", name, errors.Unwrap(err))
			status = 1
		}
	}
	return status
}

// administer runs a command that is not Bootlace's, and notes what it staged.
func (h *Host) administer(ctx context.Context, command fakebootc.Command) int {
	before, beforeErr := h.State()
	status := h.execute(ctx, command)
	after, afterErr := h.State()
	h.advance(ctx, func() {
		h.err = errors.Join(h.err, beforeErr, afterErr)
		if after.LastID != before.LastID && (slices.Contains(command.Args, "switch") || slices.Contains(command.Args, "upgrade")) {
			h.ownStage = after.LastID
		}
	})
	return status
}
