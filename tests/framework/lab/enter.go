//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// tokenFile, in a node's root, names that node of that run of the lab.
const tokenFile = "etc/bootlace-lab"

// ErrNodeDown means that a node is off, or between two boots.
var ErrNodeDown = errors.New("the node is down")

// nodeNamespaces are those in which a node's commands run, by their names in /proc.
var nodeNamespaces = []string{"mnt", "pid", "net", "uts", "ipc"}

var (
	parentLine = regexp.MustCompile(`(?m)^PPid:\t(\d+)$`)
	// nestedInit matches PID 1 of a namespace two below the reader's: the lab init's, then the node's.
	nestedInit = regexp.MustCompile(`(?m)^NSpid:\t\d+\t\d+\t1$`)
)

// process is an open /proc/PID. It goes on meaning the same process if the number is reused.
type process struct{ *os.File }

// findInit returns the PID 1 of the node with that token. Nothing enters or signals a node by any other way.
func findInit(labInitPID int, token string) (process, error) {
	if first, found := findProcess(func(p process) bool { return p.isInit(labInitPID, token) }); found {
		return first, nil
	}
	return process{}, ErrNodeDown
}

func findProcess(wanted func(process) bool) (_ process, found bool) {
	dirs, _ := filepath.Glob("/proc/[0-9]*") // fails only for a malformed pattern
	for _, dir := range dirs {
		file, err := os.Open(dir)
		if err != nil {
			continue // it has ended
		}
		if candidate := (process{file}); wanted(candidate) {
			return candidate, true
		}
		file.Close()
	}
	return process{}, false
}

// isInit holds for a child of the lab init that is PID 1 of its own namespace, and has entered the node's root.
func (p process) isInit(labInitPID int, token string) bool {
	return p.isChildOf(labInitPID) &&
		nestedInit.MatchString(p.read("status")) &&
		strings.TrimSpace(p.read("root/"+tokenFile)) == token
}

func (p process) isChildOf(pid int) bool {
	parent := parentLine.FindStringSubmatch(p.read("status"))
	return parent != nil && parent[1] == strconv.Itoa(pid)
}

func (p process) open(name string) (*os.File, error) {
	fd, err := unix.Openat(int(p.Fd()), name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: filepath.Join(p.Name(), name), Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// read returns nothing for a file that cannot be read.
func (p process) read(name string) string {
	file, err := p.open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return ""
	}
	return string(content)
}

// run runs a command in the process's namespaces of those names. It refuses a namespace that is the caller's own.
func (p process) run(ctx context.Context, namespaces []string, argv ...string) (Result, error) {
	command := exec.CommandContext(ctx, "nsenter")
	for _, name := range namespaces {
		file, err := p.open("ns/" + name)
		if err != nil {
			return Result{}, fmt.Errorf("%w: %w", ErrNodeDown, err)
		}
		defer file.Close()
		theirs, theirErr := file.Stat()
		ours, ourErr := os.Stat("/proc/self/ns/" + name)
		if err := errors.Join(theirErr, ourErr); err != nil {
			return Result{}, err
		}
		flag := strings.Replace(name, "mnt", "mount", 1)
		if os.SameFile(theirs, ours) {
			return Result{}, fmt.Errorf("%s is not in the lab: it has this machine's %s namespace", p.Name(), flag)
		}
		command.Args = append(command.Args, fmt.Sprintf("--%s=/proc/self/fd/%d", flag, 3+len(command.ExtraFiles)))
		command.ExtraFiles = append(command.ExtraFiles, file)
	}

	var stdout, stderr bytes.Buffer
	command.Args = slices.Concat(command.Args, []string{"--"}, argv)
	command.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C.UTF-8"}
	command.Stdout, command.Stderr, command.WaitDelay = &stdout, &stderr, time.Second
	if err := command.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return Result{}, err
	}
	return Result{Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), ExitCode: command.ProcessState.ExitCode()}, ctx.Err()
}

func (p process) kill() error { return unix.PidfdSendSignal(int(p.Fd()), unix.SIGKILL, nil, 0) }
