package status

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const maxHistory = 10

// updateHistory gives each target an entry, and another when a retry follows its failure.
func updateHistory(status *v1alpha1.BootcNodePoolStatus, pool *plan.PoolReport, tally tally, now time.Time) {
	stamp := metav1.NewTime(now.Truncate(time.Second))
	leavesRejected := closeRejected(status.History, pool, stamp)
	if pool.Target.Digest == "" {
		return
	}
	outcome := outcomeOf(pool, tally)
	if startsAnew(status.History, pool) {
		if len(status.History) > 0 && status.History[0].Outcome == v1alpha1.OutcomeInProgress {
			status.History[0].Outcome, status.History[0].FinishedAt = v1alpha1.OutcomeSuperseded, &stamp
		}
		entry := v1alpha1.Rollout{Image: pool.Target.Repository + "@" + pool.Target.Digest, StartedAt: stamp, Outcome: v1alpha1.OutcomeInProgress}
		entry.Rollback = leavesRejected && slices.ContainsFunc(status.History, func(earlier v1alpha1.Rollout) bool {
			return v1alpha1.DigestOf(earlier.Image) == pool.Target.Digest
		})
		status.History = slices.Insert(status.History[:min(len(status.History), maxHistory-1)], 0, entry)
	}

	entry := &status.History[0]
	if entry.Version == "" {
		entry.Version = clean(cmp.Or(pool.Version, pool.Seen.Find(pool.Target.Digest).Version()))
	}
	// A node that joins later does not reopen a rollout that has completed.
	if entry.Outcome == v1alpha1.OutcomeCompleted && !pool.Rejected {
		return
	}
	if pool.Expedite.Digest == pool.Target.Digest {
		entry.Expedited = cmp.Or(pool.Expedite.Reason, "no reason given")
	}
	if entry.Outcome != outcome {
		entry.Outcome, entry.FinishedAt = outcome, &stamp
	}
	if outcome == v1alpha1.OutcomeInProgress {
		entry.FinishedAt = nil
	}
	if len(pool.Failures) > 0 || pool.Rejected {
		entry.Message = rejection(pool)
	}
}

// closeRejected ends the latest entry if the pool has left its digest since a person rejected it, and reports whether that is so.
func closeRejected(history []v1alpha1.Rollout, pool *plan.PoolReport, now metav1.Time) bool {
	if len(history) == 0 {
		return false
	}
	latest := &history[0]
	digest := v1alpha1.DigestOf(latest.Image)
	rejection, rejected := pool.Rejections[digest]
	if !rejected || digest == pool.Target.Digest {
		return false
	}
	if latest.Outcome != v1alpha1.OutcomeRejected {
		latest.Outcome, latest.FinishedAt = v1alpha1.OutcomeRejected, &now
		latest.Message = v1alpha1.Fit(sentences(rejection.Reason, latest.Message), maxMessage)
	}
	return true
}

func startsAnew(history []v1alpha1.Rollout, pool *plan.PoolReport) bool {
	if len(history) == 0 || v1alpha1.DigestOf(history[0].Image) != pool.Target.Digest {
		return true
	}
	failed := slices.Contains([]v1alpha1.Outcome{v1alpha1.OutcomeHalted, v1alpha1.OutcomeRolledBack, v1alpha1.OutcomeRejected}, history[0].Outcome)
	return failed && !pool.Halted
}

func outcomeOf(pool *plan.PoolReport, tally tally) v1alpha1.Outcome {
	switch {
	case pool.Rejected && tally.goingBack == 0 && len(tally.onRejected) == 0:
		return v1alpha1.OutcomeRolledBack
	case pool.Halted:
		return v1alpha1.OutcomeHalted
	case deployed(pool, tally):
		return v1alpha1.OutcomeCompleted
	default:
		return v1alpha1.OutcomeInProgress
	}
}

func failedNodes(pool *plan.PoolReport) string {
	var failed grouping
	for _, failure := range pool.Failures {
		failed.add(failure.Node, failure.Describe())
	}
	return v1alpha1.Fit(failed.String(), maxMessage)
}

// rejection says why the target was rejected, also after the ledger has forgotten.
func rejection(pool *plan.PoolReport) string {
	if reason := pool.Rejections[pool.Target.Digest].Reason; len(pool.Failures) > 0 || reason != "" {
		return v1alpha1.Fit(sentences(reason, failedNodes(pool)), maxMessage)
	}
	for _, rollout := range pool.Object.Status.History {
		if v1alpha1.DigestOf(rollout.Image) == pool.Target.Digest && rollout.Message != "" {
			return rollout.Message
		}
	}
	return ""
}
