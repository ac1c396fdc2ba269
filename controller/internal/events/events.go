// Package events turns the controller's writes into Kubernetes events.
package events

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

// Committed emits what is new in the ledger, and each drain that has been blocked for a while. No write
// records that moment, so only the process that cordoned the node emits it, and a restart cannot repeat it.
func (r *Recorder) Committed(snapshot *plan.Snapshot, next *plan.Plan) {
	for _, slot := range next.Orphaned {
		if pool := snapshot.Pool(slot.Pool).Object; pool != nil {
			gone := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: slot.Node, UID: slot.NodeUID}}
			r.emit(pool, gone, status.NodeDeleted(slot))
		}
	}
	for _, failure := range status.NewFailures(snapshot.Ledger, next.Ledger) {
		if node, pool := snapshot.Node(failure.Node).Object, snapshot.Pool(failure.Pool).Object; node != nil && pool != nil {
			r.emit(node, pool, status.UpdateFailed(failure))
		}
	}
	for _, shortfall := range next.Shortfalls {
		r.emit(snapshot.Node(shortfall.Node).Object, nil, status.WorkloadShort(shortfall))
	}
	for i := range next.Pools {
		for _, node := range next.Pools[i].Nodes {
			if node.Wait == plan.WaitDrainBlocked && node.Alarm != plan.NoAlarm && r.unblocked[node.Name] {
				delete(r.unblocked, node.Name)
				r.emit(snapshot.Node(node.Name).Object, nil, status.DrainBlocked(node))
			}
		}
	}
}

// NodesChanged emits each node's progress.
func (r *Recorder) NodesChanged(snapshot *plan.Snapshot, nodes []plan.NodeChange, bootcNodes []plan.BootcNodeChange) {
	for _, change := range nodes {
		name := change.After.Name
		r.emit(change.After, nil, status.NodeEvents(change, snapshot.Node(name).Bootc, snapshot.ReleaseTimeout)...)
		switch change.Step {
		case plan.StepCordon:
			r.unblocked[name] = true
		case plan.StepUncordon:
			delete(r.unblocked, name)
		default:
		}
	}
	for _, change := range bootcNodes {
		written := change.After
		if written == nil {
			written = change.Before
			delete(r.unblocked, change.Node)
		}
		if node := snapshot.Node(change.Node).Object; node != nil && node.UID == written.Spec.NodeUID {
			r.emit(node, written, status.BootcNodeEvents(change)...)
		}
	}
}

// StatusChanged emits a pool's progress.
func (r *Recorder) StatusChanged(before, after *v1alpha1.BootcNodePool) {
	r.emit(after, nil, status.PoolEvents(after.Name, &before.Status, &after.Status)...)
}
