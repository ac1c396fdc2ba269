package status

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// kstatusConditions answer "will waiting help?" and "must a person act?", for
// tools that know nothing else about pools. At most one is true.
func kstatusConditions(pool *plan.PoolReport, upToDate, degraded metav1.Condition) (reconciling, stalled metav1.Condition) {
	reconciling = condition(v1alpha1.ConditionReconciling, false, upToDate.Reason, "")
	stalled = condition(v1alpha1.ConditionStalled, false, upToDate.Reason, "")
	switch {
	case upToDate.Status == metav1.ConditionTrue, upToDate.Reason == v1alpha1.ReasonPaused, upToDate.Reason == v1alpha1.ReasonAwaitingApproval:
	case upToDate.Reason != v1alpha1.ReasonDeleting && needsPerson(pool, upToDate.Reason):
		stalled = condition(v1alpha1.ConditionStalled, true, degraded.Reason, degraded.Message)
	default:
		reconciling = condition(v1alpha1.ConditionReconciling, true, upToDate.Reason, upToDate.Message)
	}
	return reconciling, stalled
}

func needsPerson(pool *plan.PoolReport, reason string) bool {
	switch {
	case slices.ContainsFunc(pool.Nodes, func(node plan.NodeState) bool { return node.Alarm == plan.AlarmStalled }):
		return true
	case count(pool.Nodes).goingBack > 0:
		return stuck(pool.Nodes)
	case reason == v1alpha1.ReasonWaitingForWindow:
		return pool.Window.Problem != "" && pool.Window.Until.IsZero()
	default:
		return len(stoppingFaults(pool)) > 0 || stuck(pool.Nodes)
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
