package cleanup

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/options"
	"bootlace/controller/rollout/ledger"
)

// Read looks in every namespace, since the release's is no longer known. It
// fails unless it can read everything: a controller might be in what it missed.
func Read(ctx context.Context, api client.Reader) (*Remains, error) {
	var (
		controllers appsv1.DeploymentList
		pods        corev1.PodList
		leases      coordinationv1.LeaseList
		ledgers     corev1.ConfigMapList
		pools       v1alpha1.BootcNodePoolList
		bootcNodes  v1alpha1.BootcNodeList
		nodes       corev1.NodeList
	)
	ofController, all := client.MatchingLabels{v1alpha1.ComponentLabel: v1alpha1.ComponentController}, &client.ListOptions{}
	for _, source := range []struct {
		what   string
		into   client.ObjectList
		filter client.ListOption
	}{
		{"Deployments", &controllers, ofController},
		{"pods", &pods, ofController},
		{"Leases", &leases, client.MatchingFields{"metadata.name": options.LeaseName}},
		{"ConfigMaps", &ledgers, client.MatchingFields{"metadata.name": ledger.Name}},
		{"pools", &pools, all},
		{"BootcNodes", &bootcNodes, all},
		{"Nodes", &nodes, all},
	} {
		if err := api.List(ctx, source.into, source.filter); err != nil && !inspect.NotInstalled(err) {
			return nil, fmt.Errorf("listing %s: %w", source.what, err)
		}
	}
	return &Remains{
		Controllers: controllers.Items, ControllerPods: pods.Items, Leases: leases.Items, Ledgers: ledgers.Items,
		Pools: pools.Items, BootcNodes: bootcNodes.Items, Nodes: nodes.Items,
	}, nil
}

// Apply makes the change. If the object has changed since it was read, it decides again.
func (c *Change) Apply(ctx context.Context, api client.Client) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		after, actions := c.edit(c.object)
		c.Actions = actions
		err := api.Patch(ctx, after, client.MergeFromWithOptions(c.object, client.MergeFromWithOptimisticLock{}))
		if apierrors.IsConflict(err) {
			if err := api.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: c.Name}, c.object); err != nil {
				return err
			}
		}
		return err
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("changing %s %s: %w", c.Kind, c.Name, err)
	}
	return nil
}
