package plan

import (
	"cmp"
	"fmt"
	"time"
)

// recoveryTimeout bounds the wait for workloads. They may have been scaled down, or be broken.
const recoveryTimeout = 5 * time.Minute

// Shortfall is a slot that is freed although a workload has not recovered from its drain.
type Shortfall struct {
	Node, Detail string
}

// workloadsShort keeps the next drain from taking a workload's last pod, while the
// replacement of the one that this node lost is still starting.
func workloadsShort(n *node) (explanation, bool) {
	before, health := n.baseline().Workloads, &n.slot.Health
	if len(before) == 0 || !n.pool.gatesPods() {
		return explanation{}, false
	}
	health.Since = cmp.Or(health.Since, n.pass.now)
	short, deadline := "its workloads have yet to be counted", health.Since.Add(recoveryTimeout)
	if report := n.watchRecovery(); report != nil && len(report.Workloads) == len(before) {
		short = ""
		for i, now := range report.Workloads {
			if now.Ready < before[i].Ready {
				short = cmp.Or(short, fmt.Sprintf("%s has %d Ready pods, and had %d", now.PodOwner, now.Ready, before[i].Ready))
			}
		}
		if cause := n.spreadingFault(report); cause != "" && n.pass.reached(deadline) {
			return trouble(cause), true
		}
	}
	switch {
	case short == "":
		return explanation{}, false
	case n.pass.reached(deadline):
		n.pass.plan.Shortfalls = append(n.pass.plan.Shortfalls, Shortfall{n.Name, short})
		return explanation{}, false
	default:
		return explanation{detail: "in service, but " + short, until: deadline}, true
	}
}

// spreadingFault catches an image that breaks pod networking where no DaemonSet uses that. Its first
// node passes, being empty, and the fault shows only when the next node's pods arrive there.
func (n *node) spreadingFault(report *PodReport) string {
	for i := range report.Unnetworked {
		pod := &report.Unnetworked[i]
		if other := n.pass.node(pod.Node); other != nil && other.ready() && other.runsImageOf(n) && !n.pool.proved(n.slot.Digest) {
			return pod.String() + " gets no network on " + other.Name + ", which runs the new image"
		}
	}
	return ""
}
