package status

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// suspensions are the waits that someone has asked for, and that may last for days.
var suspensions = []string{v1alpha1.ReasonPaused, v1alpha1.ReasonAwaitingApproval, v1alpha1.ReasonWaitingForAge, v1alpha1.ReasonDigestRejected}

// kstatusConditions answer "will waiting help?" and "must a person act?", for
// tools that know nothing else about pools. At most one is true.
func kstatusConditions(pool *plan.PoolReport, upToDate, degraded, synced metav1.Condition) (reconciling, stalled metav1.Condition) {
	reconciling = condition(v1alpha1.ConditionReconciling, false, upToDate.Reason, "")
	stalled = condition(v1alpha1.ConditionStalled, false, upToDate.Reason, "")
	done, suspended := upToDate.Status == metav1.ConditionTrue, slices.Contains(suspensions, upToDate.Reason)
	syncing := synced.Reason == v1alpha1.ReasonSyncing
	switch {
	case upToDate.Reason == v1alpha1.ReasonDeleting:
		reconciling = condition(v1alpha1.ConditionReconciling, true, upToDate.Reason, upToDate.Message)
	case pool.Resolution.Stalled, synced.Status != metav1.ConditionTrue && !syncing,
		done && degraded.Status == metav1.ConditionTrue, !done && !suspended && needsPerson(pool, upToDate.Reason):
		stalled = condition(v1alpha1.ConditionStalled, true, degraded.Reason, degraded.Message)
	case !done && !suspended:
		reconciling = condition(v1alpha1.ConditionReconciling, true, upToDate.Reason, upToDate.Message)
	case syncing:
		reconciling = condition(v1alpha1.ConditionReconciling, true, synced.Reason, synced.Message)
	}
	return reconciling, stalled
}

func needsPerson(pool *plan.PoolReport, reason string) bool {
	switch {
	case slices.ContainsFunc(pool.Nodes, func(node plan.NodeState) bool { return node.Alarm == plan.AlarmStalled }),
		slices.ContainsFunc(pool.Debts, (*plan.Debt).GivenUp):
		return true
	case len(pool.Debts) > 0 && !pool.Halted && pool.Fault == nil:
		return false
	case count(pool.Nodes).goingBack > 0:
		return stuck(pool.Nodes)
	case reason == v1alpha1.ReasonWaitingForSignature:
		return slices.ContainsFunc(pool.ImageFaults, func(fault plan.Fault) bool { return fault.Reason == v1alpha1.ReasonSignatureError })
	case reason == v1alpha1.ReasonWaitingForWindow:
		return pool.Window.Problem != "" && pool.Window.Until.IsZero()
	default:
		return pool.Halted || pool.Fault != nil || stuck(pool.Nodes)
	}
}

// stuck reports whether some node has a problem, and every other only queues.
func stuck(nodes []plan.NodeState) bool {
	troubled := false
	for i := range nodes {
		node := &nodes[i]
		switch class := node.Wait.Info().Class; {
		case class == plan.Moving:
			return false
		case node.Problem != "":
			troubled = troubled || node.Wait != ""
		case node.RestartsKubelet, node.Wait != "" && class != plan.Queued:
			return false
		}
	}
	return troubled
}
