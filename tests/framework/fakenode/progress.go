package fakenode

import (
	"io"
	"os"

	"bootlace/daemon/host"
)

// lastLine is a file that keeps only the last write, which is one line.
type lastLine string

func (file lastLine) Write(line []byte) (int, error) {
	return len(line), os.WriteFile(string(file), line, 0o600)
}

// pipesOf gives a command the pipe of host.Command.Progress, and no other.
func (h *Host) pipesOf(command host.Command) func(fd int) io.Writer {
	return func(fd int) io.Writer {
		if fd != 3 || command.Progress == (host.Progress{}) {
			return nil
		}
		return lastLine(h.path(command.Progress.LastLine))
	}
}
