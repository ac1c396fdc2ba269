package status

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// Kind is a pool's state in one word.
type Kind string

// The kinds of verdict.
const (
	// UpToDate is the one success.
	UpToDate Kind = "UpToDate"
	// Empty means that the pool has no nodes.
	Empty Kind = "Empty"
	// Progressing means that waiting will help.
	Progressing Kind = "Progressing"
	// Suspended means that the pool is paused, or that its newest digest awaits approval, is too young or is rejected.
	Suspended Kind = "Suspended"
	// Degraded means that something is wrong, and the rest goes on.
	Degraded Kind = "Degraded"
	// Stalled means that a person must act.
	Stalled Kind = "Stalled"
)

// ReasonUnanswered is that of a verdict on a pool whose status is older than what was asked of it.
const ReasonUnanswered = "Unanswered"

// Verdict is what wait, doctor and the metrics say of a pool.
type Verdict struct {
	Kind            Kind
	Reason, Message string
}

// VerdictOf reads the verdict from a pool's stored status, unless the controller cannot write that.
func VerdictOf(pool *v1alpha1.BootcNodePool, writeError string) Verdict {
	if writeError != "" {
		return Verdict{Degraded, v1alpha1.ReasonControllerError, "The pool's status is out of date, since the controller cannot write it: " + writeError}
	}
	if request := unanswered(pool.Steered()); request != "" {
		return Verdict{Progressing, ReasonUnanswered, "Waiting for " + request}
	}
	// The first condition that is so decides.
	for _, row := range []struct {
		condition string
		holds     bool
		kind      Kind
	}{
		{v1alpha1.ConditionStalled, true, Stalled},
		{v1alpha1.ConditionDegraded, true, Degraded},
		{v1alpha1.ConditionReconciling, true, Progressing},
		{v1alpha1.ConditionUpToDate, false, Suspended},
		{v1alpha1.ConditionCredentialsSynced, false, Progressing},
	} {
		if found := find(pool, row.condition); (found.Status == metav1.ConditionTrue) == row.holds {
			return Verdict{row.kind, found.Reason, found.Message}
		}
	}
	upToDate := find(pool, v1alpha1.ConditionUpToDate)
	if upToDate.Reason == v1alpha1.ReasonNoNodes {
		return Verdict{Empty, upToDate.Reason, upToDate.Message}
	}
	return Verdict{UpToDate, upToDate.Reason, upToDate.Message}
}

// unanswered names what the status has yet to answer; empty if nothing.
func unanswered(pool *v1alpha1.BootcNodePool) string {
	status, image := &pool.Status, pool.Spec.Image
	open := func(annotation, handled string) bool { return cmp.Or(pool.Request(annotation), handled) != handled }
	// Under any other stall the registry is not asked, or its answer changes nothing.
	stalled := find(pool, v1alpha1.ConditionStalled)
	refreshHelps := stalled.Status != metav1.ConditionTrue || slices.Contains([]string{
		v1alpha1.ReasonTagResolutionError, v1alpha1.ReasonRolloutHalted, v1alpha1.ReasonRolledBack, v1alpha1.ReasonNodeDegraded,
	}, stalled.Reason)
	switch {
	case status.ObservedGeneration != pool.Generation:
		return "the controller to see the pool's spec"
	case open(v1alpha1.RetryAnnotation, status.LastHandledRetry):
		return "the controller to see the request to retry"
	case image == nil:
		return ""
	case open(v1alpha1.RefreshAnnotation, status.LastHandledRefresh) && refreshHelps:
		return "the tag to be resolved again"
	case find(pool, v1alpha1.ConditionUpToDate).Status == metav1.ConditionTrue &&
		slices.ContainsFunc(pool.Rejections(), func(rejection v1alpha1.Rejection) bool { return rejection.Digest == status.TargetDigest }):
		return "the controller to see the rejection"
	case status.TargetRef != image.Ref && find(pool, v1alpha1.ConditionUpToDate).Status == metav1.ConditionTrue:
		return "the controller to see the pool's pin"
	default:
		return ""
	}
}

func find(pool *v1alpha1.BootcNodePool, kind string) metav1.Condition {
	if found := meta.FindStatusCondition(pool.Status.Conditions, kind); found != nil {
		return *found
	}
	return metav1.Condition{Reason: "Unknown", Message: "The pool has no condition " + kind}
}
