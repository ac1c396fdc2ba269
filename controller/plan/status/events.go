package status

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// maxNote is the most bytes that the API server takes in an event's note.
const maxNote = 1024

// Event reports one step to a person. Each is derived from the two sides of a write,
// so it cannot come again unless the step does.
type Event struct {
	Type, Reason, Action, Note string
}

func normal(reason, action string, parts ...string) Event {
	return Event{corev1.EventTypeNormal, reason, action, note(parts)}
}

func warning(reason, action string, parts ...string) Event {
	return Event{corev1.EventTypeWarning, reason, action, note(parts)}
}

func note(parts []string) string {
	text := clean(sentences(parts...))
	if len(text) <= maxNote {
		return text
	}
	return strings.ToValidUTF8(text[:maxNote-len("…")], "") + "…"
}

// PoolEvents says what is new in a pool's status.
func PoolEvents(pool string, before, after *v1alpha1.BootcNodePoolStatus) []Event {
	var events []Event
	if after.TargetDigest != "" && after.TargetDigest != before.TargetDigest {
		events = append(events, normal("NewTarget", "Resolve", "The target is "+plan.Short(after.TargetDigest)+", from "+after.TargetRef))
	}
	if after.AvailableDigest != "" && after.AvailableDigest != before.AvailableDigest {
		events = append(events, normal("AwaitingApproval", "Resolve", approvalAdvice(pool, cmp.Or(after.Seen.Find(after.AvailableDigest), &v1alpha1.SeenImage{Digest: after.AvailableDigest}))))
	}
	events = append(events, imageEvents(before, after)...)
	events = append(events, outcomeEvents(before.History, after.History)...)
	events = append(events, faultEvents(before, after)...)

	// A node that joins makes the condition flicker, but only new credentials are news.
	synced := meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionCredentialsSynced)
	if synced != nil && synced.Reason == v1alpha1.ReasonAllSynced && after.SyncedSecrets != before.SyncedSecrets {
		events = append(events, normal("CredentialsSynced", "SyncCredentials", synced.Message))
	}
	return events
}

func outcomeEvents(before, after []v1alpha1.Rollout) []Event {
	latest := newOutcome(before, after)
	if latest == nil {
		return nil
	}
	image := plan.NameImage(v1alpha1.DigestOf(latest.Image), latest.Version)
	switch latest.Outcome {
	case v1alpha1.OutcomeCompleted:
		return []Event{normal("RolloutCompleted", "RollOut", "The rollout of "+image+" is complete")}
	case v1alpha1.OutcomeHalted:
		return []Event{warning(v1alpha1.ReasonRolloutHalted, "RollOut", "The rollout of "+image+" is halted", latest.Message)}
	case v1alpha1.OutcomeRolledBack:
		return []Event{warning(v1alpha1.ReasonRolledBack, "RollBack", image+" was rejected and rolled back", latest.Message)}
	default:
		return nil
	}
}

// faultEvents leaves a halt and a rollback to outcomeEvents.
func faultEvents(before, after *v1alpha1.BootcNodePoolStatus) []Event {
	was := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionDegraded)
	now := meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionDegraded)
	if now == nil || was != nil && was.Reason == now.Reason {
		return nil
	}
	switch now.Reason {
	case v1alpha1.ReasonHealthy, v1alpha1.ReasonRolloutHalted, v1alpha1.ReasonRolledBack:
		return nil
	default:
		return []Event{warning(now.Reason, "Check", now.Message)}
	}
}
