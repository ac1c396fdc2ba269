// Package clustercli is the command line that the sandbox and the lab share: `up`
// leaves a cluster running in the background, and the other verbs talk to it over
// a socket.
package clustercli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
)

// Program describes one kind of cluster.
type Program struct {
	// Name is the command's name, and that of its state folder under .cache/.
	Name string
	// Summary is the first line of its help.
	Summary string
	// Sound are the delays of a node without a fault, and Slowness is each delay of a slow one.
	Sound    fakebootc.Faults
	Slowness time.Duration
	// Start brings the cluster up, keeps its files in the empty folder dir, and
	// tells the user how far it is. If it fails, it leaves nothing running. ctx
	// ends when the cluster is about to be closed.
	Start func(ctx context.Context, dir string, progress io.Writer) (Cluster, error)
}

// Cluster is what the verbs need of a running cluster.
type Cluster interface {
	// Welcome says where the kubeconfig is, and what to try.
	Welcome() string
	// PushOS moves a tag in the cluster's registry to an OS image.
	PushOS(ctx context.Context, tag string, specs ...osimage.Spec) (osimage.Pushed, error)
	// Run runs a command on a node. A command that fails is a Result, not an error.
	Run(ctx context.Context, node string, argv []string) (Result, error)
	// SetFaults replaces a node's faults, and restarts one that hangs unless it is to go on failing.
	SetFaults(ctx context.Context, node string, faults fakebootc.Faults) error
	// Close stops every process, and removes what Start made outside its folder.
	Close() error
}

// Result is the outcome of a verb, such as a command on a node.
type Result struct {
	Stdout, Stderr []byte
	ExitCode       int
}

// exitError passes on the status of a command that ran on a node.
type exitError int

func (c exitError) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Main runs the verb in os.Args, and exits.
func Main(program Program) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	root := &cobra.Command{Use: program.Name, Short: program.Summary, SilenceErrors: true, SilenceUsage: true}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(program.commands()...)
	err := root.ExecuteContext(ctx)
	stop()

	if code, ok := errors.AsType[exitError](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program.Name, err)
		os.Exit(1)
	}
}
