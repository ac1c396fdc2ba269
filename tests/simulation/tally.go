package simulation

import (
	"fmt"
	"slices"
	"strings"

	"bootlace/controller/api/v1alpha1"
)

// Count names something that runs are seen to do.
type Count string

// What is counted beside each kind of disaster.
const (
	Seeds        Count = "seeds"
	Steps        Count = "steps"
	Converged    Count = "runs that converged once the disasters stopped"
	StatedReason Count = "runs that gave a true reason instead, and converged once it was removed"

	Reboots         Count = "reboots"
	SoftReboots     Count = "soft reboots"
	Rollbacks       Count = "requests to boot the rollback"
	Fallbacks       Count = "reboots that fell back"
	RebootsIgnored  Count = "reboots that were ignored"
	HostsLost       Count = "reboots with no return"
	UnlockedBoots   Count = "stray boots of an image that bootc could not lock, or not yet"
	KubeletRestarts Count = "kubelet restarts"
	Departures      Count = "departures"
	GiveUps         Count = "departures without the daemon"
	Conflicts       Count = "conflicts"
	FailedRequests  Count = "failed requests"
	LostAnswers     Count = "writes that seemed to fail"
	// LateMarks are too rare for a short set of seeds to have one.
	LateMarks Count = "marks by a deposed leader, under a slot that had ended"
)

const statusesThatSay Count = "pool statuses that say "

// gateReasons show that the gates were met, and not only drawn.
var gateReasons = []string{
	v1alpha1.ReasonTagResolutionError, v1alpha1.ReasonAwaitingApproval, v1alpha1.ReasonWaitingForWindow, v1alpha1.ReasonWaitingForPool, v1alpha1.ReasonInvalidSpec,
}

func (w *world) countReason(pool *v1alpha1.BootcNodePool) {
	w.tally[statusesThatSay+Count(conditionOf(pool.Status.Conditions, v1alpha1.ConditionUpToDate).Reason)]++
}

// Tally is how often each thing happened.
type Tally map[Count]int

// Expected lists what a set of seeds must reach to be worth running.
func Expected() []Count {
	counts := []Count{
		Seeds, Steps, Converged, StatedReason, Reboots, SoftReboots, Rollbacks, Fallbacks, RebootsIgnored, HostsLost,
		UnlockedBoots, KubeletRestarts, Departures, GiveUps, Conflicts, FailedRequests, LostAnswers,
	}
	for _, reason := range gateReasons {
		counts = append(counts, statusesThatSay+Count(reason))
	}
	for _, d := range slices.Concat(families...) {
		counts = append(counts, d.name)
	}
	return counts
}

// Add adds another tally to this one.
func (t Tally) Add(other Tally) {
	for count, n := range other {
		t[count] += n
	}
}

func (t Tally) String() string {
	var text strings.Builder
	for _, count := range append(Expected(), LateMarks) {
		fmt.Fprintf(&text, "%9d  %s\n", t[count], count)
	}
	all := 0
	for _, d := range slices.Concat(families...) {
		all += t[d.name]
	}
	fmt.Fprintf(&text, "%9d  disasters in all, requests aside\n", all)
	return text.String()
}
