// Package host is what the daemon asks of a machine's systemd. It is outside
// internal/ so that tests can play the machine; it is no library for others.
package host

import (
	"context"
	"time"

	"bootlace/controller/api/v1alpha1"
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

// Host is one machine's systemd. Unit names include their suffix. It is safe for
// concurrent use.
type Host interface {
	// Boot describes the current run of the host's userspace.
	Boot(ctx context.Context) (Boot, error)

	// Launch starts a command as a transient service, and does not wait for it.
	// The unit outlives the caller, and stays after the command has ended, until
	// Remove. Launch fails if the name is taken.
	Launch(ctx context.Context, command Command) error
	// Unit returns a unit's state, which is the zero Unit if there is no such unit.
	Unit(ctx context.Context, name string) (Unit, error)
	// Remove stops a transient unit, waits for that, and frees its name. The unit
	// need not exist.
	Remove(ctx context.Context, name string) error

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
	Service(ctx context.Context, name string) (Service, error)
	// Restart restarts a service, also one that has failed, and does not wait for that.
	Restart(ctx context.Context, name string) error

	// Reboot asks for a full reboot, whatever is at /run/nextroot, as an administrator
	// would: those who hold a lock on shutdown are heard.
	Reboot(ctx context.Context) error
	// SoftReboot asks likewise for a soft one, which enters /run/nextroot if that is prepared.
	SoftReboot(ctx context.Context) error
}

// Boot is one run of a host's userspace.
type Boot struct {
	v1alpha1.Boot
	// StartedAt is when this userspace began: after a soft reboot, when that happened.
	StartedAt time.Time
	// CountsSoftReboots is whether systemd has SoftRebootsCount, as it does from
	// release 256. Without it a soft reboot could not be told from none.
	CountsSoftReboots bool
	// Stopping is whether the host is on its way down, or only waits for the kubelet to stop its pods.
	Stopping bool
	// BlockedBy names those who hold a lock that forbids a shutdown, in their own words.
	BlockedBy string
}

// Command is a program to run as root on the host. The daemon runs bootc,
// "ostree admin", journalctl, and cat, grep, install, mv, rm, sync and test on files
// that it does not mount.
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

// Unit is the state of a systemd unit.
type Unit struct {
	// Exists is whether the unit is loaded or masked.
	Exists bool
	// Masked is whether it is masked, at run time or for good.
	Masked bool
	// Active is whether a timer is started, a mount is mounted, or a service's
	// command has yet to end.
	Active bool
	// Exit tells how a service's command ended. It is nil while the command
	// runs, and if it never ran.
	Exit *Exit
}

// Service is the state of a long-running service.
type Service struct {
	Running bool
	// Changing is whether systemd has yet to finish starting or stopping it.
	Changing bool
	// StartedAt is when its latest process began. It is zero if none has in this boot.
	StartedAt time.Time
}

// Exit is how a command ended.
type Exit struct {
	// Status is the exit status or, if Killed, the signal.
	Status int
	Killed bool
}

// Succeeded reports whether the unit's command ran to its end and exited with 0.
func (u Unit) Succeeded() bool { return u.Exit != nil && *u.Exit == Exit{} }

// Failed reports whether the unit's command has ended in any other way.
func (u Unit) Failed() bool { return u.Exit != nil && !u.Succeeded() }
