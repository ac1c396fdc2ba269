package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoPromtool means that promtool is not installed, and cannot be fetched.
var ErrNoPromtool = errors.New("neither promtool nor apt-get is on PATH")

// Promtool returns the path of promtool, which conda-forge's Prometheus lacks:
// the one on PATH, or else Debian's.
func Promtool(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path, nil
	}
	dir, err := Cached("promtool", func(dir string) error {
		if _, err := exec.LookPath("apt-get"); err != nil {
			return ErrNoPromtool
		}
		// Older releases have it in the server's package.
		return unpackDebian(ctx, dir, "promtool", "prometheus")
	})
	if err != nil {
		return "", fmt.Errorf("fetching promtool (or put one on PATH): %w", err)
	}
	return filepath.Join(dir, "usr", "bin", "promtool"), nil
}

// unpackDebian puts in dir the files of the first of the packages that exists.
// Unlike an install, that needs no root and starts no service. It fetches package
// lists of its own, since the machine's may be missing or stale.
func unpackDebian(ctx context.Context, dir string, names ...string) error {
	work, err := os.MkdirTemp("", "bootlace-deb-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := os.Mkdir(filepath.Join(work, "partial"), 0o700); err != nil {
		return err
	}
	apt := func(args ...string) error {
		private := []string{"--option=Dir::State::Lists=" + work, "--option=Dir::Cache=" + work}
		_, err := Shell{Dir: work}.Run(ctx, "apt-get", append(private, args...)...)
		return err
	}

	// One source that does not answer fails the update, but the others may do.
	failures := apt("update")
	for _, name := range names {
		err := apt("download", name)
		if archives, _ := filepath.Glob(filepath.Join(work, name+"_*.deb")); err == nil && len(archives) == 1 {
			_, err = Shell{}.Run(ctx, "dpkg-deb", "--extract", archives[0], dir)
			return err
		}
		failures = errors.Join(failures, err)
	}
	return fmt.Errorf("no package %s could be fetched: %w", strings.Join(names, " or "), failures)
}
