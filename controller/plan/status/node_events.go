package status

import (
	"slices"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// An update that goes well has one event, for its cordon. Each costs the API server a write, and history has the rest.

// BootcNodeEvents says what a write to a BootcNode means for its node.
func BootcNodeEvents(change plan.BootcNodeChange) []Event {
	switch {
	case change.Before == nil:
		return []Event{normal("JoinedPool", "Join", "The node joined pool "+change.After.Spec.Pool)}
	case change.After == nil:
		return []Event{normal("LeftPool", "Release", "The node left pool "+change.Before.Spec.Pool, pinNotice(change.Before))}
	}
	before, after := &change.Before.Spec, &change.After.Spec
	var events []Event
	if isNew(before.Permit, after.Permit) && after.Permit.Action == v1alpha1.ActionBootRollback {
		events = append(events, normal("Rebooting", "Reboot",
			"Rebooting back into "+plan.Short(after.Permit.ImageDigest)+until(after.Permit.Deadline.Time), "That also takes /etc back to before the update"))
	}
	if isNew(before.RestartPermit, after.RestartPermit) {
		events = append(events, normal("RestartingKubelet", "RestartKubelet", "Restarting the kubelet, so that it uses the new credentials"))
	}
	return events
}

// pinNotice says how a host that leaves can update itself again.
func pinNotice(node *v1alpha1.BootcNode) string {
	if command := node.UnpinCommand(); command != "" {
		return `Its host stays on its digest, and finds no update by itself until you run "` + command + `" there`
	}
	return ""
}

func isNew(before, after *v1alpha1.Permit) bool {
	return after != nil && (before == nil || before.ID != after.ID)
}

// NodeEvents says what a write to a Node means. bootc is nil if it has no BootcNode.
func NodeEvents(change plan.NodeChange, bootc *v1alpha1.BootcNode, releaseTimeout time.Duration) []Event {
	switch change.Step {
	case plan.StepCordon:
		slot, _ := plan.MarkedSlot(change.After)
		if bootc != nil && bootc.Spec.Permit != nil && bootc.Spec.Permit.ID == slot.ID {
			return []Event{normal("CordonedAgain", "Cordon", "Pool "+slot.Pool+" cordoned the node again, since it is not back yet")}
		}
		purpose := "a reboot into " + plan.Short(slot.Digest)
		if slot.Kind() == plan.Reboot {
			purpose = "a reboot that was asked for"
		}
		return []Event{normal("Draining", "Drain", "Pool "+slot.Pool+" cordoned the node, and drains it for "+purpose)}
	case plan.StepAdmit:
		return []Event{normal("Admitted", "Untaint", "The node has no image to take first, and has lost the taint "+v1alpha1.OutdatedTaint)}
	case plan.StepUncordon:
		return returnEvents(change, bootc)
	case plan.StepGiveUp:
		return []Event{warning("HostUnreachable", "Release",
			"The node left pool "+change.Pool+" after "+releaseTimeout.String()+" with no word from its host, on which no daemon has run")}
	default:
		return nil
	}
}

func returnEvents(change plan.NodeChange, bootc *v1alpha1.BootcNode) []Event {
	slot, _ := plan.MarkedSlot(change.Before)
	updated := bootc != nil && slot.Kind() == plan.Update && bootc.Status.Booted.Is(slot.Digest, bootc.Spec.PlatformDigest)
	if slot.Kind() == plan.KubeletRestart || updated && !change.After.Spec.Unschedulable {
		return nil
	}
	state, image := "The node is uncordoned", ""
	if change.After.Spec.Unschedulable {
		state = "Bootlace is done with the node, and leaves it cordoned as it found it"
	}
	if bootc != nil && bootc.Status.Booted != nil {
		image = "It runs " + plan.NameImage(bootc.Status.Booted.ImageDigest, bootc.Status.Booted.Version)
	}
	return []Event{normal("BackInService", "Uncordon", state, image)}
}

// DrainBlocked says what holds up a node's drain.
func DrainBlocked(node plan.NodeState) Event {
	return warning(v1alpha1.ReasonDrainBlocked, "Drain", "Blocked while "+node.Detail)
}

// NewFailures returns those that a write adds to the ledger.
func NewFailures(before, after plan.Ledger) []plan.Failure {
	return slices.DeleteFunc(slices.Clone(after.Failures), func(failure plan.Failure) bool {
		return slices.ContainsFunc(before.Failures, func(known plan.Failure) bool {
			return known.Node == failure.Node && known.Cause == failure.Cause && known.Digest == failure.Digest && known.Retry == failure.Retry
		})
	})
}

// UpdateFailed says how a node failed.
func UpdateFailed(failure plan.Failure) Event {
	return warning("UpdateFailed", "Update", "In the update to "+plan.Short(failure.Digest)+", the node "+failure.Describe())
}

// NodeDeleted reports a slot whose Node has gone.
func NodeDeleted(slot plan.Slot) Event {
	if slot.Removed {
		return normal("NodeDeleted", "FreeSlot", "Node "+slot.Node+" was removed, as announced", "Its slot is free again")
	}
	return warning("NodeDeleted", "FreeSlot", "Node "+slot.Node+" was deleted while it was out of service", "Its slot is free again")
}

// WorkloadShort reports a workload that has not recovered from a node's drain.
func WorkloadShort(shortfall plan.Shortfall) Event {
	return warning("WorkloadShort", "FreeSlot", "Five minutes after the node's return, "+shortfall.Detail, "The rollout goes on")
}
