package plan

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// FailureCause says how a node failed.
type FailureCause string

// The ways in which a node fails. Causes describes each.
const (
	PreDrainFailed   FailureCause = "PreDrainFailed"
	RebootBlocked    FailureCause = "RebootBlocked"
	NotTried         FailureCause = "NotTried"
	Vanished         FailureCause = "Vanished"
	HookNeverRan     FailureCause = "HookNeverRan"
	PodsHeldUp       FailureCause = "PodsHeldUp"
	WentSilent       FailureCause = "WentSilent"
	FellBack         FailureCause = "FellBack"
	TimedOut         FailureCause = "TimedOut"
	PostRebootFailed FailureCause = "PostRebootFailed"
	Unhealthy        FailureCause = "Unhealthy"
	LostReady        FailureCause = "LostReady"
	WentBack         FailureCause = "WentBack"
	RollbackFailed   FailureCause = "RollbackFailed"
)

// Effect is what a failure may lead to.
type Effect string

// The effects, from the mildest.
const (
	// SkipsNode lets the other nodes go on.
	SkipsNode Effect = "is passed over"
	// CountsToHalt is for a failure that says nothing of the image.
	CountsToHalt Effect = "counts toward a halt"
	// BlamesImage is for evidence from a host that tried to boot it.
	BlamesImage Effect = "counts toward a halt, and against the image"
)

// CauseInfo describes one way to fail.
type CauseInfo struct {
	Cause  FailureCause
	Effect Effect
	// Summary ends a sentence about the node.
	Summary string
}

// Causes has a row for each FailureCause.
var Causes = []CauseInfo{
	{PreDrainFailed, SkipsNode, "failed its preDrain hook"},
	{RebootBlocked, SkipsNode, "did not reboot in time"},
	{NotTried, CountsToHalt, "is not back in time, and gave no sign that it tried the image"},
	{Vanished, CountsToHalt, "was deleted while it tried the image"},
	{HookNeverRan, CountsToHalt, "could not run its postReboot hook"},
	{PodsHeldUp, CountsToHalt, "has a pod that cannot start, for a cause outside its host"},
	{WentSilent, CountsToHalt, "went down during its soak"},
	{FellBack, BlamesImage, "came back on another image"},
	{TimedOut, BlamesImage, "was not back on the new image in time"},
	{PostRebootFailed, BlamesImage, "failed its postReboot hook"},
	{Unhealthy, BlamesImage, "failed the health gate"},
	{LostReady, BlamesImage, "did not stay Ready through its soak"},
	{WentBack, BlamesImage, "went back to its earlier image"},
	{RollbackFailed, BlamesImage, "could not be rolled back"},
}

// info also serves a cause that a later release has stored.
func (c FailureCause) info() CauseInfo {
	for _, info := range Causes {
		if info.Cause == c {
			return info
		}
	}
	return CauseInfo{c, CountsToHalt, "failed: " + string(c)}
}

// Failure is a node that did not get through its update. It counts until its pool
// has another target or another value in the retry annotation.
type Failure struct {
	Node string `json:"node"`
	// NodeUID and MachineID tell it from a later machine of that name.
	NodeUID   types.UID    `json:"nodeUID,omitempty"`
	MachineID string       `json:"machineID,omitempty"`
	Pool      string       `json:"pool"`
	Digest    string       `json:"digest"`
	Retry     string       `json:"retry,omitempty"`
	Cause     FailureCause `json:"cause"`
	At        metav1.Time  `json:"at"`
	Detail    string       `json:"detail,omitempty"`
	// Halts means that the rollout stopped here, and stays stopped if the node recovers.
	Halts bool `json:"halts,omitempty"`
}

// Effect returns that of the failure's cause.
func (f Failure) Effect() Effect { return f.Cause.info().Effect }

// blamesImage leaves out a failed rollback with no failure before it, which a person's rejection began.
func (f Failure) blamesImage() bool {
	return f.Effect() == BlamesImage && (f.Cause != RollbackFailed || f.Detail != "")
}

// failedChecks reports whether the node came back, and was found unfit.
func (f Failure) failedChecks() bool {
	return f.Cause == PostRebootFailed || f.Cause == HookNeverRan || f.Cause == Unhealthy || f.Cause == PodsHeldUp
}

// Describe says what happened, as the end of a sentence about the node.
func (f Failure) Describe() string {
	summary := f.Cause.info().Summary
	if f.Cause == RollbackFailed {
		// Its detail is the failure that came before.
		return strings.TrimPrefix(f.Detail+", and "+summary, ", and ")
	}
	return strings.TrimSuffix(summary+": "+f.Detail, ": ")
}
