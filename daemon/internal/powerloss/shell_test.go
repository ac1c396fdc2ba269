package powerloss_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostexec"
	"bootlace/daemon/internal/hostfile"
	"bootlace/daemon/internal/powerloss"
)

// coreutil runs a command as the real one would: only sync makes anything durable.
func coreutil(disk *powerloss.Disk, argv []string) error {
	switch argv[0] {
	case "install":
		return install(disk, argv[2], argv[3], argv[4])
	case "mv":
		return disk.Rename(argv[2], argv[3])
	case "rm":
		return errors.Join(unlink(disk, argv[2]), unlink(disk, argv[3]))
	case "sync":
		if disk.Live()[argv[1]].Mode.IsDir() {
			return disk.SyncDir(argv[1])
		}
		return disk.SyncFile(argv[1])
	default:
		return fmt.Errorf("unknown command %q", argv)
	}
}

func install(disk *powerloss.Disk, octalMode, from, to string) error {
	mode, modeErr := strconv.ParseUint(octalMode, 8, 32)
	data, readErr := disk.ReadFile(from)
	if err := errors.Join(modeErr, readErr, unlink(disk, to)); err != nil {
		return err
	}
	file, err := disk.Create(to)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Chmod(fs.FileMode(mode)), file.Close())
}

func unlink(disk *powerloss.Disk, name string) error {
	if err := disk.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// shell runs the host's commands on a disk.
type shell struct{ disk *powerloss.Disk }

func (s shell) Run(_ context.Context, _ []string, argv ...string) ([]byte, error) {
	err := coreutil(s.disk, argv)
	if err != nil {
		err = &hostexec.Error{Exit: &host.Exit{Status: 1}, Stderr: strings.Replace(err.Error(), "no such", "No such", 1)}
	}
	return nil, err
}

func (s shell) ReadFile(_ context.Context, name string) ([]byte, bool, error) {
	data, err := hostfile.Files{Disk: s.disk}.Read(name)
	return data, data != nil, err
}
