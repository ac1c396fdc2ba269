package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func condition(kind string, holds bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: v1alpha1.Fit(message, maxMessage)}
}

// degradedCondition answers "what is wrong?". Its reason is that of the gravest
// fault, and its message lists them all.
func degradedCondition(pool *plan.PoolReport) metav1.Condition {
	faults := slices.Concat(stoppingFaults(pool), lesserFaults(pool))
	if len(faults) == 0 {
		return condition(v1alpha1.ConditionDegraded, false, v1alpha1.ReasonHealthy, sentences(clean(sentences(pool.Warnings...)), unprotected(pool.Nodes)))
	}
	var messages []string
	for _, fault := range faults {
		messages = append(messages, fault.Message)
	}
	return condition(v1alpha1.ConditionDegraded, true, faults[0].Reason, sentences(messages...))
}

func unprotected(nodes []plan.NodeState) string {
	var groups grouping
	for i := range nodes {
		if nodes[i].Unprotected != "" {
			groups.add(nodes[i].Name, "no watchdog, since "+nodes[i].Unprotected)
		}
	}
	return groups.String()
}

// failingDebts describes the finally hooks that have failed or are stuck.
func failingDebts(pool *plan.PoolReport) string {
	var failing grouping
	advice := ""
	for _, debt := range pool.Debts {
		if debt.Detail != "" {
			failing.add(debt.Node, "a finally hook has not passed: "+debt.Detail)
		}
		if debt.GivenUp() {
			advice = "No further node starts until it has. To try it again: kubectl bootlace retry " + pool.Object.Name
		}
	}
	return sentences(failing.String(), advice)
}

// stoppingFaults are those under which no further node is updated.
func stoppingFaults(pool *plan.PoolReport) []plan.Fault {
	var faults []plan.Fault
	if pool.Halted {
		faults = append(faults, halt(pool))
	}
	if pool.Fault != nil {
		faults = append(faults, plan.Fault{Reason: pool.Fault.Reason, Message: clean(pool.Fault.Message)})
	}
	if pool.Resolution.Degraded && pool.Target.Digest == "" {
		faults = append(faults, plan.Fault{Reason: v1alpha1.ReasonTagResolutionError, Message: pool.Resolution.Failure.Message})
	}
	return faults
}

func halt(pool *plan.PoolReport) plan.Fault {
	digest := plan.Short(cmp.Or(pool.Target.Digest, pool.Object.Status.TargetDigest))
	advice := "To go on, change the image or run: kubectl bootlace retry " + pool.Object.Name
	if _, byPerson := pool.Rejections[pool.Target.Digest]; byPerson {
		advice = "To go on, change the image or run: kubectl bootlace unreject " + pool.Object.Name
	}
	switch tally := count(pool.Nodes); {
	case !pool.Rejected:
		return plan.Fault{Reason: v1alpha1.ReasonRolloutHalted, Message: sentences("The rollout of "+digest+" is halted", failedNodes(pool), advice)}
	case tally.goingBack > 0:
		return plan.Fault{Reason: v1alpha1.ReasonRolloutHalted, Message: sentences(digest+" is rejected, and is being rolled back", rejection(pool))}
	case len(tally.onRejected) > 0:
		left := digest + " is rejected, but has not been rolled back on " + names(tally.onRejected)
		return plan.Fault{Reason: v1alpha1.ReasonRolloutHalted, Message: sentences(left, rejection(pool), advice)}
	default:
		return plan.Fault{Reason: v1alpha1.ReasonRolledBack, Message: sentences(digest+" was rejected and rolled back", rejection(pool), advice)}
	}
}

// toldByHalt reports whether the message of a halt has the node's problem already.
func toldByHalt(pool *plan.PoolReport, node *plan.NodeState) bool {
	return pool.Halted && (node.Phase == plan.PhaseFailed || slices.ContainsFunc(pool.Failures, func(failure plan.Failure) bool {
		return failure.Node == node.Name && failure.Describe() == node.Problem
	}))
}

