package fakebootc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// StateDir holds the model's own files. It must survive a reboot.
const StateDir = "/var/lib/bootc-standin"

const (
	stateFile   = StateDir + "/state.json"
	faultsFile  = StateDir + "/faults.json"
	journalFile = StateDir + "/journal.json"
	lockFile    = StateDir + "/lock"
)

// Paths that real bootc and ostree write, and that other programs watch.
const (
	NextRootPath       = "/run/nextroot"
	RebootRequiredPath = "/run/reboot-required"
	StagedPath         = "/run/ostree/staged-deployment"
	// StageLockPath keeps any stage from being finalized, though status does not show that.
	StageLockPath = StagedPath + "-locked"
	// NextRootMarkerPath is how ostree knows of a prepared soft reboot. It outlasts an unmount.
	NextRootMarkerPath = "/run/ostree/nextroot-booted"

	ostreeBootedPath = "/run/ostree-booted"
	notifyPath       = "/ostree/bootc"
)

const pollInterval = 10 * time.Millisecond

// ErrNotInstalled means that the root folder is not that of a stand-in host.
var ErrNotInstalled = errors.New("this machine is not a stand-in host: it has no " + stateFile)

// State reads the host's state, without waiting for a running command.
func (h Host) State() (State, error) {
	state, err := readJSON[State](h.path(stateFile))
	if err == nil && state.Release == "" {
		err = ErrNotInstalled
	}
	if !h.SoftRebootPrepared() { // Anyone may unmount it.
		state.NextRoot = nil
	}
	return state, err
}

// save writes the state, and the files in /run that show it.
func (h Host) save(state State) error {
	if err := h.writeJSON(stateFile, state); err != nil {
		return err
	}
	var stagedErr, nextRootErr error
	if state.Staged != nil {
		// The real file is a GVariant; only its presence and its changes are modelled.
		stagedErr = h.writeFile(StagedPath, []byte(state.Staged.checksum()))
	} else {
		stagedErr = os.RemoveAll(h.path(StagedPath))
	}
	if state.NextRoot != nil {
		nextRootErr = os.MkdirAll(h.path(NextRootPath), 0o755)
	} else {
		nextRootErr = os.RemoveAll(h.path(NextRootPath))
	}
	return errors.Join(stagedErr, nextRootErr)
}

// announce tells watchers that the next boot has changed.
func (p *process) announce() error {
	if p.state.Release.since("1.5") {
		if err := p.writeFile(RebootRequiredPath, nil); err != nil {
			return err
		}
	}
	return p.touch(notifyPath)
}

// lock takes the sysroot lock, and calls waiting once if another holds it.
func (h Host) lock(ctx context.Context, waiting func()) (unlock func(), err error) {
	file, err := os.OpenFile(h.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for first := true; ; first = false {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { _ = file.Close() }, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			if first {
				waiting()
			}
			err = pause(ctx)
		}
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pollInterval):
		return nil
	}
}

func (h Host) touch(dir string) error {
	if err := os.MkdirAll(h.path(dir), 0o755); err != nil {
		return err
	}
	now := time.Now()
	return os.Chtimes(h.path(dir), now, now)
}

// readJSON returns the zero value if the file does not exist.
func readJSON[T any](path string) (T, error) {
	var value T
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &value)
	}
	if err != nil {
		return value, fmt.Errorf("reading %s: %w", path, err)
	}
	return value, nil
}

func (h Host) writeJSON(hostPath string, value any) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return h.writeFile(hostPath, content)
}

// writeFile replaces the file atomically, since its readers take no lock.
func (h Host) writeFile(hostPath string, content []byte) error {
	path := h.path(hostPath)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".standin-*")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
