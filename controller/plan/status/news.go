package status

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// News is a message about a pool, for whoever is on call.
type News struct {
	Pool     string
	Occasion v1alpha1.Occasion
	// Text has the cause, and may quote images and nodes.
	Text string
	// Command is the one to run next, and quotes only the pool's name and a digest.
	Command string
}

// NewsOf says what is new in a pool's status. Only the leader that has stored a change sees both of its sides.
func NewsOf(pool string, before, after *v1alpha1.BootcNodePoolStatus) (news []News) {
	add := func(occasion v1alpha1.Occasion, verb string, parts ...string) {
		news = append(news, News{pool, occasion, note(parts), "kubectl bootlace " + verb})
	}
	if rollout := newOutcome(before.History, after.History); rollout != nil {
		image := plan.NameImage(v1alpha1.DigestOf(rollout.Image), rollout.Version)
		switch {
		case rollout.Outcome == v1alpha1.OutcomeInProgress && rollout.Rollback:
			add(v1alpha1.OnStart, "status "+pool, "A rollback to "+image+" has started", rejectionBefore(after.History))
		case rollout.Outcome == v1alpha1.OutcomeInProgress:
			add(v1alpha1.OnStart, "status "+pool, "The rollout of "+image+" has started", firstWindow(after))
		case rollout.Outcome == v1alpha1.OutcomeCompleted && rollout.Rollback:
			add(v1alpha1.OnRollback, "history "+pool, "The pool is back on "+image, rejectionBefore(after.History))
		case rollout.Outcome == v1alpha1.OutcomeCompleted:
			add(v1alpha1.OnCompletion, "history "+pool, "The rollout of "+image+" is complete")
		case rollout.Outcome == v1alpha1.OutcomeHalted:
			add(v1alpha1.OnHalt, "status "+pool, "The rollout of "+image+" is halted", rollout.Message)
		case rollout.Outcome == v1alpha1.OutcomeRolledBack:
			add(v1alpha1.OnRollback, "history "+pool, image+" was rejected and rolled back", rollout.Message)
		}
	}
	if stall := newStall(before, after); stall != nil {
		add(v1alpha1.OnStall, "status "+pool, "The pool has stalled, and needs a person", stall.Message)
	}
	if digest := after.AvailableDigest; digest != "" && digest != before.AvailableDigest {
		image := cmp.Or(after.Seen.Find(digest), &v1alpha1.SeenImage{Digest: digest})
		add(v1alpha1.OnApproval, "approve "+pool+" "+plan.Short(digest), DescribeImage(image)+" waits for approval")
	}
	return news
}

// newOutcome returns the latest rollout, if it has just begun or ended.
func newOutcome(before, after []v1alpha1.Rollout) *v1alpha1.Rollout {
	if len(after) == 0 || len(before) > 0 && before[0].Image == after[0].Image && before[0].Outcome == after[0].Outcome {
		return nil
	}
	return &after[0]
}

func rejectionBefore(history []v1alpha1.Rollout) string {
	if len(history) < 2 {
		return ""
	}
	left := &history[1]
	return sentences(plan.NameImage(v1alpha1.DigestOf(left.Image), left.Version)+" was rejected", left.Message)
}

func firstWindow(status *v1alpha1.BootcNodePoolStatus) string {
	if status.NextWindow == nil {
		return ""
	}
	return status.NextWindow.UTC().Format("Drains wait until Mon 2006-01-02 15:04 UTC")
}

// newStall leaves out one that a halt or a rollback has told of.
func newStall(before, after *v1alpha1.BootcNodePoolStatus) *metav1.Condition {
	was, now := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionStalled), meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionStalled)
	switch {
	case now == nil || now.Status != metav1.ConditionTrue, now.Reason == v1alpha1.ReasonRolloutHalted, now.Reason == v1alpha1.ReasonRolledBack:
		return nil
	case was != nil && was.Status == metav1.ConditionTrue && was.Reason == now.Reason:
		return nil
	default:
		return now
	}
}