func lesserFaults(pool *plan.PoolReport) []plan.Fault {
	var faults []plan.Fault
	if pool.Window.Problem != "" {
		faults = append(faults, plan.Fault{Reason: v1alpha1.ReasonInvalidSpec, Message: clean(pool.Window.Problem)})
	}
	if pool.Resolution.Degraded && pool.Target.Digest != "" {
		faults = append(faults, plan.Fault{Reason: v1alpha1.ReasonTagResolutionError, Message: pool.Resolution.Failure.Message})
	}
	for _, fault := range pool.ImageFaults {
		faults = append(faults, plan.Fault{Reason: fault.Reason, Message: clean(fault.Message)})
	}
	if problem := globalSecretProblem(pool); problem != "" {
		faults = append(faults, plan.Fault{Reason: v1alpha1.ReasonSecretError, Message: clean(problem)})
	}
	if pool.CopyProblem != "" {
		faults = append(faults, plan.Fault{Reason: v1alpha1.ReasonCopyError, Message: clean(pool.CopyProblem)})
	}
	if message := failingDebts(pool); message != "" {
		faults = append(faults, plan.Fault{Reason: v1alpha1.ReasonHookError, Message: message})
	}
	var shared, troubled grouping
	for _, conflict := range pool.Conflicts {
		shared.add(conflict.Node, fmt.Sprintf("selected by pool %s too, and kept by pool %s", conflict.Rival, conflict.Owner))
	}
	for i := range pool.Nodes {
		if node := &pool.Nodes[i]; node.Problem != "" && !toldByHalt(pool, node) {
			troubled.add(node.Name, node.Problem)
		}
	}
	if message := shared.String(); message != "" {
		faults = append(faults, plan.Fault{Reason: v1alpha1.ReasonNodeConflict, Message: message})
	}
	if message := troubled.String(); message != "" {
		faults = append(faults, plan.Fault{Reason: v1alpha1.ReasonNodeDegraded, Message: message})
	}
	return faults
}

// upToDateCondition answers "is it done, and if not, what does it wait for?".
func upToDateCondition(pool *plan.PoolReport, tally tally) metav1.Condition {
	answer := func(done bool, reason string, parts ...string) metav1.Condition {
		return condition(v1alpha1.ConditionUpToDate, done, reason, sentences(append(parts, waits(pool.Nodes))...))
	}
	progress := fmt.Sprintf("%d of %d nodes run %s", tally.updated, tally.staying, plan.Short(pool.Target.Digest))
	settled := tally.behind == 0 || (pool.Target.Digest == "" || pool.Withheld != plan.Hold{}) && tally.goingBack == 0
	switch faults := stoppingFaults(pool); {
	case pool.Object.DeletionTimestamp != nil:
		return answer(false, v1alpha1.ReasonDeleting, "The pool goes once its nodes have left")
	case len(faults) > 0:
		return answer(false, faults[0].Reason, faults[0].Message)
	case slices.ContainsFunc(pool.Debts, (*plan.Debt).GivenUp):
		return answer(false, v1alpha1.ReasonHookError, failingDebts(pool))
	case pool.Pending:
		return answer(false, v1alpha1.ReasonResolving, "Reading the pull secrets, the trusted CA, the proxy settings and the hooks")
	case tally.requests > 0 && settled:
		return requestsCondition(pool, tally)
	case len(pool.Debts) > 0 && settled:
		return answer(false, v1alpha1.ReasonRolloutInProgress, "The finally hooks of "+pool.Debts[0].Node+" have yet to pass")
	case pool.Available != "" && settled:
		return answer(false, v1alpha1.ReasonAwaitingApproval, approvalAdvice(pool.Object.Name, pool.Seen.Find(pool.Available)))
	case pool.Withheld != plan.Hold{} && pool.Waiting != plan.Hold{} && settled:
		// The way on is the newer digest, so it decides whether waiting will help.
		return answer(false, pool.Waiting.Reason, progress, describeHold(&pool.Seen, pool.Withheld), describeHold(&pool.Seen, pool.Waiting))
	case pool.Withheld != plan.Hold{} && settled:
		return answer(false, pool.Withheld.Reason, progress, describeHold(&pool.Seen, pool.Withheld))
	case pool.Waiting != plan.Hold{} && settled:
		return answer(false, pool.Waiting.Reason, describeHold(&pool.Seen, pool.Waiting))
	case pool.Object.Spec.Image != nil && pool.Target.Digest == "" && tally.goingBack > 0:
		return answer(false, v1alpha1.ReasonRolloutInProgress, "Nodes are going back from a rejected image")
	case pool.Object.Spec.Image != nil && pool.Target.Digest == "":
		return answer(false, v1alpha1.ReasonResolving, "Resolving "+pool.Object.Spec.Image.Ref, pool.Resolution.Failure.Message)
	case tally.behind > 0:
		reason, cause := waitReason(pool)
		return answer(false, reason, progress, cause)
	case pool.Unclaimed > 0:
		return answer(false, v1alpha1.ReasonWaitingForNodes, fmt.Sprintf("%d of the selected nodes have yet to join", pool.Unclaimed))
	case pool.MovedBackTo != "":
		return answer(false, v1alpha1.ReasonResolving, progress+", but the tag seems to have moved back to "+plan.Short(pool.MovedBackTo)+". The next poll decides")
	case pool.Target.Problem != "":
		unknown := answer(false, v1alpha1.ReasonResolving, progress+", but the tag may have moved", pool.Resolution.Failure.Message)
		if unknown.Status = metav1.ConditionUnknown; pool.Resolution.Degraded {
			unknown.Reason = v1alpha1.ReasonTagResolutionError
		}
		return unknown
	case tally.staying == 0:
		return answer(true, v1alpha1.ReasonNoNodes, noNodes(pool))
	case pool.Object.Spec.Image == nil:
		return answer(true, v1alpha1.ReasonNoImage, "The pool names no image")
	case tally.updated < tally.staying:
		return answer(true, v1alpha1.ReasonNodesHeld, progress)
	default:
		return answer(true, v1alpha1.ReasonAllUpdated, progress)
	}
}

