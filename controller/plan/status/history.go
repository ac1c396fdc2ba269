package status

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const maxHistory = 10

// updateHistory gives each target an entry, and another when a retry follows its failure.
func updateHistory(status *v1alpha1.BootcNodePoolStatus, pool *plan.PoolReport, tally tally, now time.Time) {
	if pool.Target.Digest == "" {
		return
	}
	stamp := metav1.NewTime(now.Truncate(time.Second))
	outcome := outcomeOf(pool, tally)
	if startsAnew(status.History, pool) {
		if len(status.History) > 0 && status.History[0].Outcome == v1alpha1.OutcomeInProgress {
			status.History[0].Outcome, status.History[0].FinishedAt = v1alpha1.OutcomeSuperseded, &stamp
		}
		entry := v1alpha1.Rollout{Image: pool.Target.Repository + "@" + pool.Target.Digest, StartedAt: stamp, Outcome: v1alpha1.OutcomeInProgress}
		status.History = slices.Insert(status.History[:min(len(status.History), maxHistory-1)], 0, entry)
	}

	entry := &status.History[0]
	if entry.Version == "" {
		entry.Version = clean(pool.Version)
	}
	// A node that joins later does not reopen a rollout that has completed.
	if entry.Outcome == v1alpha1.OutcomeCompleted {
		return
	}
	if entry.Outcome != outcome {
		entry.Outcome, entry.FinishedAt = outcome, &stamp
	}
	if outcome == v1alpha1.OutcomeInProgress {
		entry.FinishedAt = nil
	}
	if len(pool.Failures) > 0 {
		entry.Message = failedNodes(pool)
	}
}

func startsAnew(history []v1alpha1.Rollout, pool *plan.PoolReport) bool {
	if len(history) == 0 || v1alpha1.DigestOf(history[0].Image) != pool.Target.Digest {
		return true
	}
	failed := history[0].Outcome == v1alpha1.OutcomeHalted || history[0].Outcome == v1alpha1.OutcomeRolledBack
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
	if len(pool.Failures) > 0 {
		return failedNodes(pool)
	}
	for _, rollout := range pool.Object.Status.History {
		if v1alpha1.DigestOf(rollout.Image) == pool.Target.Digest && rollout.Message != "" {
			return rollout.Message
		}
	}
	return ""
}
