package rollout

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

// tell sends events, once the write that they tell of has succeeded.
func (l *Loop) tell(regarding, related metav1.Object, events ...status.Event) {
	if len(events) > 0 {
		l.Events.Tell(reference(regarding), reference(related), events...)
	}
}

// reference is nil for no object.
func reference(object metav1.Object) *corev1.ObjectReference {
	ref := &corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String()}
	switch object.(type) {
	case *corev1.Node:
		ref.APIVersion, ref.Kind = "v1", "Node"
	case *v1alpha1.BootcNode:
		ref.Kind = "BootcNode"
	case *v1alpha1.BootcNodePool:
		ref.Kind = "BootcNodePool"
	default:
		return nil
	}
	ref.Name, ref.UID = object.GetName(), object.GetUID()
	return ref
}

// tellOfLedger follows the write that replaced stored.
func (l *Loop) tellOfLedger(view *view, stored plan.Ledger, next *plan.Plan) {
	for _, slot := range next.Orphaned {
		if pool := view.pools[slot.Pool]; pool != nil {
			gone := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: slot.Node, UID: slot.NodeUID}}
			l.tell(pool, gone, status.NodeDeleted(slot))
		}
	}
	for _, failure := range status.NewFailures(stored, next.Ledger) {
		if node, pool := view.nodes[failure.Node], view.pools[failure.Pool]; node != nil && pool != nil {
			l.tell(node, pool, status.UpdateFailed(failure))
		}
	}
}

func (l *Loop) tellOfNode(view *view, change plan.NodeChange) {
	name := change.After.Name
	l.tell(change.After, nil, status.NodeEvents(change, view.bootcNodes[name], l.ReleaseTimeout)...)
	switch change.Step {
	case plan.StepCordon:
		l.unblocked[name] = true
	case plan.StepUncordon:
		delete(l.unblocked, name)
	default:
	}
}

func (l *Loop) tellOfBootcNode(view *view, change plan.BootcNodeChange) {
	written := change.After
	if written == nil {
		written = change.Before
		delete(l.unblocked, change.Node)
	}
	if node := view.nodes[change.Node]; node != nil && node.UID == written.Spec.NodeUID {
		l.tell(node, written, status.BootcNodeEvents(change)...)
	}
}

// tellOfBlockedDrains speaks once for each drain. No write marks that moment, so
// only the process that cordoned the node does, and a restart cannot repeat it.
func (l *Loop) tellOfBlockedDrains(view *view, pools []plan.PoolReport) {
	for i := range pools {
		for _, node := range pools[i].Nodes {
			if node.Wait == plan.WaitDrainBlocked && l.unblocked[node.Name] {
				delete(l.unblocked, node.Name)
				l.tell(view.nodes[node.Name], nil, status.DrainBlocked(node))
			}
		}
	}
}
