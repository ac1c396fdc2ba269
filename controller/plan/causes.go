package plan

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FailureCause says how a node failed.
type FailureCause string

// The ways in which a node fails. Causes describes each.
const (
	FellBack         FailureCause = "FellBack"
	TimedOut         FailureCause = "TimedOut"
	Vanished         FailureCause = "Vanished"
	PreDrainFailed   FailureCause = "PreDrainFailed"
	RebootBlocked    FailureCause = "RebootBlocked"
	PostRebootFailed FailureCause = "PostRebootFailed"
	LostReady        FailureCause = "LostReady"
	RollbackFailed   FailureCause = "RollbackFailed"
)

// CauseInfo describes one way to fail.
type CauseInfo struct {
	Cause FailureCause
	// BlamesImage is false for a failure that comes before the node boots the image.
	BlamesImage bool
	// Summary ends a sentence about the node.
	Summary string
}

// Causes has a row for each FailureCause.
var Causes = []CauseInfo{
	{PreDrainFailed, false, "failed its preDrain hook"},
	{RebootBlocked, false, "did not reboot in time"},
	{FellBack, true, "came back on another image"},
	{TimedOut, true, "was not back on the new image in time"},
	{Vanished, true, "was deleted while it rebooted"},
	{PostRebootFailed, true, "failed its postReboot hook"},
	{LostReady, true, "did not stay Ready through its soak"},
	{RollbackFailed, true, "could not be rolled back"},
}

// info also serves a cause that a later release has stored.
func (c FailureCause) info() CauseInfo {
	for _, info := range Causes {
		if info.Cause == c {
			return info
		}
	}
	return CauseInfo{c, true, "failed: " + string(c)}
}

// Failure is a node that did not get through its update. It counts until its pool
// has another target or another value in the retry annotation.
type Failure struct {
	Node   string       `json:"node"`
	Pool   string       `json:"pool"`
	Digest string       `json:"digest"`
	Retry  string       `json:"retry,omitempty"`
	Cause  FailureCause `json:"cause"`
	At     metav1.Time  `json:"at"`
	Detail string       `json:"detail,omitempty"`
	// Halts means that the rollout stopped here, and stays stopped if the node recovers.
	Halts bool `json:"halts,omitempty"`
}

// BlamesImage reports whether the failure counts against the image.
func (f Failure) BlamesImage() bool { return f.Cause.info().BlamesImage }

// Describe says what happened, as the end of a sentence about the node.
func (f Failure) Describe() string {
	summary := f.Cause.info().Summary
	if f.Cause == RollbackFailed {
		// Its detail is the failure that came before.
		return strings.TrimPrefix(f.Detail+", and "+summary, ", and ")
	}
	return strings.TrimSuffix(summary+": "+f.Detail, ": ")
}
