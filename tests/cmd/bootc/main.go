// Command bootc is the fake bootc on the lab's nodes, and ostree when
// it is run by that name. `bootc standin` holds the verbs of the lab itself.
//
// It refuses to run on a machine that is not a fake bootc host, so that it can
// never reboot a real one. It is not in the shipped image.
package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"

	"bootlace/tests/framework/fakebootc"
)

func main() {
	host := fakebootc.Host{Root: "/", Puller: fakebootc.Skopeo{}, Reboot: reboot}
	command := fakebootc.Command{Args: os.Args, Env: os.Environ(), Stdout: os.Stdout, Stderr: os.Stderr, Pipe: pipe}
	os.Exit(run(context.Background(), host, command))
}

func run(ctx context.Context, host fakebootc.Host, command fakebootc.Command) int {
	if len(command.Args) < 2 || command.Args[1] != "standin" {
		return host.Run(ctx, command)
	}
	verbs := labVerbs(host)
	verbs.SetArgs(command.Args[2:])
	verbs.SetOut(command.Stdout)
	verbs.SetErr(command.Stderr)
	if verbs.ExecuteContext(ctx) != nil {
		return 1
	}
	return 0
}

func pipe(fd int) io.Writer {
	file := os.NewFile(uintptr(fd), "progress")
	if info, err := file.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return nil
	}
	return file
}

func reboot(ctx context.Context, soft bool) error {
	verb := "reboot"
	if soft {
		verb = "soft-reboot"
	}
	if output, err := exec.CommandContext(ctx, "systemctl", verb).CombinedOutput(); err != nil {
		return fmt.Errorf("systemctl %s: %w: %s", verb, err, output)
	}
	return nil
}
