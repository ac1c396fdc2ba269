package kubeletauth

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"strings"
	"time"

	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostexec"
	"bootlace/daemon/internal/hostfile"
)

// Unmounted is a Folder that is reached through commands on the host. Taking the
// global pull secret out of the chart takes the mount away too, and the
// credentials must still be withdrawn.
type Unmounted struct {
	Commands hostexec.Slot
	// Dir is as the host names it.
	Dir string

	// Files and Shell, unless zero, take the place of the host's mount and of its commands.
	Files hostfile.Files
	Shell Shell
}

// Shell is the part of a command.Slot that reaches files.
type Shell interface {
	Run(ctx context.Context, env []string, argv ...string) ([]byte, error)
	ReadFile(ctx context.Context, hostPath string) (data []byte, found bool, err error)
}

func (u Unmounted) shell() Shell {
	if u.Shell == nil {
		return u.Commands
	}
	return u.Shell
}

// handover carries a file's content to the host, since any user can read a command's arguments.
const handover = host.RunDir + "/kubelet.handover"

// Read implements Folder. It takes every file for a private one.
func (u Unmounted) Read(ctx context.Context, name string) (File, time.Time, error) {
	data, found, err := u.shell().ReadFile(ctx, path.Join(u.Dir, name))
	if found {
		return Private(data), time.Time{}, nil
	}
	if err == nil && name == RecordName {
		err = u.confirmNoRecord(ctx)
	}
	return File{}, time.Time{}, err
}

// confirmNoRecord comes before a missing record is believed, after which nobody
// looks again. A record holds credentials, and its first write may have left a
// draft, or its removal may not be durable yet.
func (u Unmounted) confirmNoRecord(ctx context.Context) error {
	err := u.Put(ctx, RecordName, File{})
	if refusal, ok := errors.AsType[*hostexec.Error](err); ok && strings.Contains(refusal.Stderr, "No such file or directory") {
		return nil // This host's kubelet has another folder.
	}
	return err
}

// Put implements Folder.
func (u Unmounted) Put(ctx context.Context, name string, file File) error {
	target := path.Join(u.Dir, name)
	commands := hostfile.RemoveCommands(target)
	if file.Exists {
		if err := u.Files.Write(u.localHandover(), file.Data, PrivateMode); err != nil {
			return err
		}
		commands = hostfile.CopyCommands(handover, target, file.Mode)
	}
	var err error
	for _, argv := range commands {
		if _, err = u.shell().Run(ctx, nil, argv...); err != nil {
			break
		}
	}
	return errors.Join(err, u.RemoveHandover())
}

// RemoveHandover removes the copy of a file that a Put leaves if it is cut short.
func (u Unmounted) RemoveHandover() error {
	return errors.Join(u.Files.Remove(u.localHandover()), u.Files.Recover(u.localHandover()))
}

func (u Unmounted) localHandover() string { return filepath.Join(u.Commands.Root, handover) }
