package cleanup

import (
	"cmp"
	"context"
	"fmt"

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
	r := &Remains{}
	ofController, all := client.MatchingLabels{v1alpha1.ComponentLabel: v1alpha1.ComponentController}, &client.ListOptions{}
	for _, source := range []struct {
		what   string
		into   client.ObjectList
		filter client.ListOption
	}{
		{"Deployments", &r.Controllers, ofController},
		{"pods", &r.ControllerPods, ofController},
		{"Leases", &r.Leases, client.MatchingFields{"metadata.name": options.LeaseName}},
		{"ConfigMaps", &r.Ledgers, client.MatchingFields{"metadata.name": ledger.Name}},
		{"pools", &r.Pools, all},
		{"BootcNodes", &r.BootcNodes, all},
		{"Nodes", &r.Nodes, all},
	} {
		if err := api.List(ctx, source.into, source.filter); err != nil && !inspect.NotInstalled(err) {
			return nil, fmt.Errorf("listing %s: %w", source.what, err)
		}
	}
	return r, nil
}

// Apply makes the change. If the object has changed since it was read, it decides again.
func (c *Change) Apply(ctx context.Context, api client.Client) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		after, actions := c.edit(c.object)
		c.Actions = actions
		err := api.Patch(ctx, after, client.MergeFromWithOptions(c.object, client.MergeFromWithOptimisticLock{}))
		if apierrors.IsConflict(err) {
			return cmp.Or(api.Get(ctx, client.ObjectKeyFromObject(c.object), c.object), err)
		}
		return err
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("changing %s %s: %w", c.Kind, c.Name, err)
	}
	return nil
}
