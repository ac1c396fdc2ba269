package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// completionTimeout keeps a cluster that does not answer from freezing a shell.
const completionTimeout = 5 * time.Second

// completeNames completes a command's first argument, or any that is a node, with the names of that kind's objects.
func (e *env) completeNames(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		*e.kube.Timeout = completionTimeout.String()
		var names []string
		if api, err := e.client(); err == nil && (len(args) == 0 || kind == nodeGVK) {
			names, _ = listNames(ctx, api, kind) // A shell has no place for an error.
		}
		return matching(names, prefix)
	}
}

func (e *env) completeContexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	config, _ := e.kube.ToRawKubeConfigLoader().RawConfig() // An unreadable one has no contexts.
	return matching(slices.Sorted(maps.Keys(config.Contexts)), prefix)
}

func matching(names []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}

// completeChoice completes a flag with its allowed values.
func completeChoice(command *cobra.Command, flag string, c choice) {
	utilruntime.Must(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(c.allowed, cobra.ShellCompDirectiveNoFileComp)))
}
