package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"bootlace/controller/api/v1alpha1"
)

// completionTimeout keeps a cluster that does not answer from freezing a shell.
const completionTimeout = 5 * time.Second

// completePools completes a command's first argument with the names of pools.
func (e *env) completePools(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return e.completeNames(command.Context(), v1alpha1.GroupVersion.WithKind("BootcNodePoolList"), args, prefix)
}

// completeNodes completes a command's first argument with the names of Nodes.
func (e *env) completeNodes(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return e.completeNames(command.Context(), corev1.SchemeGroupVersion.WithKind("NodeList"), args, prefix)
}

func (e *env) completeNames(ctx context.Context, kind schema.GroupVersionKind, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	*e.kube.Timeout = completionTimeout.String()
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind)
	if api, err := e.client(); len(args) > 0 || err != nil || api.List(ctx, &list) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names := make([]string, len(list.Items))
	for i := range list.Items {
		names[i] = list.Items[i].Name
	}
	return matching(names, prefix)
}

func (e *env) completeContexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	config, _ := e.kube.ToRawKubeConfigLoader().RawConfig() // An unreadable one has no contexts.
	return matching(slices.Sorted(maps.Keys(config.Contexts)), prefix)
}

func matching(names []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := command.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // The flag's name is misspelt here.
	}
}
