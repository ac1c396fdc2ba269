// Package cli has the commands of the kubectl plugin.
package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/internal/plugin/view"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// errReported ends a command that has printed its findings, and has no more to say.
var errReported = errors.New("see the findings above")

// failureError is an error of a command that has begun to run. Any other is a mistake in the command line.
type failureError struct{ error }

// NewCommand returns the plugin with all its commands.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-bootlace",
		Short:         "See and steer the OS updates and registry credentials of your nodes",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl bootlace"},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	e := newEnv(root, streams)
	root.AddCommand(newStatusCommand(e), newWaitCommand(e), newPlanCommand(e), newHistoryCommand(e), newDoctorCommand(e), newCleanupCommand(e), newVersionCommand(e))
	root.AddCommand(newVerbs(e)...)
	return root
}

// connected makes a command's RunE of an action on the cluster.
func (e *env) connected(action func(ctx context.Context, api client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		api, err := e.client()
		if err == nil {
			err = action(command.Context(), api, args)
		}
		if err != nil {
			return failureError{err}
		}
		return nil
	}
}

// Run runs the plugin, and returns its exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	log.SetLogger(logr.Discard())
	root := NewCommand(streams)
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	var failure failureError
	switch {
	case err == nil:
		return 0
	case !errors.As(err, &failure):
		for line := range strings.Lines("error: " + err.Error()) {
			fmt.Fprintln(streams.ErrOut, view.Text(strings.TrimSuffix(line, "\n")))
		}
		fmt.Fprintf(streams.ErrOut, "See '%s --help'.\n", command.CommandPath())
		return exitUsage
	case !errors.Is(failure.error, errReported):
		fmt.Fprintln(streams.ErrOut, "error:", view.Text(err.Error()))
	}
	return exitFailure
}
