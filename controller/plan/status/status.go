// Package status turns what the planner found into a pool's status, and into events.
package status

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// Of returns the status that the pool should have. While nothing happens it
// returns the one that the pool has.
func Of(pool *plan.PoolReport, now time.Time) v1alpha1.BootcNodePoolStatus {
	status := *pool.Object.Status.DeepCopy()
	tally := count(pool.Nodes)
	status.ObservedGeneration = pool.Object.Generation
	status.LastHandledRetry = pool.Retry
	status.LastHandledRefresh = pool.Target.Refresh
	status.SpecFields, status.ResolutionFailure = pool.Fields, pool.Resolution.Failure
	status.NodeCount, status.UpdatedCount = tally.all, tally.updated
	status.UpdatingCount, status.DegradedCount = tally.updating, tally.degraded
	setDigests(&status, pool, tally)
	updateHistory(&status, pool, tally, now)
	updateActions(&status, pool, now)
	status.NextWindow = nil
	if !pool.Window.Open && reachable(pool.Window.Until) {
		status.NextWindow = new(metav1.NewTime(pool.Window.Until))
	}

	degraded := degradedCondition(pool)
	upToDate := upToDateCondition(pool, tally)
	synced := credentialsCondition(pool)
	reconciling, stalled := kstatusConditions(pool, upToDate, degraded, synced)
	status.SyncedSecrets = syncedSecrets(pool)
	for _, condition := range []metav1.Condition{upToDate, degraded, synced, reconciling, stalled} {
		condition.ObservedGeneration = pool.Object.Generation
		condition.LastTransitionTime = metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	return status
}

// NewTarget reports whether the pool's status has yet to name its target, a verdict
// or a hold. That is stored before any node hears of it, so that no later
// leader goes back on it.
func NewTarget(pool *plan.PoolReport) bool {
	status := &pool.Object.Status
	return newHolds(pool) || !slices.Equal(status.RejectedDigests, pool.Verdicts.Rejected) || !slices.Equal(status.FailedDigests, pool.Verdicts.Failed) || pool.Target.Digest != "" &&
		(status.TargetDigest != pool.Target.Digest || status.TargetRef != pool.Object.Spec.Image.Ref)
}

func setDigests(status *v1alpha1.BootcNodePoolStatus, pool *plan.PoolReport, tally tally) {
	status.AvailableDigest, status.Expedite = pool.Available, pool.Expedite
	status.RejectedDigests, status.FailedDigests, status.CompletedDigests = pool.Verdicts.Rejected, pool.Verdicts.Failed, pool.Completed
	if len(pool.Seen.Images) > 0 || pool.Object.Spec.Image == nil {
		replaceSeen(status, pool.Seen)
	}
	switch image := pool.Object.Spec.Image; {
	case image == nil:
		status.TargetRef, status.TargetDigest, status.TargetPlatforms = "", "", nil
		status.DeployedDigest, status.UpdateAvailable = "", false
	case pool.Target.Digest != "":
		status.TargetRef, status.TargetDigest, status.TargetPlatforms = image.Ref, pool.Target.Digest, pool.Target.Platforms
		status.UpdateAvailable = tally.behind > 0
		if deployed(pool, tally) {
			status.DeployedDigest = pool.Target.Digest
		}
	case status.TargetRef == image.Ref && pool.Waiting != plan.Hold{}:
		status.TargetDigest, status.TargetPlatforms = "", nil // It was that only while it was rejected.
	}
	if _, rejected := pool.Rejections[status.DeployedDigest]; rejected {
		status.DeployedDigest = "" // If that is lifted, canaries try it again.
	}
	status.UpdateAvailable = status.UpdateAvailable || pool.Waiting != plan.Hold{} && pool.Waiting.Reason != v1alpha1.ReasonDigestRejected
}

// replaceSeen drops a target that no node may take, together with the only record of that.
func replaceSeen(status *v1alpha1.BootcNodePoolStatus, seen v1alpha1.SeenImages) {
	target := status.Seen.Find(status.TargetDigest)
	if status.Seen.Ref == status.TargetRef && seen.Ref != status.TargetRef && target != nil && (!target.Taken || target.Withdrawn) {
		status.TargetDigest, status.TargetPlatforms = "", nil
	}
	status.Seen = seen
}

func deployed(pool *plan.PoolReport, tally tally) bool {
	return tally.behind == 0 && tally.updated > 0 && pool.Unclaimed == 0
}

type tally struct {
	all, updated, updating, degraded int32
	// staying counts the nodes that are not leaving.
	staying int32
	// behind counts the nodes that keep the pool from being up to date.
	behind    int32
	goingBack int32
	// requests counts those that have yet to finish a reboot that was asked for.
	requests   int32
	onRejected []string
}

// underWay is false for a node that only waits, for days perhaps.
func underWay(node *plan.NodeState) bool {
	out := node.Phase == plan.PhaseDraining || node.Phase == plan.PhaseRebooting || node.Phase == plan.PhaseReturning
	return node.Problem == "" && (out || node.Wait == plan.WaitDownload)
}

func count(nodes []plan.NodeState) tally {
	var t tally
	for i := range nodes {
		t.all++
		if nodes[i].Phase != plan.PhaseLeaving {
			t.staying++
		}
		if nodes[i].Problem != "" {
			t.degraded++
		}
		if nodes[i].GoingBack {
			t.goingBack++
		}
		if nodes[i].Request {
			t.requests++
		}
		if nodes[i].OnRejected {
			t.onRejected = append(t.onRejected, nodes[i].Name)
		}
		if nodes[i].Behind {
			t.behind++
		}
		switch {
		case nodes[i].Updated:
			t.updated++
		case underWay(&nodes[i]):
			t.updating++
		}
	}
	return t
}