func requestsCondition(pool *plan.PoolReport, tally tally) metav1.Condition {
	reason, cause := waitReason(pool)
	if reason == v1alpha1.ReasonRolloutInProgress {
		reason = v1alpha1.ReasonRebootInProgress
	}
	progress := fmt.Sprintf("%d of %d nodes have yet to finish a reboot that was asked for", tally.requests, tally.staying)
	return condition(v1alpha1.ConditionUpToDate, false, reason, sentences(progress, cause, waits(pool.Nodes)))
}

func noNodes(pool *plan.PoolReport) string {
	if len(pool.Conflicts) > 0 {
		return "Every node that spec.nodeSelector selects belongs to another pool"
	}
	return NothingSelected(pool.NearLabels)
}

// NothingSelected says that a selector matches no node, and offers the labels that come nearest.
func NothingSelected(near []string) string {
	if len(near) == 0 {
		return "spec.nodeSelector selects no node"
	}
	return "spec.nodeSelector selects no node. Nodes have the labels " + strings.Join(near, ", ")
}

// waitReason names what a pool with nodes left to update is held up by, and
// explains it where the nodes' own waits do not.
func waitReason(pool *plan.PoolReport) (reason, cause string) {
	waiting := byWait(pool.Nodes)
	first := plan.WaitInfo{Reason: v1alpha1.ReasonWaitingForNodes}
	if i := slices.IndexFunc(plan.Waits, func(info plan.WaitInfo) bool { return info.Reason != "" && waiting[info.Wait] != nil }); i >= 0 {
		first = plan.Waits[i]
	}
	switch {
	case pool.Object.Spec.Rollout.Paused && first.Class != plan.Blocked:
		return v1alpha1.ReasonPaused, ""
	case first.Reason == v1alpha1.ReasonWaitingForWindow:
		return first.Reason, nextWindow(pool)
	case first.Reason == v1alpha1.ReasonWaitingForBudget:
		return first.Reason, budgetUse(pool)
	default:
		return first.Reason, ""
	}
}

func nextWindow(pool *plan.PoolReport) string {
	var freeze string
	if pool.Window.Freeze != nil {
		freeze = strings.TrimSuffix("A freeze is in force: "+clean(pool.Window.Freeze.Reason), ": ")
	}
	opening := pool.Window.Until
	if !reachable(opening) {
		return sentences(freeze, "No window will open")
	}
	return sentences(freeze, "The next window opens "+opening.Format("Mon 2006-01-02 15:04 ")+opening.Location().String())
}

// reachable is false for no time, and for one that cannot be written in UTC.
func reachable(t time.Time) bool { return !t.IsZero() && t.UTC().Year() <= 9999 }

func budgetUse(pool *plan.PoolReport) string {
	var out []string
	for i := range pool.Nodes {
		if pool.Nodes[i].UsesBudget {
			out = append(out, pool.Nodes[i].Name)
		}
	}
	if len(out) < pool.Budget {
		return ""
	}
	return fmt.Sprintf("maxUnavailable is %d, and is used up by %s", pool.Budget, names(out))
}

// waits says what each node waits for, with nodes that wait alike folded together.
func waits(nodes []plan.NodeState) string {
	waiting := byWait(nodes)
	delete(waiting, plan.WaitPool) // The rest of the message has that cause.
	var groups grouping
	for _, info := range plan.Waits {
		for _, node := range waiting[info.Wait] {
			groups.add(node.Name, node.Detail+until(node.Until))
		}
	}
	return groups.String()
}

func byWait(nodes []plan.NodeState) map[plan.Wait][]*plan.NodeState {
	waiting := map[plan.Wait][]*plan.NodeState{}
	for i := range nodes {
		waiting[nodes[i].Wait] = append(waiting[nodes[i].Wait], &nodes[i])
	}
	return waiting
}
