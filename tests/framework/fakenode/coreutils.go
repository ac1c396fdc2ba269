package fakenode

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"bootlace/tests/framework/fakebootc"
)

// changeFile runs install, mv, rm or sync, in the one form in which the daemon uses each.
func (h *Host) changeFile(command fakebootc.Command) int {
	var err error
	switch args := command.Args; {
	case len(args) == 5 && args[0] == "install" && args[1] == "-m":
		err = h.install(args[2], args[3], args[4])
	case len(args) == 4 && args[0] == "mv" && args[1] == "-f":
		err = os.Rename(h.path(args[2]), h.path(args[3]))
	case len(args) > 2 && args[0] == "rm" && args[1] == "-f":
		for _, name := range args[2:] {
			if failure := os.Remove(h.path(name)); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	case len(args) == 2 && args[0] == "sync":
		_, err = os.Stat(h.path(args[1]))
	default:
		err = fmt.Errorf("unknown usage %q", args)
	}
	if err != nil {
		_, _ = fmt.Fprintf(command.Stderr, "%s: %v\n", command.Args[0], err)
		return 1
	}
	return 0
}

// checkFile runs grep or test, likewise.
func (h *Host) checkFile(args []string) int {
	content, err := h.ReadFile(args[len(args)-1])
	switch {
	case slices.Equal(args, []string{"test", "-e", "/usr/bin/bootc"}) && h.config.NoBootc:
		return 1
	case slices.Equal(args, []string{"test", "-e", "/usr/bin/bootc"}):
		return 0
	case len(args) != 4 || args[0] != "grep" || args[1] != "-qs" || err != nil:
		return 2
	case bytes.Contains(content, []byte(args[2])):
		return 0
	default:
		return 1
	}
}

func (h *Host) install(octalMode, from, to string) error {
	mode, modeErr := strconv.ParseUint(octalMode, 8, 32)
	content, readErr := h.ReadFile(from)
	if err := errors.Join(modeErr, readErr); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(h.path(to), content, 0o600), os.Chmod(h.path(to), fs.FileMode(mode)))
}
