package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
)

// env is what every command works with.
type env struct {
	genericiooptions.IOStreams
	kube   *genericclioptions.ConfigFlags
	colour choice
	output choice
	now    func() time.Time
}

// newEnv gives root the flags that all commands share.
func newEnv(root *cobra.Command, streams genericiooptions.IOStreams) *env {
	kube := genericclioptions.NewConfigFlags(true)
	// Pools and nodes have no namespace, and nothing is cached on disk.
	kube.Namespace, kube.CacheDir = nil, nil
	e := &env{
		IOStreams: streams, kube: kube, now: time.Now,
		colour: choice{value: "auto", allowed: []string{"auto", "always", "never"}},
		output: choice{allowed: []string{"json", "yaml"}},
	}
	e.kube.AddFlags(root.PersistentFlags())
	root.PersistentFlags().Var(&e.colour, "color", "When to use colour: auto (on a terminal, unless NO_COLOR is set), always or never")
	completeChoice(root, "color", e.colour)
	utilruntime.Must(root.RegisterFlagCompletionFunc("context", e.completeContexts))
	return e
}

// withOutputFlag gives a command -o.
func (e *env) withOutputFlag(command *cobra.Command) *cobra.Command {
	command.Flags().VarP(&e.output, "output", "o", "Output format: json or yaml")
	completeChoice(command, "output", e.output)
	return command
}

// structured reports whether -o was given.
func (e *env) structured() bool { return e.output.value != "" }

// print writes value in the format of -o, or without that flag, text.
func (e *env) print(value any, text string) (err error) {
	output := []byte(text)
	switch e.output.value {
	case "json":
		output, err = json.MarshalIndent(value, "", "  ")
		output = append(output, '\n')
	case "yaml":
		output, err = yaml.Marshal(value)
	}
	if err == nil {
		_, err = e.Out.Write(output)
	}
	return err
}

// terminal returns the size of the output, if it is a terminal.
func (e *env) terminal() (width, height int, is bool) {
	file, isFile := e.Out.(*os.File)
	if !isFile {
		return 0, 0, false
	}
	width, height, err := term.GetSize(int(file.Fd()))
	return width, height, err == nil
}

// style is how text should look on the output.
func (e *env) style() view.Style {
	width, _, _ := e.terminal()
	return view.Style{Width: width, Colour: e.colour.value == "always" || e.colour.value == "auto" && printers.AllowsColorOutput(e.Out)}
}

// client connects as kubectl would. It knows Kubernetes' own types, CRDs and Bootlace's.
func (e *env) client() (client.Client, error) { return e.connect(e.kube) }

// clientIn connects to another context of the same kubeconfig. Flags such as --server and --token are not meant for that.
func (e *env) clientIn(context string) (client.Client, error) {
	other := genericclioptions.NewConfigFlags(true)
	other.KubeConfig, other.Timeout, other.Context = e.kube.KubeConfig, e.kube.Timeout, &context
	return e.connect(other)
}

func (e *env) connect(kube *genericclioptions.ConfigFlags) (client.Client, error) {
	config, err := kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // The API server's own fairness rules set the pace.
	config.WarningHandler = rest.NewWarningWriter(e.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	types := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(types), apiextensionsv1.AddToScheme(types), v1alpha1.AddToScheme(types)); err != nil {
		return nil, err
	}
	api, err := client.New(config, client.Options{Scheme: types})
	return inspect.Tolerant(api), err
}

// getPool reads one pool, with errors that a person can act on.
func getPool(ctx context.Context, api client.Reader, name string) (*v1alpha1.BootcNodePool, error) {
	var pool v1alpha1.BootcNodePool
	switch err := api.Get(ctx, client.ObjectKey{Name: name}, &pool); {
	case inspect.NotInstalled(err):
		return nil, inspect.ErrNotInstalled
	case apierrors.IsNotFound(err):
		return nil, noPoolError(name)
	case err != nil:
		return nil, fmt.Errorf("reading pool %s: %w", name, err)
	}
	return &pool, nil
}

// listNames reads no more than the objects' metadata.
func listNames(ctx context.Context, api client.Reader, kind schema.GroupVersionKind, filters ...client.ListOption) (names []string, _ error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := api.List(ctx, &list, filters...); err != nil {
		return nil, fmt.Errorf("listing %ss: %w", kind.Kind, err)
	}
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names, nil
}

// noPoolError is the name of a pool that does not exist.
type noPoolError string

func (name noPoolError) Error() string {
	return fmt.Sprintf("there is no pool %q; 'kubectl get bootcnodepools' lists them", string(name))
}

// choice is a flag with a fixed set of values.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return "string" }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}
