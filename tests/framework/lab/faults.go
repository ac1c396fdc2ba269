//go:build linux

package lab

import (
	"context"
	"fmt"

	"bootlace/tests/framework/fakebootc"
)

// deafTarget takes the place of a target that reboots. systemd accepts a request
// to start it, and has nothing to do.
const deafTarget = `[Unit]
Description=Ignore a request to reboot
DefaultDependencies=no
StopWhenUnneeded=yes
`

// SetFaults replaces the node's faults. A boot that hangs ends when the node is
// powered off. IgnoresReboot can be changed only while the node is up.
func (n *Node) SetFaults(ctx context.Context, faults fakebootc.Faults) error {
	before, err := n.Host().Faults()
	if err != nil {
		return err
	}
	if faults.IgnoresReboot != before.IgnoresReboot {
		if err := n.ignoreReboots(ctx, faults.IgnoresReboot); err != nil {
			return fmt.Errorf("changing how the node takes a request to reboot: %w", err)
		}
	}
	return n.Host().SetFaults(faults)
}

func (n *Node) ignoreReboots(ctx context.Context, ignore bool) error {
	for _, unit := range []string{"/etc/systemd/system/reboot.target", "/etc/systemd/system/soft-reboot.target"} {
		command := []string{"rm", "--force", unit}
		if ignore {
			command = []string{"sh", "-c", `printf %s "$1" >"$2"`, "sh", deafTarget, unit}
		}
		if _, err := n.Output(ctx, command...); err != nil {
			return err
		}
	}
	_, err := n.Output(ctx, "systemctl", "daemon-reload")
	return err
}
