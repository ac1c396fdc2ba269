package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/view"
)

var poolGVK = v1alpha1.GroupVersion.WithKind("BootcNodePool")

// fieldManager must not begin with kubectl: Flux takes over the fields of such managers, and undoes their edits.
const fieldManager = "bootlace-cli"

// conflictRetry outlasts a controller that writes the pool's status twice a second.
var conflictRetry = wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Jitter: 1}

// field is a part of a merge patch.
type field struct {
	path []string
	// value is a string, a bool, a list or a signature, or nil to remove the field.
	value any
}

// edit is a change to a pool or a Node.
type edit struct {
	fields []field
	// outcome says what has happened, a line each.
	outcome []string
	// needless means that the object is that way already.
	needless bool
	// guarded means that the value was chosen from the object, and holds for that version alone.
	guarded bool
}

func annotation(key string, value any) field {
	return field{[]string{"metadata", "annotations", key}, value}
}

// byline says who has used the verb. It is left out of a dry run, whose patch may go into Git.
func byline(verb v1alpha1.Verb) field { return annotation(verb.BylineAnnotation(), signature{}) }

// signature is the value of a byline, until the user is known.
type signature struct{ reason string }

// unless makes the edit needless, with another outcome, if the object is that way already.
func (c edit) unless(already bool, outcome string) edit {
	if already {
		c.needless, c.outcome = true, []string{outcome}
	}
	return c
}

// verb is a command that makes one edit to the object that its first argument names.
type verb[T client.Object] struct {
	*env
	kind   schema.GroupVersionKind
	get    func(context.Context, client.Reader, string) (T, error)
	decide func(T) (edit, error)
	// choose, unless nil, names the objects in place of that argument.
	choose func(ctx context.Context, api client.Client, args []string) ([]string, error)
	dryRun choice
	// signed is the same for all objects of one command; its By is empty if the user is not known.
	signed v1alpha1.Byline
}

func (e *env) poolVerb(command *cobra.Command, decide func(*v1alpha1.BootcNodePool) (edit, error)) *cobra.Command {
	return (&verb[*v1alpha1.BootcNodePool]{env: e, kind: poolGVK, get: getPool, decide: decide}).attach(command)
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
	completeChoice(command, "dry-run", v.dryRun)
	command.ValidArgsFunction = v.completeNames(v.kind)
	if command.Args == nil {
		command.Args = cobra.ExactArgs(1)
	}
	command.RunE = v.connected(func(ctx context.Context, api client.Client, args []string) error {
		var names []string
		var err error
		if v.choose == nil {
			names = args[:1]
		} else if names, err = v.choose(ctx, api, args); err != nil {
			return err
		}
		if v.dryRun.value == "none" {
			v.signed = v1alpha1.Byline{At: v.now(), By: whoAmI(ctx, api)}
		}
		for i, name := range names {
			if i > 0 && v.output.value == "yaml" {
				fmt.Fprintln(v.Out, "---")
			}
			err = errors.Join(err, retry.RetryOnConflict(conflictRetry, func() error { return v.run(ctx, api, name) }))
		}
		return err
	})
	return v.withOutputFlag(command)
}

// whoAmI is empty if the API server does not say. That must not keep anyone from pausing a pool.
func whoAmI(ctx context.Context, api client.Client) string {
	var review authenticationv1.SelfSubjectReview
	_ = api.Create(ctx, &review)
	return review.Status.UserInfo.Username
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
	// The merge patch names its object, so that Kustomize can use it too.
	patch := &unstructured.Unstructured{}
	patch.SetGroupVersionKind(v.kind)
	patch.SetName(name)
	for _, f := range change.fields {
		if signed, signs := f.value.(signature); signs {
			if f.value = (v1alpha1.Byline{At: v.signed.At, By: v.signed.By, Reason: signed.reason}).String(); v.signed.By == "" {
				continue
			}
		}
		if err := unstructured.SetNestedField(patch.Object, f.value, f.path...); err != nil {
			return err
		}
	}
	if !change.needless && v.dryRun.value != "client" {
		if err := v.send(ctx, api, object, patch.DeepCopy(), change.guarded); err != nil {
			return fmt.Errorf("changing %s: %w", name, err)
		}
	}
	if v.dryRun.value != "none" {
		v.output.value = cmp.Or(v.output.value, "yaml")
		return v.print(patch, "")
	}
	var text strings.Builder
	for _, line := range change.outcome {
		text.WriteString(view.Text(line) + "\n")
	}
	object.GetObjectKind().SetGroupVersionKind(v.kind)
	object.SetManagedFields(nil)
	return v.print(object, text.String())
}

func (v *verb[T]) send(ctx context.Context, api client.Client, object T, patch *unstructured.Unstructured, guarded bool) error {
	if guarded {
		patch.SetResourceVersion(object.GetResourceVersion())
	}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if v.dryRun.value == "server" {
		api = client.NewDryRunClient(api)
	}
	return api.Patch(ctx, object, client.RawPatch(types.MergePatchType, data), client.FieldOwner(fieldManager))
}
