package fakebootc

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"bootlace/daemon/host"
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
	// NextRootMarkerPath is how ostree knows of a prepared soft reboot. An unmount leaves it.
	NextRootMarkerPath = "/run/ostree/nextroot-booted"

	ostreeBootedPath = "/run/ostree-booted"
	notifyPath       = "/ostree/bootc"
)

const pollInterval = 10 * time.Millisecond

// ErrNotInstalled means that the root folder is not that of a fake bootc host.
var ErrNotInstalled = errors.New("this machine is not a fake bootc host: it has no " + stateFile)

// Disk is a host's files.
type Disk interface {
	host.Disk
	// WriteFile replaces a file in one step, since its readers take no lock, and makes its folders.
	WriteFile(name string, data []byte) error
	// List returns the paths of a folder's entries, in order. One that cannot be read has none.
	List(dir string) []string
}

// Dir returns the Disk whose root is that folder.
func Dir(root string) Disk { return dir{host.Dir(root)} }

type dir struct{ host.Disk }

func (d dir) WriteFile(name string, data []byte) error {
	folder := filepath.Dir(d.Path(name))
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(folder, ".fakebootc-*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), d.Path(name))
}

func (d dir) List(folder string) (names []string) {
	entries, _ := os.ReadDir(d.Path(folder))
	for _, entry := range entries {
		names = append(names, path.Join(folder, entry.Name()))
	}
	return names
}

func (h Host) disk() Disk {
	if h.Memory != nil {
		return h.Memory.Disk
	}
	return Dir(h.Root)
}

// State reads the host's state, without waiting for a running command.
func (h Host) State() (State, error) {
	state, err := load(h, stateFile, func(m *Memory) State { return m.state.clone() })
	if err == nil && state.Release == "" {
		err = ErrNotInstalled
	}
	if state.NextRoot != nil && !h.SoftRebootPrepared() { // Anyone may unmount it.
		state.NextRoot = nil
	}
	return state, err
}

// save writes the state, and the files in /run that show it.
func (h Host) save(state State) error {
	if err := store(h, stateFile, state, func(m *Memory) { m.state = state.clone() }); err != nil {
		return err
	}
	var stagedErr, nextRootErr error
	if state.Staged != nil {
		// The real file is a GVariant; only its presence and its changes are modelled.
		stagedErr = h.disk().WriteFile(StagedPath, []byte(state.Staged.checksum()))
	} else {
		stagedErr = h.disk().RemoveAll(StagedPath)
	}
	if state.NextRoot != nil {
		nextRootErr = h.disk().Mkdir(NextRootPath, 0o755)
	} else {
		nextRootErr = h.disk().RemoveAll(NextRootPath)
	}
	return errors.Join(stagedErr, nextRootErr)
}

// announce tells watchers that the next boot has changed.
func (p *process) announce() error {
	if p.state.Release.since("1.5") {
		if err := p.disk().WriteFile(RebootRequiredPath, nil); err != nil {
			return err
		}
	}
	return p.notify()
}

// notify changes the time of the folder that bootc touches.
func (h Host) notify() error {
	return errors.Join(h.disk().WriteFile(notifyPath+"/touch", nil), h.disk().Remove(notifyPath+"/touch"))
}

// lock takes the sysroot lock, and calls waiting once if another holds it.
func (h Host) lock(ctx context.Context, waiting func()) (unlock func(), err error) {
	for first := true; ; first = false {
		if unlock, err := h.tryLock(); !errors.Is(err, syscall.EWOULDBLOCK) {
			return unlock, err
		}
		if first {
			waiting()
		}
		if err := h.pause(ctx, time.Time{}); err != nil {
			return nil, err
		}
	}
}

func (h Host) tryLock() (unlock func(), err error) {
	if m := h.Memory; m != nil {
		if m.locked {
			return nil, syscall.EWOULDBLOCK
		}
		m.locked = true
		return func() { m.locked = false }, nil
	}
	file, err := os.OpenFile(h.disk().Path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { _ = file.Close() }, nil
}

// pause may return early, so its caller looks again.
func (h Host) pause(ctx context.Context, until time.Time) error {
	if h.Pause != nil {
		return h.Pause(ctx, until)
	}
	time.Sleep(pollInterval)
	return ctx.Err()
}

// load reads one of the model's own files, or what Memory has in its place.
func load[T any](h Host, file string, get func(*Memory) T) (T, error) {
	if h.Memory != nil {
		return get(h.Memory), nil
	}
	return readJSON[T](h.disk(), file)
}

// store is the reverse of load.
func store[T any](h Host, file string, value T, set func(*Memory)) error {
	if h.Memory != nil {
		set(h.Memory)
		return nil
	}
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return h.disk().WriteFile(file, content)
}

// readJSON returns the zero value if the file does not exist.
func readJSON[T any](disk Disk, name string) (value T, err error) {
	content, err := disk.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &value)
	}
	return value, chain("reading "+disk.Path(name), err)
}
