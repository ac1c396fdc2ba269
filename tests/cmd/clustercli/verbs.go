package clustercli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"bootlace/tests/framework/fixtures/osimage"
)

var faults = []string{"none", "fails-to-boot", "falls-back", "slow", "ignores-reboot"}

// Request is a verb on its way to the server.
type Request struct {
	Verb        string
	Args        []string
	Tag, Kernel string
}

func (p Program) commands() []*cobra.Command {
	var request Request
	send := func(cmd *cobra.Command, args []string) error {
		request.Verb, request.Args = cmd.Name(), args
		return p.call(cmd.Context(), request)
	}
	push := &cobra.Command{Use: "push VERSION", Short: "Push an OS image to the cluster's registry", Args: cobra.ExactArgs(1), RunE: send}
	push.Flags().StringVar(&request.Tag, "tag", "stable", "the tag to move to the image")
	push.Flags().StringVar(&request.Kernel, "kernel", "", "the image's kernel version; a new one rules out a soft reboot")
	run := &cobra.Command{Use: "run NODE COMMAND [ARGUMENT...]", Short: "Run a command on a node", Args: cobra.MinimumNArgs(2), RunE: send}
	run.Flags().SetInterspersed(false)
	return []*cobra.Command{
		push, run,
		{Use: "fault NODE FAULT", Short: fmt.Sprintf("Give a node one of the faults %v", faults), Args: cobra.ExactArgs(2), RunE: send},
		{Use: "up", Short: "Start the cluster, and leave it running", Args: cobra.NoArgs, RunE: p.locked(p.up)},
		{Use: "down", Short: "Stop the cluster, and remove its files", Args: cobra.NoArgs, RunE: p.locked(p.down)},
		{Use: serveVerb, Hidden: true, RunE: func(cmd *cobra.Command, _ []string) error { return p.serve(cmd.Context()) }},
	}
}

// service is the server's side of the verbs.
type service struct {
	Program
	ctx     context.Context
	cluster Cluster
}

// Do carries out a verb, whose arguments the client has counted.
func (s *service) Do(request Request, result *Result) (err error) {
	switch args := request.Args; request.Verb {
	case "up":
		result.Stdout = []byte(s.cluster.Welcome())
	case "push":
		var pushed osimage.Pushed
		pushed, err = s.cluster.PushOS(s.ctx, request.Tag, osimage.Spec{Version: args[0], Kernel: request.Kernel})
		result.Stdout = fmt.Appendln(nil, pushed.Reference)
	case "run":
		argv := args[1:]
		if len(argv) > 1 && argv[0] == "--" {
			argv = argv[1:]
		}
		*result, err = s.cluster.Run(s.ctx, args[0], argv)
	case "fault":
		err = s.setFault(args[0], args[1])
	}
	return err
}

func (s *service) setFault(node, fault string) error {
	if !slices.Contains(faults, fault) {
		return fmt.Errorf("unknown fault %q: choose one of %v", fault, faults)
	}
	set := s.Sound
	set.FailsToBoot, set.FallsBack, set.IgnoresReboot = fault == "fails-to-boot", fault == "falls-back", fault == "ignores-reboot"
	if fault == "slow" {
		set.PullDelay, set.BootDelay = s.Slowness, s.Slowness
	}
	return s.cluster.SetFaults(s.ctx, node, set)
}
