//go:build linux

package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// markFile, in a node's root, names that node of that run of the lab.
const markFile = "etc/bootlace-lab"

// ErrNodeDown means that a node is off, or between two boots.
var ErrNodeDown = errors.New("the node is down")

// namespaces are those in which a node's commands run, by their names in /proc and for nsenter.
var namespaces = []struct{ file, flag string }{
	{"mnt", "mount"}, {"pid", "pid"}, {"net", "net"}, {"uts", "uts"}, {"ipc", "ipc"},
}

var (
	parentLine = regexp.MustCompile(`(?m)^PPid:\t(\d+)$`)
	// nestedInit matches PID 1 of a namespace two below the reader's: the keeper's, then the node's.
	nestedInit = regexp.MustCompile(`(?m)^NSpid:\t\d+\t\d+\t1$`)
)

// process is an open /proc/PID. It goes on meaning the same process if the number is reused.
type process struct{ *os.File }

// findInit returns the PID 1 of the node with that mark. Nothing enters or signals a node by any other way.
func findInit(keeperPID int, mark string) (process, error) {
	first, found, err := findProcess(func(p process) bool { return p.isInit(keeperPID, mark) })
	if err == nil && !found {
		err = ErrNodeDown
	}
	return first, err
}

func findProcess(wanted func(process) bool) (_ process, found bool, _ error) {
	dirs, err := filepath.Glob("/proc/[0-9]*")
	if err != nil {
		return process{}, false, err
	}
	for _, dir := range dirs {
		file, err := os.Open(dir)
		if err != nil {
			continue // it has ended
		}
		if candidate := (process{file}); wanted(candidate) {
			return candidate, true, nil
		}
		file.Close()
	}
	return process{}, false, nil
}

// isInit holds for a child of the keeper that is PID 1 of its own namespace, and has entered the node's root.
func (p process) isInit(keeperPID int, mark string) bool {
	return p.isChildOf(keeperPID) &&
		nestedInit.MatchString(p.read("status")) &&
		strings.TrimSpace(p.read("root/"+markFile)) == mark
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

// entrance returns the flags with which nsenter joins the process, and the files
// that it must inherit for them. It refuses a namespace that is the caller's own.
func (p process) entrance() (flags []string, files []*os.File, err error) {
	for _, namespace := range namespaces {
		file, err := p.open("ns/" + namespace.file)
		if err != nil {
			return nil, files, fmt.Errorf("%w: %w", ErrNodeDown, err)
		}
		flags = append(flags, fmt.Sprintf("--%s=/proc/self/fd/%d", namespace.flag, 3+len(files)))
		files = append(files, file)

		theirs, theirErr := file.Stat()
		ours, ourErr := os.Stat("/proc/self/ns/" + namespace.file)
		if err := errors.Join(theirErr, ourErr); err != nil {
			return nil, files, err
		}
		if os.SameFile(theirs, ours) {
			return nil, files, fmt.Errorf("%s is no node: it has this machine's %s namespace", p.Name(), namespace.flag)
		}
	}
	return flags, files, nil
}

func (p process) kill() error { return unix.PidfdSendSignal(int(p.Fd()), unix.SIGKILL, nil, 0) }

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
