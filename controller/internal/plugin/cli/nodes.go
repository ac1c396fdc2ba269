package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

var nodeGVK = corev1.SchemeGroupVersion.WithKind("Node")

// nodeChoice is a command's nodes: by name, by selector or by pool.
type nodeChoice struct{ selector, pool string }

// nodesVerb makes the same edit to each node that is chosen.
func (e *env) nodesVerb(command *cobra.Command, decide func(*corev1.Node) (edit, error)) *cobra.Command {
	var chosen nodeChoice
	command.Use += " NODE... | -l SELECTOR | --pool POOL"
	command.Flags().StringVarP(&chosen.selector, "selector", "l", "", "The nodes with these labels")
	command.Flags().StringVar(&chosen.pool, "pool", "", "The nodes of this pool")
	utilruntime.Must(command.RegisterFlagCompletionFunc("pool", e.completeNames(poolGVK)))
	command.Args = func(_ *cobra.Command, args []string) error { return chosen.check(args) }
	return (&verb[*corev1.Node]{env: e, kind: nodeGVK, get: getNode, decide: decide, choose: chosen.names}).attach(command)
}

func (c *nodeChoice) check(args []string) error {
	selector, err := labels.Parse(c.selector)
	switch {
	case err != nil:
		return fmt.Errorf("--selector: %w", err)
	case len(slices.DeleteFunc([]bool{len(args) > 0, !selector.Empty(), c.pool != ""}, func(given bool) bool { return !given })) != 1:
		return errors.New("choose the nodes in one way: by name, with -l, or with --pool")
	default:
		return nil
	}
}

// names changes no node unless all that are named exist.
func (c *nodeChoice) names(ctx context.Context, api client.Client, args []string) (names []string, err error) {
	switch {
	case len(args) > 0:
		for _, name := range args {
			_, missing := getNode(ctx, api, name)
			err = errors.Join(err, missing)
		}
		return slices.Compact(slices.Sorted(slices.Values(args))), err
	case c.pool != "":
		names, err = nodesOf(ctx, api, c.pool)
	default:
		selector, _ := labels.Parse(c.selector) // check has parsed it.
		names, err = listNames(ctx, api, nodeGVK, client.MatchingLabelsSelector{Selector: selector})
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%s has no node", cmp.Or(c.pool, c.selector))
	}
	return names, err
}

func nodesOf(ctx context.Context, api client.Reader, pool string) (names []string, _ error) {
	if _, err := getPool(ctx, api, pool); err != nil {
		return nil, err
	}
	var all v1alpha1.BootcNodeList
	if err := api.List(ctx, &all); err != nil {
		return nil, fmt.Errorf("listing BootcNodes: %w", err)
	}
	for i := range all.Items {
		if node := &all.Items[i]; node.Spec.Pool == pool && node.Spec.ReleaseRequestedAt == nil {
			names = append(names, node.Name)
		}
	}
	return names, nil
}
