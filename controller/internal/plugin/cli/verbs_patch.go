package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/view"
)

const (
	poolKind   = "BootcNodePool"
	fieldOwner = client.FieldOwner("kubectl-bootlace")
)

// edit is a change to one field of a pool or a Node.
type edit struct {
	path []string
	// value is a string or a bool, or nil to remove the field.
	value any
	// outcome tells the user what has happened, a line each.
	outcome []string
	// needless means that the object is that way already.
	needless bool
	// guarded means that the value was chosen from the object, and holds for that version alone.
	guarded bool
}

func annotation(key string) []string { return []string{"metadata", "annotations", key} }

// patch is a merge patch that names its object, so that Kustomize can use it too.
func (c *edit) patch(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error) {
	patch := &unstructured.Unstructured{}
	patch.SetGroupVersionKind(kind)
	patch.SetName(name)
	return patch, unstructured.SetNestedField(patch.Object, c.value, c.path...)
}

// verb is a command that makes one edit to the object that its first argument names.
type verb[T client.Object] struct {
	*env
	kind   schema.GroupVersionKind
	get    func(context.Context, client.Reader, string) (T, error)
	decide func(T) (edit, error)
	dryRun choice
}

func (e *env) poolVerb(command *cobra.Command, decide func(*v1alpha1.BootcNodePool) (edit, error)) *cobra.Command {
	command.ValidArgsFunction = e.completePools
	v := &verb[*v1alpha1.BootcNodePool]{env: e, kind: v1alpha1.GroupVersion.WithKind(poolKind), get: getPool, decide: decide}
	return v.attach(command)
}

func (e *env) nodeVerb(command *cobra.Command, decide func(*corev1.Node) (edit, error)) *cobra.Command {
	command.ValidArgsFunction = e.completeNodes
	v := &verb[*corev1.Node]{env: e, kind: corev1.SchemeGroupVersion.WithKind("Node"), get: getNode, decide: decide}
	return v.attach(command)
}

func getNode(ctx context.Context, api client.Reader, name string) (*corev1.Node, error) {
	var node corev1.Node
	if err := api.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
		return nil, fmt.Errorf("reading node %s: %w", name, err)
	}
	return &node, nil
}

func (v *verb[T]) attach(command *cobra.Command) *cobra.Command {
	v.dryRun = choice{value: "none", allowed: []string{"none", "client", "server"}}
	command.Flags().Var(&v.dryRun, "dry-run", "Print the patch and change nothing. With server, the API server checks it first")
	command.Flags().Lookup("dry-run").NoOptDefVal = "client"
	completeFlag(command, "dry-run", cobra.FixedCompletions(v.dryRun.allowed, cobra.ShellCompDirectiveNoFileComp))
	v.addOutputFlag(command)
	if command.Args == nil {
		command.Args = cobra.ExactArgs(1)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		api, err := v.client()
		if err != nil {
			return err
		}
		return retry.RetryOnConflict(retry.DefaultRetry, func() error { return v.run(command.Context(), api, args[0]) })
	}
	return command
}

func (v *verb[T]) run(ctx context.Context, api client.Client, name string) error {
	object, err := v.get(ctx, api, name)
	if err != nil {
		return err
	}
	change, err := v.decide(object)
	if err != nil {
		return err
	}
	patch, err := change.patch(v.kind, name)
	if err != nil {
		return err
	}
	if !change.needless && v.dryRun.value != "client" {
		if err := v.send(ctx, api, object, patch.DeepCopy(), change.guarded); err != nil {
			return fmt.Errorf("changing %s: %w", name, err)
		}
	}
	switch {
	case v.dryRun.value != "none":
		if !v.structured() {
			v.output.value = "yaml"
		}
		return v.print(patch)
	case v.structured():
		object.GetObjectKind().SetGroupVersionKind(v.kind)
		object.SetManagedFields(nil)
		return v.print(object)
	}
	for _, line := range change.outcome {
		fmt.Fprintln(v.Out, view.Text(line))
	}
	return nil
}

func (v *verb[T]) send(ctx context.Context, api client.Writer, object T, patch *unstructured.Unstructured, guarded bool) error {
	if guarded {
		patch.SetResourceVersion(object.GetResourceVersion())
	}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	options := []client.PatchOption{fieldOwner}
	if v.dryRun.value == "server" {
		options = append(options, client.DryRunAll)
	}
	return api.Patch(ctx, object, client.RawPatch(types.MergePatchType, data), options...)
}
