package decide

import (
	"time"

	"bootlace/controller/api/v1alpha1"
)

// Action is one change to the host. Each can be repeated after a crash.
type Action string

// The actions. Their values complete the sentence "Could not ...".
const (
	Wait            Action = ""
	Remember        Action = "write the daemon's record"
	SilenceTimer    Action = "silence bootc's update timer"
	RestoreTimer    Action = "restore bootc's update timer"
	UnqueueRollback Action = "cancel the queued rollback"
	StartDownload   Action = "start the download"
	EndDownload     Action = "end the download"
	Lock            Action = "lock the staged image"
	Discard         Action = "discard the staged image"
	Tidy            Action = "tidy up after bootc"
	Arm             Action = "make the image the next to boot"
	Disarm          Action = "call off the reboot"
	Reboot          Action = "reboot"
	ArmWatchdog     Action = "arm the watchdog"
	DisarmWatchdog  Action = "disarm the watchdog"
	RemoveWatchdog  Action = "remove the watchdog"
)

// Disruptive reports whether the action needs a permit. The plan's status must
// then be written first, by a write that fails if the spec has changed.
func (a Action) Disruptive() bool { return a == Arm || a == Reboot }

// Announced reports whether the plan's status is written before the action. The
// others do not wait for the API server, so an image gets locked without it.
func (a Action) Announced() bool { return a.Disruptive() || a == StartDownload || a == Tidy }

// protective reports whether the action is a step towards keeping an unapproved
// image from booting. Nothing goes before it.
func (a Action) protective() bool {
	return a == EndDownload || a == Disarm || a == Lock || a == Discard || a == Remember
}

// Plan is the next step, and how things stand until it is taken.
type Plan struct {
	Action Action
	// Record is what to Remember.
	Record Record
	// Soft is whether Arm should prepare a soft reboot.
	Soft bool

	// State is the Idle condition, and Problem the Degraded one, if it has a reason.
	State, Problem Note
	// Until is when the decision changes by itself. It is zero if it does not.
	Until time.Time
}

// Note is a condition's reason and message.
type Note struct{ Reason, Message string }

const (
	firstRetry = 5 * time.Second
	// firstThrottledRetry gives an overloaded registry time to recover.
	firstThrottledRetry = time.Minute
	lastRetry           = 15 * time.Minute
)

// Backoff returns the pause that follows a number of failures in a row.
func Backoff(failures int) time.Duration { return backoffFrom(firstRetry, failures) }

func backoffFrom(pause time.Duration, failures int) time.Duration {
	for ; failures > 1 && pause < lastRetry; failures-- {
		pause *= 2
	}
	return min(pause, lastRetry)
}

func idle(message string) Plan { return Plan{State: Note{v1alpha1.ReasonIdle, message}} }

func remember(record Record) Plan { return Plan{Action: Remember, Record: record} }

func (p Plan) degraded(reason, message string) Plan {
	p.Problem = Note{reason, message}
	return p
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// wakingAt brings Until forward.
func (p Plan) wakingAt(at time.Time) Plan {
	if p.Until.IsZero() || at.Before(p.Until) {
		p.Until = at
	}
	return p
}
