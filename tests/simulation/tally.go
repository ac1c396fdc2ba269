package simulation

import (
	"fmt"
	"slices"
	"strings"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// Count names something that runs are seen to do.
type Count string

// What is counted beside each kind of disaster.
const (
	seeds        Count = "seeds"
	steps        Count = "steps"
	converged    Count = "runs that converged once the disasters stopped"
	statedReason Count = "runs that gave a true reason instead, and converged once it was removed"

	reboots          Count = "reboots"
	softReboots      Count = "soft reboots"
	rollbacks        Count = "requests to boot the rollback"
	fallbacks        Count = "reboots that fell back"
	rebootsIgnored   Count = "reboots that were ignored"
	hostsLost        Count = "reboots with no return"
	unlockedBoots    Count = "stray boots of an image that bootc could not lock"
	kubeletRestarts  Count = "kubelet restarts"
	finallyHooks     Count = "finally hooks"
	evictions        Count = "evictions"
	refusedEvictions Count = "evictions that a budget refused"
	rejections       Count = "digests that were rejected"
	successes        Count = "steps after which a pool's verdict is UpToDate"
	conflicts        Count = "conflicts"
	failedRequests   Count = "failed requests"
	lostAnswers      Count = "writes that seemed to fail"
	// lateMarks are too rare for a short set of seeds to have one.
	lateMarks Count = "marks by a deposed leader, under a slot that had ended"

	stepsOf         Count = "writes to a Node with the step "
	statusesThatSay Count = "pool statuses that say "
)

// Tally is how often each thing happened.
type Tally map[Count]int

// Expected lists what a set of seeds must reach to be worth running.
func Expected() []Count {
	counts := []Count{
		seeds, steps, converged, statedReason, reboots, softReboots, rollbacks, fallbacks, rebootsIgnored, hostsLost,
		unlockedBoots, kubeletRestarts, finallyHooks, evictions, refusedEvictions, rejections, successes, conflicts, failedRequests, lostAnswers,
		stepsOf + Count(plan.StepUnlabel), stepsOf + Count(plan.StepGiveUp), stepsOf + Count(plan.StepAnswer), stepsOf + Count(plan.StepAdmit),
		statusesThatSay + v1alpha1.ReasonTagResolutionError, statusesThatSay + v1alpha1.ReasonAwaitingApproval,
		statusesThatSay + v1alpha1.ReasonWaitingForWindow, statusesThatSay + v1alpha1.ReasonWaitingForPool, statusesThatSay + v1alpha1.ReasonInvalidSpec,
		statusesThatSay + v1alpha1.ReasonWaitingForPods, statusesThatSay + v1alpha1.ReasonWaitingForQuorum, statusesThatSay + v1alpha1.ReasonDrainBlocked,
		statusesThatSay + v1alpha1.ReasonRolledBack, statusesThatSay + v1alpha1.ReasonDigestRejected,
		statusesThatSay + v1alpha1.ReasonWaitingForAge, statusesThatSay + v1alpha1.ReasonWaitingForSignature,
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

func (t Tally) addIf(happened bool, count Count) {
	if happened {
		t[count]++
	}
}

func (t Tally) String() string {
	var text strings.Builder
	for _, count := range append(Expected(), lateMarks) {
		fmt.Fprintf(&text, "%9d  %s\n", t[count], count)
	}
	return text.String()
}
