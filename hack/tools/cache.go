// Package tools finds the repository and the programs that its clusters and tests
// run, and installs missing ones under .cache/.
package tools

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
)

var moduleLine = regexp.MustCompile(`(?m)^module bootlace\s*$`)

// Root returns the repository's top folder. It searches upwards from the working
// directory, since a binary built with -trimpath does not know its sources.
func Root() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if goMod, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil && moduleLine.Match(goMod) {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("%s is not inside the Bootlace repository", start)
		}
	}
}

// CachePath returns a path under the repository's .cache/, whose parent exists.
func CachePath(elements ...string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, ".cache", filepath.Join(elements...))
	return path, os.MkdirAll(filepath.Dir(path), 0o755)
}

// Cached returns the folder .cache/NAME, after calling fill to make it if no
// earlier call has succeeded. The folder does not exist when fill is called.
// Processes that ask at the same time wait for the first.
func Cached(name string, fill func(dir string) error) (string, error) {
	dir, err := CachePath(name)
	if err != nil {
		return "", err
	}
	return dir, fillOnce(dir, fill)
}

// fillOnce fills dir in place, because a conda environment cannot be moved.
func fillOnce(dir string, fill func(dir string) error) error {
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Name(), err)
	}

	complete := filepath.Join(dir, ".complete")
	if _, err := os.Stat(complete); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := fill(dir); err != nil {
		return err
	}
	return os.WriteFile(complete, nil, 0o644)
}
