// Package cleanup undoes, in the API, what an uninstall with pools in place left behind.
//
// It keeps pools and BootcNodes. They are the only record of what is on the
// hosts, and a later install cleans each host that still has a BootcNode.
package cleanup

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
	"bootlace/controller/rollout/ledger"
)

// Remains are the objects that an installation may have left.
type Remains struct {
	Controllers    appsv1.DeploymentList
	ControllerPods corev1.PodList
	Leases         coordinationv1.LeaseList
	Ledgers        corev1.ConfigMapList
	Pools          v1alpha1.BootcNodePoolList
	BootcNodes     v1alpha1.BootcNodeList
	Nodes          corev1.NodeList
}

// Refusal says why a controller may be at work, or nothing if none can be.
func (r *Remains) Refusal(now time.Time) string {
	const instead = ". Delete the pools, and it cleans up, hosts included; or uninstall the chart first"
	for _, controller := range r.Controllers.Items {
		if replicas := controller.Spec.Replicas; replicas == nil || *replicas > 0 {
			return fmt.Sprintf("the controller is installed, as Deployment %s/%s%s", controller.Namespace, controller.Name, instead)
		}
	}
	for _, pod := range r.ControllerPods.Items {
		switch {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case pod.DeletionTimestamp == nil:
			return fmt.Sprintf("a controller runs, in pod %s/%s%s", pod.Namespace, pod.Name, instead)
		case now.Before(pod.DeletionTimestamp.Time): // One on a dead node would be stopping for ever.
			return fmt.Sprintf("the controller's pod %s/%s is still stopping; try again when it has gone", pod.Namespace, pod.Name)
		}
	}
	for _, lease := range r.Leases.Items {
		spec := lease.Spec
		if spec.HolderIdentity == nil || *spec.HolderIdentity == "" || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil {
			continue
		}
		if left := spec.RenewTime.Add(time.Duration(*spec.LeaseDurationSeconds) * time.Second).Sub(now); left > 0 {
			return fmt.Sprintf("a controller holds the Lease %s/%s; if it has just stopped, try again in %s",
				lease.Namespace, lease.Name, left.Truncate(time.Second)+time.Second)
		}
	}
	return ""
}

// Change is what is done to one object.
type Change struct {
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace,omitempty"`
	Name      string   `json:"name"`
	Actions   []string `json:"actions"`

	object client.Object
	edit   func(before client.Object) (after client.Object, actions []string)
}

// Changes are in the order in which to make them: no node is uncordoned while
// it has a permit to reboot, and no pool goes before its nodes are free.
func (r *Remains) Changes() []Change {
	return slices.Concat(
		changesTo("BootcNode", r.BootcNodes.Items, withdrawPermits), changesTo("Node", r.Nodes.Items, releaseNode),
		changesTo("ConfigMap", r.Ledgers.Items, freeSlots), changesTo("BootcNodePool", r.Pools.Items, removeFinalizer),
	)
}

// changesTo lists the objects on which undo, which says what it did, has anything to do.
func changesTo[T any, P interface {
	*T
	client.Object
}](kind string, objects []T, undo func(P) []string) (changes []Change) {
	edit := func(before client.Object) (client.Object, []string) {
		after := before.DeepCopyObject().(P)
		return after, undo(after)
	}
	for i := range objects {
		object := P(&objects[i])
		if _, actions := edit(object); len(actions) > 0 {
			changes = append(changes, Change{kind, object.GetNamespace(), object.GetName(), actions, object, edit})
		}
	}
	return changes
}

func removeFinalizer(pool *v1alpha1.BootcNodePool) []string {
	if controllerutil.RemoveFinalizer(pool, v1alpha1.PoolFinalizer) {
		return []string{"remove the finalizer"}
	}
	return nil
}

// withdrawPermits keeps a later daemon from disrupting a node that is back in
// service. A reboot's permit is revoked but stays, since it may have been used
// after the last report, and then tells that daemon how the reboot went.
func withdrawPermits(node *v1alpha1.BootcNode) (actions []string) {
	spec := &node.Spec
	if permit := spec.Permit; permit != nil && permit.Boot == node.Status.Boot && spec.RevokedPermit != permit.ID {
		spec.RevokedPermit, actions = permit.ID, append(actions, "revoke the permit to reboot")
	}
	if spec.RestartPermit != nil {
		spec.RestartPermit, actions = nil, append(actions, "remove the permit to restart the kubelet")
	}
	if spec.OverdueDrain != "" || spec.Draining {
		spec.OverdueDrain, spec.Draining, actions = "", false, append(actions, "forget the drain")
	}
	return actions
}

func releaseNode(node *corev1.Node) (actions []string) {
	if _, marked := marks.SlotOf(node); marked {
		wasCordoned := node.Spec.Unschedulable
		marks.Uncordon(node)
		switch {
		case node.Spec.Unschedulable:
			actions = append(actions, "keep someone else's cordon")
		case wasCordoned:
			actions = append(actions, "uncordon")
		}
		actions = append(actions, "remove the slot's marks")
	}
	if marks.Protected(node) {
		marks.Unprotect(node)
		actions = append(actions, "remove the canary's marks")
	}
	if marks.Managed(node) {
		marks.Unmanage(node)
		actions = append(actions, "remove the label")
	}
	return actions
}

// freeSlots keeps the ledger's failures, so that a halted rollout stays halted under a later install.
func freeSlots(object *corev1.ConfigMap) []string {
	// A controller would rebuild an unreadable one from the Nodes.
	if stored, err := ledger.Decode(object); err == nil && len(stored.Slots) > 0 {
		stored.Slots = nil
		ledger.Encode(object, stored)
		return []string{"free the slots"}
	}
	return nil
}
