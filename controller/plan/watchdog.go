package plan

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// watchdogArmed tells the daemon that its Node is Ready, and keeps the node empty until the
// daemon has heard. A false alarm then disturbs no workload.
func watchdogArmed(n *node) (explanation, bool) {
	if n.watchdog().Reason != v1alpha1.ReasonArmed {
		return explanation{}, false
	}
	permit := n.permit()
	if n.spec.Rejoined != permit.ID {
		n.spec.Rejoined, n.step = permit.ID, StepDisarm
	}
	if n.pass.reached(permit.Deadline.Time) {
		return trouble("rebooted, but its daemon does not disarm its watchdog"), true
	}
	return because("rebooted, and disarming its watchdog"), true
}

func (n *node) watchdog() metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(n.host.Conditions, v1alpha1.ConditionWatchdog), &metav1.Condition{})
}

// unprotected says why the host could not go back by itself, if its pool wants that.
func (n *node) unprotected() string {
	if !n.spec.Watchdog || n.watchdog().Reason != v1alpha1.ReasonUnprotected {
		return ""
	}
	return n.watchdog().Message
}
