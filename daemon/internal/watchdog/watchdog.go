// Package watchdog keeps the units by which a host goes back from an image that does not
// rejoin the cluster. ostree merges /etc at shutdown, so those written before a reboot reach
// the new deployment, and stay in the old one. They do nothing without a file in /var.
package watchdog

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostexec"
	"bootlace/daemon/internal/hostfile"
)

const (
	timer   = "bootlace-watchdog.timer"
	service = "bootlace-watchdog.service"

	unitDir  = "/etc/systemd/system/"
	stateDir = "/var/lib/bootlace"
	// armedFile has the checksum of the deployment to go back from. The service renames it to firedFile.
	armedFile = stateDir + "/armed"
	firedFile = stateDir + "/fired"
	// draftFile is where the daemon's pod can put a file's content.
	draftFile = host.RunDir + "/watchdog"
)

//go:embed units
var units embed.FS

// unitFiles begin with the timer, which is written first and removed last: it shows that there may be others.
var unitFiles = []string{timer, service, "sysinit.target.d/bootlace-watchdog.conf", "bootc-fetch-apply-updates.service.d/bootlace-watchdog.conf"}

// Host is one host's watchdog. The pod mounts none of its files, so all goes through commands.
type Host struct{ Commands hostexec.Slot }

// Read returns what is installed.
func (h Host) Read(ctx context.Context) (found decide.Watchdog, _ error) {
	status, err := h.Commands.Check(ctx, "grep", "-qs", ".", draftFile, hostfile.TempOf(unitDir+timer), unitDir+timer, armedFile, firedFile)
	if found.Installed = status == 0; err != nil || !found.Installed {
		return decide.Watchdog{}, err
	}
	// In this order, a service that starts meanwhile is not missed.
	armed, _, armedErr := h.Commands.ReadFile(ctx, armedFile)
	_, fired, firedErr := h.Commands.ReadFile(ctx, firedFile)
	unit, unitErr := h.Commands.Host.Unit(ctx, service)
	found.Armed, found.Fired, found.Acting = strings.TrimSpace(string(armed)), fired, unit.Active
	return found, errors.Join(armedErr, firedErr, unitErr)
}

// transientEtc is that setting in ostree's prepare-root.conf.
var transientEtc = regexp.MustCompile(`(?m)^\s*\[etc\][^\[]*^\s*transient\s*=\s*(true|1|yes)\s*$`)

// Fit finds out how units can reach a staged entry, which is nil if there is none.
func (h Host) Fit(ctx context.Context, staged *decide.BootcEntry) (fit decide.WatchdogFit, _ error) {
	root := ""
	if staged != nil {
		root = staged.Root
	}
	overlaid, overlaidErr := h.Commands.Check(ctx, "grep", "-qs", " /etc overlay ", "/proc/1/mounts")
	builtIn, builtInErr := h.Commands.Check(ctx, "grep", "-qs", ".", root+"/usr/lib/systemd/system/"+timer)
	config, _, configErr := h.Commands.ReadFile(ctx, root+"/usr/lib/ostree/prepare-root.conf")
	fit.BuiltIn, fit.TransientEtc = builtIn == 0, overlaid == 0 || transientEtc.Match(config)
	return fit, errors.Join(overlaidErr, builtInErr, configErr)
}

// Arm has the host go back from that deployment, so many seconds into any boot of it.
func (h Host) Arm(ctx context.Context, checksum string, seconds int32, fit decide.WatchdogFit) error {
	for _, name := range unitFiles {
		if fit.BuiltIn && fit.TransientEtc {
			break
		}
		content, _ := units.ReadFile("units/" + name) // A test reads each.
		content = bytes.Replace(content, []byte("OnActiveSec=600"), fmt.Append(nil, "OnActiveSec=", seconds), 1)
		if err := h.install(ctx, unitDir+name, content); err != nil {
			return err
		}
	}
	if err := h.run(ctx, []string{"rm", "-f", firedFile}); err != nil {
		return err
	}
	return h.install(ctx, armedFile, []byte(checksum+"\n"))
}

// install makes each file in its own folder, from which it takes the right SELinux label.
func (h Host) install(ctx context.Context, target string, content []byte) error {
	disk := h.Commands.Host.Disk()
	if err := hostfile.Write(disk, draftFile, content, 0o600); err != nil {
		return err
	}
	err := h.run(ctx, append([][]string{{"mkdir", "-p", path.Dir(target)}}, hostfile.CopyCommands(draftFile, target, 0o644)...)...)
	if ctx.Err() != nil {
		return err
	}
	return errors.Join(err, hostfile.Remove(disk, draftFile))
}

// Disarm leaves the rest, since the service may have begun.
func (h Host) Disarm(ctx context.Context) error {
	return h.run(ctx, hostfile.RemoveCommands(armedFile)...)
}

// Remove takes away all that Arm has added.
func (h Host) Remove(ctx context.Context) error {
	unit, err := h.Commands.Host.Unit(ctx, timer)
	if unit.Active {
		err = h.Commands.Host.Stop(ctx, timer)
	}
	if err := errors.Join(err, hostfile.Remove(h.Commands.Host.Disk(), draftFile)); err != nil {
		return err
	}
	files, folders := []string{"rm", "-f", hostfile.TempOf(armedFile), firedFile}, []string{"rmdir", stateDir}
	for _, name := range slices.Backward(unitFiles[1:]) {
		if files = append(files, hostfile.TempOf(unitDir+name), unitDir+name); path.Dir(name) != "." {
			folders = append(folders, path.Dir(unitDir+name))
		}
	}
	if err := h.run(ctx, files); err != nil {
		return err
	}
	if _, err := h.Commands.Check(ctx, folders...); err != nil { // It leaves a folder that has others' files.
		return err
	}
	return h.run(ctx, hostfile.RemoveCommands(unitDir+timer)...)
}

func (h Host) run(ctx context.Context, commands ...[]string) error {
	for _, command := range commands {
		if _, err := h.Commands.Run(ctx, nil, command...); err != nil {
			return fmt.Errorf("%w (from %s)", err, strings.Join(command, " "))
		}
	}
	return nil
}
