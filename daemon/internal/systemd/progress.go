package systemd

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"golang.org/x/sys/unix"

	"bootlace/daemon/host"
)

// readerScript keeps the last line of the pipe $0 in the file $1. It holds the pipe
// open for writing too, so that it never ends, and it reads on when it cannot write.
const readerScript = `while IFS= read -r line; do printf '%s\n' "$line" >"$1"; done <>"$0" 2>/dev/null`

func readerArgv(progress host.Progress) []string {
	return []string{"bash", "-c", readerScript, progress.Pipe, progress.LastLine}
}

// readerOf names the unit that reads a command's progress. That is no part of the
// command's own unit: started by a shell, bootc would not get its SELinux domain.
func readerOf(unit string) string { return strings.TrimSuffix(unit, ".service") + "-progress.service" }

// withProgress makes the command's pipe, and returns the properties that hand it
// over, and the reader's unit. systemd before 253 refuses the properties.
func (h *Host) withProgress(ctx context.Context, command host.Command) ([]sd.Property, []sd.PropertyCollection, error) {
	type openFile struct {
		Path, Name string
		Flags      uint64
	}
	reader := readerOf(command.Unit)
	if err := h.remove(ctx, reader); err != nil {
		return nil, nil, err
	}
	if err := unix.Mkfifo(filepath.Join(h.root, command.Progress.Pipe), 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, nil, err
	}
	// Without its reader, the command would hang on a full pipe.
	own := []sd.Property{
		property("OpenFile", []openFile{{Path: command.Progress.Pipe, Name: "progress"}}), sd.PropBindsTo(reader), sd.PropAfter(reader),
	}
	return own, []sd.PropertyCollection{{Name: reader, Properties: []sd.Property{
		sd.PropDescription("Bootlace: keep the progress of " + command.Unit),
		sd.PropType("exec"),
		execStart(readerArgv(command.Progress)),
		property("UMask", uint32(0o077)),
		property("StopWhenUnneeded", true),
		property("CollectMode", "inactive-or-failed"),
	}}}, nil
}
