// Package host is all that the daemon asks of a machine: its systemd and its files.
package host

import (
	"context"
	"time"

	"bootlace/daemon/decide"
)

// The folders that the daemon shares with its host, as the host names them. The
// daemon finds them below --host-root, and touches no file elsewhere but in the
// kubelet's folder.
const (
	// RunDir holds the daemon's own files.
	RunDir = "/run/bootlace"
	// OstreeDir holds bootc's auth.json, and ostree's note of what is staged.
	OstreeDir = "/run/ostree"
)

// The exit statuses of a unit that systemd could not start.
const (
	// ExitNotFound is for a program that does not exist, or may not be executed.
	ExitNotFound = 203
	// ExitStdout and ExitStderr are for an output file that it could not open.
	ExitStdout = 209
	ExitStderr = 222
)

// Host is one machine. Unit names include their suffix. It is safe for concurrent use.
type Host interface {
	// Disk returns the host's files, as far as the daemon's pod mounts them.
	Disk() Disk

	// Boot describes the current run of the host's userspace.
	Boot(ctx context.Context) (decide.Boot, error)

	// Launch starts a command as a transient service, and does not wait for it.
	// The unit outlives the caller, and stays after the command has ended, until
	// Remove. Launch fails if the name is taken.
	Launch(ctx context.Context, command Command) error
	// Unit returns a unit's state, which is the zero Unit if there is no such unit.
	Unit(ctx context.Context, name string) (decide.Unit, error)
	// Remove stops a transient unit, waits for that, and frees its name. The unit
	// need not exist.
	Remove(ctx context.Context, name string) error
	// Schedule starts a transient timer that runs the commands in turn after a delay,
	// and then is gone. Remove calls it off.
	Schedule(ctx context.Context, timer, description string, delay time.Duration, commands [][]string) error

	// Start starts an installed unit, and waits for that.
	Start(ctx context.Context, name string) error
	// Stop stops an installed unit, and waits for that.
	Stop(ctx context.Context, name string) error
	// Mask masks a unit at run time, so until the kernel next boots.
	Mask(ctx context.Context, name string) error
	// Unmask undoes Mask, and does not start the unit.
	Unmask(ctx context.Context, name string) error

	// Service returns the state of a long-running service, which is the zero
	// Service if there is no such unit.
	Service(ctx context.Context, name string) (decide.Service, error)
	// Restart restarts a service, also one that has failed, and does not wait for that.
	Restart(ctx context.Context, name string) error

	// Reboot asks for a full reboot, whatever is at /run/nextroot, as an administrator
	// would: those who hold a lock on shutdown are heard.
	Reboot(ctx context.Context) error
	// SoftReboot asks likewise for a soft one, which enters /run/nextroot if that is prepared.
	SoftReboot(ctx context.Context) error
}

// Command is a program to run as root on the host. The daemon runs bootc,
// "ostree admin", journalctl, and cat, grep, install, mkdir, mv, rm, rmdir, sync and test
// on files that it does not mount.
type Command struct {
	// Unit is the name of the transient service.
	Unit string
	// Description is shown by systemctl.
	Description string
	// Argv is passed on untouched. Its first word is looked up in systemd's PATH.
	Argv []string
	// Env holds NAME=value pairs. Any user of the host can read them.
	Env []string
	// EnvFile, unless empty, is a file on the host with more of them, which only root can read.
	EnvFile string
	// Stdout and Stderr, unless empty, are files that are made with mode 0600. They
	// must not exist yet. All files are as the host names them.
	Stdout, Stderr string
	// Progress is zero, or gives the command a pipe as fd 3. On a host without bash,
	// or with a systemd before 253, such a command fails.
	Progress Progress
}

// Progress is a Pipe that is read whether or not a daemon runs, and the file that keeps its LastLine.
type Progress struct{ Pipe, LastLine string }
