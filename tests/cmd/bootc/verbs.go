package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"bootlace/tests/framework/fakebootc"
)

const bootIDPath = "/proc/sys/kernel/random/boot_id"

func labVerbs(host fakebootc.Host) *cobra.Command {
	root := &cobra.Command{
		Use:          "standin",
		Short:        "Simulate the parts of a bootc host that are not bootc's commands",
		SilenceUsage: true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			// Only the lab makes this folder, so not even init works on a real machine.
			if _, err := os.Stat(filepath.Join(host.Root, fakebootc.StateDir)); err != nil {
				return fmt.Errorf("this machine is not a fake bootc host: %w", err)
			}
			return nil
		},
	}
	root.AddCommand(
		initVerb(host),
		faultVerb(host),
		verb("finalize", "Finalize the staged deployment, at shutdown", func(c *cobra.Command) error { return host.Shutdown(c.Context()) }),
		verb("boot", "Record a boot, before any service; fail if it is to hang", func(c *cobra.Command) error { return boot(c, host) }),
		verb("may-start-kubelet", "Fail if this boot's kubelet is not to start", func(*cobra.Command) error { return mayStartKubelet(host) }),
		verb("defect", "Print the booted image's defect, if it has one", func(c *cobra.Command) error {
			state, err := host.State()
			if err == nil {
				_, err = fmt.Fprintln(c.OutOrStdout(), state.Booted().Defect)
			}
			return err
		}),
		verb("journal", "Print the boots so far, as JSON", func(c *cobra.Command) error {
			journal, err := host.Journal()
			if err != nil {
				return err
			}
			return json.NewEncoder(c.OutOrStdout()).Encode(journal)
		}),
	)
	return root
}

func verb(name, summary string, run func(*cobra.Command) error) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error { return run(c) },
	}
}

func initVerb(host fakebootc.Host) *cobra.Command {
	var setup fakebootc.Setup
	command := verb("init", "Install the host", func(*cobra.Command) error { return host.Init(setup) })
	flags := command.Flags()
	flags.StringVar((*string)(&setup.Release), "release", string(fakebootc.ReleaseUpgradeLock), fmt.Sprint("bootc's release, one of ", fakebootc.Releases()))
	flags.StringVar(&setup.Initial.Image, "image", fakebootc.InitialImage, "the installed image")
	flags.StringVar(&setup.Initial.Digest, "digest", "", "its manifest's digest")
	flags.StringVar(&setup.Initial.Version, "version", fakebootc.InitialVersion, "its version")
	return command
}

func faultVerb(host fakebootc.Host) *cobra.Command {
	var faults fakebootc.Faults
	command := verb("fault", "Replace the host's faults; with no flag, clear them", func(*cobra.Command) error { return host.SetFaults(faults) })
	flags := command.Flags()
	flags.BoolVar(&faults.FailsToBoot, "fails-to-boot", false, "hang every boot")
	flags.BoolVar(&faults.FallsBack, "falls-back", false, "fail every finalization")
	flags.BoolVar(&faults.IgnoresReboot, "ignores-reboot", false, "stay up after --apply")
	flags.DurationVar(&faults.PullDelay, "pull-delay", 0, "slow each download by this much")
	flags.DurationVar(&faults.BootDelay, "boot-delay", 0, "slow each boot by this much")
	return command
}

func boot(c *cobra.Command, host fakebootc.Host) error {
	id, err := os.ReadFile(filepath.Join(host.Root, bootIDPath))
	if err != nil {
		return err
	}
	if err := host.DelayBoot(c.Context()); err != nil {
		return err
	}
	boot, err := host.Boot(c.Context(), strings.TrimSpace(string(id)))
	if err == nil && boot.Hung {
		return errors.New("this boot hangs")
	}
	return err
}

func mayStartKubelet(host fakebootc.Host) error {
	journal, err := host.Journal()
	if err != nil {
		return err
	}
	if len(journal) == 0 {
		return errors.New("the host has not booted")
	}
	if current := journal[len(journal)-1]; current.Hung || current.NoKubelet {
		return errors.New("the kubelet does not start in this boot")
	}
	return nil
}
