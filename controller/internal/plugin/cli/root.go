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
	"sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/internal/plugin/view"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// errReported ends a command that has printed its findings, and has no more to say.
var errReported = errors.New("see the findings above")

// usageError is a mistake in the command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// failureError is any other error of a command that has begun to run.
type failureError struct{ error }

// NewCommand returns the plugin with all its commands.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	e := newEnv(streams)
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
	e.addGlobalFlags(root)
	root.AddCommand(newStatusCommand(e))
	root.AddCommand(newWaitCommand(e))
	root.AddCommand(newPlanCommand(e), newHistoryCommand(e), newRollbackCommand(e))
	root.AddCommand(newPauseCommand(e), newResumeCommand(e), newApproveCommand(e), newRetryCommand(e), newRefreshCommand(e))
	root.AddCommand(newHoldCommand(e), newUnholdCommand(e))
	root.AddCommand(newDoctorCommand(e))
	root.AddCommand(newCleanupCommand(e))
	for _, command := range root.Commands() {
		markFailures(command)
	}
	return root
}

// markFailures tells a command's own errors from cobra's, which are all about usage.
func markFailures(command *cobra.Command) {
	run := command.RunE
	if run == nil {
		return
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		err := run(command, args)
		if err == nil || errors.As(err, new(usageError)) {
			return err
		}
		return failureError{err}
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
