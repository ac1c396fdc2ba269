package fakenode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
)

// Denials are what an enforcing SELinux policy keeps systemd from doing.
type Denials struct {
	// Output is to open a unit's output files, and Bootc to execute that program.
	Output, Bootc bool
}

// EnableSELinux puts the host in enforcing or permissive mode.
func (h *Host) EnableSELinux(enforcing bool, denials Denials) error {
	mode := "1"
	if !enforcing {
		mode, denials = "0", Denials{}
	}
	h.change(func() { h.denials = denials })
	return h.disk.WriteFile("/sys/fs/selinux/enforce", []byte(mode))
}

// lastLine is a file that keeps only the last write, which is one line.
type lastLine struct {
	disk fakebootc.Disk
	name string
}

func (f lastLine) Write(line []byte) (int, error) { return len(line), f.disk.WriteFile(f.name, line) }

// runRedirected does systemd's part in starting a command.
func (h *Host) runRedirected(ctx context.Context, model fakebootc.Host, command host.Command) int {
	switch {
	case h.denials.Output && command.Stdout != "":
		return host.ExitStdout
	case h.denials.Bootc && command.Argv[0] == "bootc":
		return host.ExitNotFound
	}
	outputs := []io.Writer{io.Discard, io.Discard}
	for i, name := range []string{command.Stdout, command.Stderr} {
		if name == "" {
			continue
		}
		file, err := h.disk.Create(name)
		if err != nil {
			return host.ExitStdout
		}
		defer file.Close()
		outputs[i] = file
	}
	pipe := func(fd int) io.Writer {
		if fd != 3 || command.Progress == (host.Progress{}) {
			return nil
		}
		return lastLine{h.disk, command.Progress.LastLine}
	}
	return h.execute(ctx, model, fakebootc.Command{Args: command.Argv, Env: command.Env, Stdout: outputs[0], Stderr: outputs[1], Pipe: pipe})
}

// administer is a command that is not Bootlace's. It notes what it has staged.
func (h *Host) administer(command fakebootc.Command) program {
	return func(ctx context.Context, model fakebootc.Host) int {
		before, _ := model.State() // Memory has no errors.
		status := h.execute(ctx, model, command)
		if after, _ := model.State(); after.LastID != before.LastID && (slices.Contains(command.Args, "switch") || slices.Contains(command.Args, "upgrade")) {
			h.ownStage = after.LastID
		}
		return status
	}
}

// execute runs one of the host's few programs.
func (h *Host) execute(ctx context.Context, model fakebootc.Host, command fakebootc.Command) int {
	if len(command.Args) == 0 {
		return host.ExitNotFound
	}
	switch name := path.Base(command.Args[0]); {
	case (name == "bootc" || name == "ostree") && !h.config.NoBootc:
		return model.Run(ctx, command)
	case name == "cat":
		return h.cat(command)
	case name == "grep", name == "test":
		return h.checkFile(command.Args)
	case name == "journalctl":
		return h.journalctl(command)
	case slices.Contains([]string{"install", "mkdir", "mv", "rm", "rmdir", "sync"}, name):
		return complain(command.Stderr, name, Coreutil(h.disk, command.Args))
	default:
		return host.ExitNotFound
	}
}

// complain prints an error as coreutils would, and returns the exit status.
func complain(stderr io.Writer, subject string, err error) int {
	if err == nil {
		return 0
	}
	text := err.Error()
	if errors.Is(err, fs.ErrNotExist) {
		text = "No such file or directory"
	}
	_, _ = fmt.Fprintf(stderr, "%s: %s\n", subject, text)
	return 1
}

func (h *Host) cat(command fakebootc.Command) (status int) {
	for _, name := range command.Args[1:] {
		if name == "--" {
			continue
		}
		content, err := h.readThroughProc(path.Join("/", name))
		if err == nil {
			_, err = command.Stdout.Write(content)
		}
		status = max(status, complain(command.Stderr, "cat: "+name, err))
	}
	return status
}

// checkFile runs grep or test, in the one form in which the daemon uses each.
func (h *Host) checkFile(args []string) int {
	switch {
	case slices.Equal(args, []string{"test", "-e", "/usr/bin/bootc"}) && h.config.NoBootc:
		return 1
	case slices.Equal(args, []string{"test", "-e", "/usr/bin/bootc"}):
		return 0
	case len(args) < 4 || args[0] != "grep" || args[1] != "-qs":
		return 2
	}
	status := 1
	for _, name := range args[3:] {
		switch content, err := h.ReadFile(name); {
		case err != nil:
			status = 2
		case regexp.MustCompile(args[2]).Match(content):
			return 0
		}
	}
	return status
}

// journalctl answers for one unit, which is its last argument.
func (h *Host) journalctl(command fakebootc.Command) int {
	name, matches := strings.CutPrefix(command.Args[len(command.Args)-1], "_SYSTEMD_UNIT=")
	unit := h.bootUnits[name]
	log, known := map[string]string{"--boot=0": unit.Log, "--boot=-1": unit.EarlierLog}[command.Args[min(1, len(command.Args)-1)]]
	if _, err := io.WriteString(command.Stdout, log); err != nil || !matches || !known {
		return 1
	}
	return 0
}

// Coreutil runs install, mkdir, mv, rm, rmdir or sync, in the one form in which the daemon uses
// each. As with the real ones, only sync makes anything durable.
func Coreutil(disk host.Disk, args []string) (err error) {
	switch {
	case len(args) == 5 && args[0] == "install" && args[1] == "-m":
		return install(disk, args[2], args[3], args[4])
	case len(args) == 4 && args[0] == "mv" && args[1] == "-f":
		return disk.Rename(args[2], args[3])
	case len(args) > 2 && args[0] == "rm" && args[1] == "-f":
		for _, name := range args[2:] {
			if failure := disk.Remove(name); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
		return err
	case len(args) == 3 && args[0] == "mkdir" && args[1] == "-p":
		if parent := path.Dir(args[2]); parent != args[2] {
			err = Coreutil(disk, []string{"mkdir", "-p", parent})
		}
		return errors.Join(err, disk.Mkdir(args[2], 0o755))
	case len(args) > 1 && args[0] == "rmdir":
		for _, name := range args[1:] {
			err = errors.Join(err, disk.Remove(name))
		}
		return err
	case len(args) == 2 && args[0] == "sync":
		return disk.Sync(args[1])
	default:
		return fmt.Errorf("unknown usage %q", args)
	}
}

func install(disk host.Disk, octalMode, from, to string) error {
	mode, modeErr := strconv.ParseUint(octalMode, 8, 32)
	content, readErr := disk.ReadFile(from)
	if err := errors.Join(modeErr, readErr, Coreutil(disk, []string{"rm", "-f", to})); err != nil {
		return err
	}
	file, err := disk.Create(to)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Chmod(fs.FileMode(mode)), file.Close())
}
