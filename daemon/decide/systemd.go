package decide

import (
	"time"

	"bootlace/controller/api/v1alpha1"
)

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
	// PID is that process's, or zero if it does not run.
	PID uint32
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
