package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/plan"
	"bootlace/controller/plan/marks"
)

// checkService finds the nodes that hold up a rollout before it has begun. One with a slot is meant to be out.
func checkService(f *Facts) Check {
	c := Check{Name: "Nodes"}
	if c.lacks(f.Nodes.Err, f.NodeObjects.Err) {
		return c.conclude("")
	}
	updated := map[string]bool{}
	for _, node := range f.Nodes.Value {
		updated[node.Name] = node.Spec.ManageImage
	}
	// A member of no pool stops those that are in one just as well.
	quorumMatters := slices.ContainsFunc(f.NodeObjects.Value, func(node corev1.Node) bool {
		return updated[node.Name] && plan.RunsControlPlane(&node) && isReady(&node)
	})
	var deadMembers, down, cordoned, held []string
	for i := range f.NodeObjects.Value {
		node := &f.NodeObjects.Value[i]
		switch _, hasSlot := marks.SlotOf(node); {
		case hasSlot && !marks.Held(node, f.Now):
		case quorumMatters && plan.RunsControlPlane(node) && !isReady(node):
			deadMembers = append(deadMembers, node.Name)
		case !updated[node.Name]:
		case marks.Held(node, f.Now):
			held = append(held, node.Name)
		case !isReady(node):
			down = append(down, node.Name)
		case node.Spec.Unschedulable:
			cordoned = append(cordoned, node.Name)
		}
	}
	c.findOn(deadMembers, "the control plane lacks %s, so none of its other nodes is rebooted",
		"Repair it; a hold does not help. If it is gone for good, remove it from etcd, and delete its Node")
	c.findOn(down, "not Ready, and so counted against maxUnavailable: %s", "Repair each, or let rollouts go on without it: kubectl bootlace hold NODE")
	c.findOn(cordoned, "cordoned by someone else, and so counted against maxUnavailable and not updated: %s",
		"Uncordon each when that work is done, or let rollouts go on without it: kubectl bootlace hold NODE")
	summary := "none is down or cordoned without a slot"
	if len(held) > 0 {
		summary += " or a hold. On hold, and not updated: " + names(held)
	}
	return c.conclude(summary)
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}
