package labinit

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

type mount struct {
	kind    string
	source  string
	target  string
	flags   uintptr
	options string
}

func bind(source, target string) mount {
	return mount{source: source, target: target, flags: unix.MS_BIND}
}

// bindTree takes the mounts below source along.
func bindTree(source, target string) mount {
	return mount{source: source, target: target, flags: unix.MS_BIND | unix.MS_REC}
}

func readOnly(target string) mount {
	return mount{target: target, flags: unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY}
}

// mountAll mounts in order. A missing target is made, as a folder.
func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if !exists(m.target) {
			if err := os.MkdirAll(m.target, 0o755); err != nil {
				return err
			}
		}
		if m.source == "" {
			m.source = m.kind
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

func makeDirs(dirs ...string) error {
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// enterRoot makes the working directory the root, and lets go of the machine's.
func enterRoot() error {
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmounting the machine's root: %w", err)
	}
	return os.Chdir("/")
}

// relative turns a path as a node sees it into one below the working directory.
func relative(path string) string { return filepath.Join(".", path) }
