package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/cluster"
	"bootlace/controller/internal/plugin/forecast"
	"bootlace/controller/internal/plugin/inspect"
)

// planOutput is what plan prints with -o.
type planOutput struct {
	Pools  []forecast.Pool  `json:"pools"`
	Unread []inspect.Unread `json:"unread,omitempty"`
}

func newPlanCommand(e *env) *cobra.Command {
	var files []string
	command := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what applying the pools in a file would do, and change nothing",
		Long: "Show which nodes the pools in a file would take, which would reboot and in what\n" +
			"order, when that could start, and what would block a drain now. It changes\n" +
			"nothing, and exits with 1 if a pool is invalid or could not go ahead.",
		Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if len(files) == 0 {
				return errors.New("name a file with -f, or standard input with -f -")
			}
			return nil
		},
		RunE: e.connected(func(ctx context.Context, api client.Client, _ []string) error { return e.plan(ctx, api, files) }),
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "A file of YAML or JSON, or - for standard input; may be repeated")
	return e.withOutputFlag(command)
}

func (e *env) readPoolFiles(paths []string) ([]*manifest, error) {
	var all []*manifest
	for _, path := range paths {
		manifests, err := e.readPoolFile(path)
		if err != nil {
			return nil, err
		}
		for _, pool := range manifests {
			if slices.ContainsFunc(all, func(other *manifest) bool { return other.GetName() == pool.GetName() }) {
				return nil, fmt.Errorf("pool %s is given twice", pool.GetName())
			}
			all = append(all, pool)
		}
	}
	if len(all) == 0 {
		return nil, errors.New("the input has no " + poolGVK.Kind)
	}
	return all, nil
}

func (e *env) readPoolFile(path string) ([]*manifest, error) {
	if path == "-" {
		return readManifests(e.In, "standard input")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readManifests(file, path)
}

func (e *env) plan(ctx context.Context, api client.Client, files []string) error {
	manifests, err := e.readPoolFiles(files)
	if err != nil {
		return err
	}
	pools := make([]*v1alpha1.BootcNodePool, len(manifests))
	for i := range manifests {
		if pools[i], err = dryApply(ctx, api, manifests[i]); err != nil {
			return err
		}
	}
	present, unread, err := readCluster(ctx, api, pools)
	if err != nil {
		return err
	}
	output := planOutput{Pools: forecast.Of(present, pools), Unread: unread}
	err = e.print(output, renderPlan(output, e.style(), e.now()))
	if err == nil && slices.ContainsFunc(output.Pools, func(pool forecast.Pool) bool { return len(pool.Problems) > 0 }) {
		return errReported
	}
	return err
}

// dryApply returns the pool as the API server would store it after kubectl apply.
func dryApply(ctx context.Context, api client.Client, wanted *manifest) (*v1alpha1.BootcNodePool, error) {
	strict := client.FieldValidation("Strict")
	existing, err := getPool(ctx, api, wanted.GetName())
	switch {
	case errors.As(err, new(noPoolError)):
		err = api.Create(ctx, wanted, client.DryRunAll, strict)
	case err != nil:
		return nil, err
	default:
		var patch []byte
		if patch, err = applyPatch(existing, wanted); err == nil {
			err = api.Patch(ctx, wanted, client.RawPatch(types.MergePatchType, patch), client.DryRunAll, strict)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the dry run of pool %s failed: %w", wanted.GetName(), err)
	}
	stored, err := wanted.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return cluster.DecodePool(stored)
}

// applyPatch removes what was last applied and is no longer wanted. For a pool that
// kubectl apply did not make, the file is taken to be the whole spec.
func applyPatch(existing *v1alpha1.BootcNodePool, wanted *manifest) ([]byte, error) {
	current, currentErr := json.Marshal(existing)
	modified, modifiedErr := json.Marshal(wanted)
	var last struct {
		Spec json.RawMessage `json:"spec,omitempty"`
	}
	if err := json.Unmarshal([]byte(cmp.Or(existing.Annotations[corev1.LastAppliedConfigAnnotation], string(current))), &last); err != nil {
		return nil, fmt.Errorf("annotation %s: %w", corev1.LastAppliedConfigAnnotation, err)
	}
	original, err := json.Marshal(last)
	if err = errors.Join(err, currentErr, modifiedErr); err != nil {
		return nil, err
	}
	return jsonmergepatch.CreateThreeWayJSONMergePatch(original, modified, current)
}

// readCluster fails if it cannot see the nodes, and lists any other source that it does without.
func readCluster(ctx context.Context, api client.Reader, pools []*v1alpha1.BootcNodePool) (forecast.Cluster, []inspect.Unread, error) {
	found, err := inspect.Read(ctx, api)
	if err != nil {
		return forecast.Cluster{}, nil, err
	}
	for _, unread := range found.Unread {
		if unread.Source == inspect.SourceNodes || unread.Source == inspect.SourceBootcNodes {
			return forecast.Cluster{}, nil, fmt.Errorf("listing %s: %s", unread.Source, unread.Error)
		}
	}
	present := forecast.Cluster{Snapshot: found.Snapshot, HookProblems: found.HookProblems(ctx, api, pools)}
	if controller := found.Controller; controller != nil {
		present.Namespace, present.SecretNamespaces = controller.Options.Namespace, controller.Options.PullSecretNamespaces
	}
	var pods corev1.PodList
	var budgets policyv1.PodDisruptionBudgetList
	if err := errors.Join(api.List(ctx, &pods), api.List(ctx, &budgets)); err != nil {
		found.Unread = append(found.Unread, inspect.Unread{Source: inspect.SourceDrains, Error: err.Error()})
	}
	present.Pods, present.Budgets = pods.Items, budgets.Items
	return present, found.Unread, nil
}
