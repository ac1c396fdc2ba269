// Package dryrun simulates a rollout in memory: the real executor, on a cluster in which nothing fails.
package dryrun

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/rollout"
)

var errConflict = &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonConflict}}

// Execute carries out a plan on the cluster, whose objects it replaces and never changes. The plan
// may come from an older snapshot: done has the writes to nodes that did not conflict, and an
// error means that an assumption no longer holds. Drains and hooks are left to the caller.
func Execute(cluster *plan.Snapshot, next *plan.Plan) (done plan.Plan, err error) {
	s := &store{cluster: cluster}
	err = rollout.NewExecutor(s, s, s, func() time.Time { return cluster.Now }).Execute(context.Background(), cluster, next, func() {})
	return s.done, err
}

// store is the executor's Store, Ledger and Events. An object is current if it is the very one in the cluster.
type store struct {
	cluster *plan.Snapshot
	done    plan.Plan
}

func (s *store) Batch(count int, request func(int)) {
	for i := range count {
		request(i)
	}
}

func (s *store) GetNode(_ context.Context, name string) (*corev1.Node, error) {
	return s.cluster.Node(name).Object, nil
}

func (s *store) PatchNode(_ context.Context, change plan.NodeChange) (*corev1.Node, error) {
	node := s.cluster.Node(change.Before.Name)
	if node.Object != change.Before {
		return nil, errConflict
	}
	node.Object = change.After
	node.Object.ResourceVersion += "+" // An assumption only compares versions for equality.
	return node.Object, nil
}

func (s *store) WriteBootcNode(_ context.Context, change plan.BootcNodeChange) (*v1alpha1.BootcNode, error) {
	node := s.cluster.Node(change.Node)
	if node.Bootc != change.Before {
		return nil, errConflict
	}
	if node.Bootc = change.After; node.Bootc != nil {
		node.Bootc.Generation++
	}
	if change.Before == nil {
		node.Bootc.CreationTimestamp = metav1.NewTime(s.cluster.Now)
	}
	return node.Bootc, nil
}

func (s *store) PatchPool(ctx context.Context, _, after *v1alpha1.BootcNodePool) (*v1alpha1.BootcNodePool, error) {
	return s.UpdatePoolStatus(ctx, after)
}

func (s *store) UpdatePoolStatus(_ context.Context, pool *v1alpha1.BootcNodePool) (*v1alpha1.BootcNodePool, error) {
	s.cluster.Pool(pool.Name).Object = pool
	return pool, nil
}

func (s *store) Load(context.Context) (plan.Ledger, error) { return s.cluster.Ledger, nil }

func (s *store) Commit(_ context.Context, next *plan.Plan) error {
	s.cluster.Ledger = next.Ledger
	return nil
}

func (s *store) NodesChanged(_ *plan.Snapshot, nodes []plan.NodeChange, bootcNodes []plan.BootcNodeChange) {
	s.done.Nodes, s.done.BootcNodes = nodes, bootcNodes
}

func (s *store) Committed(*plan.Snapshot, *plan.Plan)       {}
func (s *store) StatusChanged(_, _ *v1alpha1.BootcNodePool) {}
