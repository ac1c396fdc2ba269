package kubeletauth

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostexec"
	"bootlace/daemon/internal/hostfile"
)

// unmounted is a folder that is reached through commands on the host. Taking the
// global pull secret out of the chart takes the mount away too, and the
// credentials must still be withdrawn.
type unmounted struct {
	disk  host.Disk
	shell Shell
	dir   string
}

// Shell is the part of a hostexec.Slot that reaches files.
type Shell interface {
	Run(ctx context.Context, env []string, argv ...string) ([]byte, error)
	ReadFile(ctx context.Context, hostPath string) (data []byte, found bool, err error)
	Drain(ctx context.Context) error
}

// handover carries a file's content to the host, since any user can read a command's arguments.
const handover = host.RunDir + "/kubelet.handover"

// read takes every file for a private one.
func (u unmounted) read(ctx context.Context, name string) (decide.KubeletFile, time.Time, error) {
	data, found, err := u.shell.ReadFile(ctx, path.Join(u.dir, name))
	if found {
		return decide.PrivateFile(data), time.Time{}, nil
	}
	if err == nil && name == RecordName {
		err = u.confirmNoRecord(ctx)
	}
	return decide.KubeletFile{}, time.Time{}, err
}

// confirmNoRecord comes before a missing record is believed, after which nobody
// looks again. A record holds credentials, and its first write may have left a
// temporary file, or its removal may not be durable yet.
func (u unmounted) confirmNoRecord(ctx context.Context) error {
	err := u.put(ctx, RecordName, decide.KubeletFile{})
	if refusal, ok := errors.AsType[*hostexec.Error](err); ok && strings.Contains(refusal.Stderr, "No such file or directory") {
		return nil // This host's kubelet has another folder.
	}
	return err
}

func (u unmounted) put(ctx context.Context, name string, file decide.KubeletFile) error {
	target := path.Join(u.dir, name)
	commands := hostfile.RemoveCommands(target)
	if file.Exists {
		if err := hostfile.Write(u.disk, handover, file.Data, 0o600); err != nil {
			return err
		}
		commands = hostfile.CopyCommands(handover, target, file.Mode)
	}
	var err error
	for _, argv := range commands {
		if _, err = u.shell.Run(ctx, nil, argv...); err != nil {
			break
		}
	}
	return errors.Join(err, u.removeHandover())
}

// removeHandover removes the copy of a file that a put leaves if it is cut short.
func (u unmounted) removeHandover() error {
	return errors.Join(hostfile.Remove(u.disk, handover), hostfile.Recover(u.disk, handover))
}
