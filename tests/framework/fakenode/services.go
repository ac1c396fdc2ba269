package fakenode

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"syscall"
	"time"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
)

var (
	errStopping = errors.New("transaction is destructive: the host is shutting down")
	envLine     = regexp.MustCompile(`(?m)^(\w+)="(.*)"$`)
	envEscape   = regexp.MustCompile("\\\\([\\\\\"$`])")
	serviceName = regexp.MustCompile(`^[A-Za-z0-9:_.\\-]+\.service$`)
)

// service is a process under systemd. It runs as a coroutine, with the host's lock held.
type service struct {
	name      string
	transient bool
	next      func() (time.Time, bool)
	stop      func()
	// due is when it goes on. It is zero once it has ended, and while it waits for others.
	due time.Time
	// exit may be read once done is closed.
	exit *decide.Exit
	done chan struct{}
}

// A program is a service's main function. Its model pauses by leaving the coroutine.
type program func(ctx context.Context, model fakebootc.Host) int

// Launch implements host.Host.
func (h *Host) Launch(ctx context.Context, command host.Command) error {
	return h.call(ctx, Call{"Launch", command.Unit, command.Argv, true}, func() error {
		if !serviceName.MatchString(command.Unit) || len(command.Unit) > 255 || len(command.Argv) == 0 {
			return fmt.Errorf("invalid unit %q: it needs a service's name and a command", command.Unit)
		}
		command.Argv = slices.Clone(command.Argv)
		command.Env = append([]string{"INVOCATION_ID=" + command.Unit}, command.Env...)
		if command.EnvFile != "" {
			content, err := h.ReadFile(command.EnvFile)
			if err != nil {
				return err
			}
			// This is the part of systemd's syntax that has NAME="value" lines.
			for _, match := range envLine.FindAllStringSubmatch(string(content), -1) {
				command.Env = append(command.Env, match[1]+"="+envEscape.ReplaceAllString(match[2], "$1"))
			}
		}
		return h.startTransient(command.Unit, func(ctx context.Context, model fakebootc.Host) int { return h.runRedirected(ctx, model, command) })
	})
}

// Schedule implements host.Host.
func (h *Host) Schedule(ctx context.Context, timer, _ string, delay time.Duration, commands [][]string) error {
	return h.call(ctx, write("Schedule", timer), func() error {
		end := time.Now().Add(delay)
		return h.startTransient(timer, func(ctx context.Context, model fakebootc.Host) int {
			for !isDue(end) {
				if model.Pause(ctx, end) != nil {
					return 1
				}
			}
			h.unload(timer)
			for _, argv := range commands {
				h.err = errors.Join(h.err, Coreutil(h.disk, argv))
			}
			return 0
		})
	})
}

// Remove implements host.Host.
func (h *Host) Remove(ctx context.Context, name string) error {
	return h.call(ctx, write("Remove", name), func() error {
		h.kill(h.service(name))
		h.unload(name)
		return nil
	})
}

// Exec runs one of the host's programs as an administrator would, and returns its standard
// output. A failure's error holds its standard error. In memory, the program must not have to wait.
func (h *Host) Exec(ctx context.Context, argv ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	var shell *service
	err := h.whileUp(func() error {
		shell = h.start(fmt.Sprintf("session-%p.scope", &stdout), false, h.administer(fakebootc.Command{Args: argv, Stdout: &stdout, Stderr: &stderr}))
		return nil
	})
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { h.change(func() { h.kill(shell) }) })()
	if <-shell.done; *shell.exit != (decide.Exit{}) {
		err = fmt.Errorf("%q ended with %+v: %s", argv, *shell.exit, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), err
}

// RunningUnits returns the names of the transient units whose commands have not ended, oldest first.
func (h *Host) RunningUnits() (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.services {
		if s.transient && s.exit == nil {
			names = append(names, s.name)
		}
	}
	return names
}

// service returns nil if there is none. It needs the lock, as do the functions below it.
func (h *Host) service(name string) *service {
	if i := slices.IndexFunc(h.services, func(s *service) bool { return s.name == name }); i >= 0 {
		return h.services[i]
	}
	return nil
}

func (h *Host) unload(name string) {
	h.services = slices.DeleteFunc(h.services, func(s *service) bool { return s.name == name })
}

func (h *Host) startTransient(name string, main program) error {
	switch {
	case h.phase == stopping:
		return errStopping
	case h.service(name) != nil || h.installed(name):
		return fmt.Errorf("unit %s was already loaded or has a fragment file", name)
	}
	h.start(name, true, main)
	return nil
}

// start in memory runs the program up to its first wait, so that no caller has to sleep for a short one.
func (h *Host) start(name string, transient bool, main program) *service {
	ctx, cancel := context.WithCancel(context.Background())
	s := &service{name: name, transient: transient, due: time.Now(), done: make(chan struct{})}
	next, stop := iter.Pull(func(yield func(time.Time) bool) {
		model := h.model
		model.Pause = func(ctx context.Context, until time.Time) error {
			yield(until)
			return ctx.Err()
		}
		if h.alarm != nil && model.Puller != nil {
			model.Puller = h.unlockedPuller(model.Pause)
		}
		if status := main(ctx, model); ctx.Err() == nil {
			h.end(s, decide.Exit{Status: status})
		}
	})
	s.next, s.stop = next, func() { cancel(); stop() }
	if h.services = append(h.services, s); h.alarm == nil {
		h.resume(s)
	}
	return s
}

func (h *Host) resume(s *service) { s.due, _ = s.next() }

// kill takes nil for a service that does not exist.
func (h *Host) kill(s *service) {
	if s != nil && s.exit == nil {
		s.stop()
		h.end(s, decide.Exit{Status: int(syscall.SIGTERM), Killed: true})
	}
}

func (h *Host) end(s *service, exit decide.Exit) {
	s.exit, s.due = &exit, time.Time{}
	close(s.done)
	h.wakeServices() // It may have held bootc's lock.
}

// wakeServices has those that wait look again.
func (h *Host) wakeServices() {
	for _, s := range h.services {
		if s.exit == nil {
			s.due = time.Now()
		}
	}
}

// unlockedPuller pulls in a goroutine, so that a slow registry holds up no call to the host.
func (h *Host) unlockedPuller(pause func(context.Context, time.Time) error) fakebootc.PullerFunc {
	return func(ctx context.Context, request fakebootc.PullRequest) (image fakebootc.Image, err error) {
		var done bool
		go func() {
			pulled, failure := h.config.Puller.Pull(ctx, request)
			h.change(func() {
				image, err, done = pulled, failure, true
				h.wakeServices()
			})
		}()
		for !done {
			if err := pause(ctx, time.Time{}); err != nil {
				return fakebootc.Image{}, err
			}
		}
		return image, err
	}
}
