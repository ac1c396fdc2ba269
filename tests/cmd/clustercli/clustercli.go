// Package clustercli is the command line that the sandbox and the lab share: `up`
// leaves a cluster running in the background, and the other verbs talk to it over
// a socket. It is no library for others.
package clustercli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Program describes one kind of cluster.
type Program struct {
	// Name is the command's name, and that of its state folder under .cache/.
	Name string
	// Summary is the first line of its help.
	Summary string
	// Start brings the cluster up, keeps its files in the empty folder dir, and
	// tells the user how far it is. If it fails, it leaves nothing running. ctx
	// ends when the cluster is about to be closed.
	Start func(ctx context.Context, dir string, progress io.Writer) (Cluster, error)
}

// Cluster is what the verbs need of a running cluster.
type Cluster interface {
	// Welcome says where the kubeconfig is, and what to try.
	Welcome() string
	// Push publishes an OS image in the cluster's registry, and returns its reference with digest.
	Push(ctx context.Context, image Image) (string, error)
	// Run runs a command on a node. A command that fails is a Result, not an error.
	Run(ctx context.Context, node string, argv []string) (Result, error)
	// SetFault gives a node one of Faults.
	SetFault(ctx context.Context, node string, fault Fault) error
	// Close stops every process, and removes what Start made outside its folder.
	Close() error
}

// Image is an OS image to push.
type Image struct {
	Version string
	Tag     string
	// Kernel is the kernel's version. Images with the same kernel allow a soft reboot.
	Kernel string
}

// Result is the outcome of a command on a node.
type Result struct {
	Stdout, Stderr []byte
	ExitCode       int
}

// Fault is a way in which a node misbehaves.
type Fault string

// The faults.
const (
	NoFault       Fault = "none"
	FailsToBoot   Fault = "fails-to-boot"
	FallsBack     Fault = "falls-back"
	Slow          Fault = "slow"
	IgnoresReboot Fault = "ignores-reboot"
)

// Faults lists them all.
var Faults = []Fault{NoFault, FailsToBoot, FallsBack, Slow, IgnoresReboot}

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
