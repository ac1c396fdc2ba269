package main

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/sandbox"
)

const rebooting = "rebooting"

// row is one line of the rollout's table.
type row struct {
	nodes [3]string
	web   string
}

func (s *story) readRow(ctx context.Context) (row, error) {
	var r row
	api := s.cluster.Client
	var drivers corev1.PodList
	if err := api.List(ctx, &drivers, client.MatchingLabels{"app": driverName}); err != nil {
		return row{}, err
	}
	for i, worker := range s.cluster.Nodes() {
		var node corev1.Node
		var bootcNode v1alpha1.BootcNode
		key := client.ObjectKey{Name: worker.Name}
		if err := api.Get(ctx, key, &node); err != nil {
			return row{}, err
		}
		if err := api.Get(ctx, key, &bootcNode); client.IgnoreNotFound(err) != nil {
			return row{}, err
		}
		r.nodes[i] = describe(&node, &bootcNode, crashesOn(worker.Name, drivers.Items))
	}
	var budget policyv1.PodDisruptionBudget
	err := api.Get(ctx, client.ObjectKey{Namespace: sandbox.TeamNamespace, Name: "web"}, &budget)
	r.web = fmt.Sprintf("%d of %d", budget.Status.CurrentHealthy, budget.Status.ExpectedPods)
	return r, err
}

func crashesOn(node string, pods []corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == node && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Waiting != nil
	})
}

func describe(node *corev1.Node, bootcNode *v1alpha1.BootcNode, driverCrashes bool) string {
	status := bootcNode.Status
	idle := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionIdle)
	switch {
	case idle == nil || status.Booted == nil:
		return "-"
	case node.Spec.Unschedulable && bootcNode.Spec.UseRollback:
		return "rolling back"
	case driverCrashes:
		return status.Booted.Version + ", driver crashes"
	case node.Spec.Unschedulable && bootcNode.Spec.Permit != nil:
		return rebooting
	case node.Spec.Unschedulable:
		return "draining"
	case idle.Reason == v1alpha1.ReasonStaging:
		return "downloading"
	case status.Staged != nil:
		return "has " + status.Staged.Version + " staged"
	default:
		return "runs " + status.Booted.Version
	}
}
