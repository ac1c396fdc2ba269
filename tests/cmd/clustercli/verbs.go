package clustercli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
)

func (p Program) commands() []*cobra.Command {
	return []*cobra.Command{
		{
			Use: "up", Short: "Start the cluster, and leave it running", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return p.up(cmd.Context(), cmd.OutOrStdout()) },
		},
		{
			Use: "down", Short: "Stop the cluster, and remove its files", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return p.down(cmd.Context(), cmd.OutOrStdout()) },
		},
		{
			Use: serveVerb, Hidden: true, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return p.serve(cmd.Context()) },
		},
		p.pushCommand(), p.runCommand(), p.faultCommand(),
	}
}

func (p Program) pushCommand() *cobra.Command {
	var image Image
	command := &cobra.Command{
		Use: "push VERSION", Short: "Push an OS image to the cluster's registry", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			image.Version = args[0]
			var reference string
			if err := p.call(cmd.Context(), "Push", image, &reference); err != nil {
				return err
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), reference)
			return err
		},
	}
	command.Flags().StringVar(&image.Tag, "tag", "stable", "the tag to move to the image")
	command.Flags().StringVar(&image.Kernel, "kernel", "", "the image's kernel version; a new one rules out a soft reboot")
	return command
}

func (p Program) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "run NODE COMMAND [ARGUMENT...]", Short: "Run a command on a node", Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := RunRequest{Node: args[0], Argv: args[1:]}
			if len(request.Argv) > 1 && request.Argv[0] == "--" {
				request.Argv = request.Argv[1:]
			}
			var result Result
			if err := p.call(cmd.Context(), "Run", request, &result); err != nil {
				return err
			}
			cmd.PrintErr(string(result.Stderr))
			if _, err := cmd.OutOrStdout().Write(result.Stdout); err != nil || result.ExitCode == 0 {
				return err
			}
			return exitError(result.ExitCode)
		},
	}
	command.Flags().SetInterspersed(false)
	return command
}

func (p Program) faultCommand() *cobra.Command {
	return &cobra.Command{
		Use: "fault NODE FAULT", Short: fmt.Sprintf("Give a node one of the faults %v", Faults), Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := FaultRequest{Node: args[0], Fault: Fault(args[1])}
			if !slices.Contains(Faults, request.Fault) {
				return fmt.Errorf("unknown fault %q: choose one of %v", request.Fault, Faults)
			}
			return p.call(cmd.Context(), "SetFault", request, new(bool))
		},
	}
}
