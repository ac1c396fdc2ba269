// Package hostfile changes files on a host so that a crash or a power cut at any
// point leaves the old content or the new, and so that a change can be undone.
package hostfile

import (
	"errors"
	"io/fs"
	"path/filepath"
)

const draftSuffix = ".bootlace"

// Files is the files on a Disk. The zero Files is those of this machine.
type Files struct{ Disk Disk }

// Write is Files.Write on this machine.
func Write(path string, data []byte, mode fs.FileMode) error { return Files{}.Write(path, data, mode) }

// Remove is Files.Remove on this machine.
func Remove(path string) error { return Files{}.Remove(path) }

// Read is Files.Read on this machine.
func Read(path string) ([]byte, error) { return Files{}.Read(path) }

// Write replaces a file's content and mode in one step, and makes that durable.
// A path must have one writer at a time.
func (f Files) Write(path string, data []byte, mode fs.FileMode) error {
	draft := DraftOf(path)
	err := f.writeNew(draft, data, mode)
	if err == nil {
		err = f.disk().Rename(draft, path)
	}
	if err != nil {
		return errors.Join(err, f.unlink(draft))
	}
	return f.syncParent(path)
}

// Remove removes a file, and what a Write that was cut short left beside it.
// Neither need exist.
func (f Files) Remove(path string) error {
	for _, name := range []string{DraftOf(path), path} {
		err := f.disk().Remove(name)
		if err == nil {
			err = f.syncParent(name)
		}
		if ignoreMissing(err) != nil {
			return err
		}
	}
	return nil
}

// Recover cleans up after changes to these files that failed, or that an earlier
// process may not have finished. It removes their drafts, which hold credentials,
// and makes durable what can be read: a change that looks done is not made again,
// so nothing else would keep a power cut from undoing it.
func (f Files) Recover(paths ...string) error {
	for _, path := range paths {
		// A read-only file system refuses even to remove what is not there.
		_, err := f.Lstat(DraftOf(path))
		if err == nil {
			err = f.disk().Remove(DraftOf(path))
		}
		if ignoreMissing(err) != nil {
			return err
		}
		if err := f.syncParent(path); ignoreMissing(err) != nil {
			return err
		}
	}
	return nil
}

// MakeDir makes a folder if there is none, gives it the mode, and makes that durable.
func (f Files) MakeDir(path string, mode fs.FileMode) error {
	if err := f.disk().Mkdir(path, mode); err != nil {
		return err
	}
	return f.syncParent(path)
}

// RemoveDir removes a folder with all that it holds. It need not exist.
func (f Files) RemoveDir(path string) error {
	if _, err := f.Lstat(path); err != nil {
		return ignoreMissing(err)
	}
	if err := f.disk().RemoveAll(path); err != nil {
		return err
	}
	return f.syncParent(path)
}

// Read returns a file's content, which is nil if the file does not exist.
func (f Files) Read(path string) ([]byte, error) {
	data, err := f.disk().ReadFile(path)
	return data, ignoreMissing(err)
}

// Lstat is os.Lstat.
func (f Files) Lstat(path string) (fs.FileInfo, error) { return f.disk().Lstat(path) }

// DraftOf returns where a file is prepared. It is always the same for a path, so
// that crashes cannot pile up drafts.
func DraftOf(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+draftSuffix)
}

// IsDraft reports whether path is where Write prepares a file.
func IsDraft(path string) bool { return filepath.Ext(path) == draftSuffix }

func (f Files) writeNew(path string, data []byte, mode fs.FileMode) error {
	if err := f.unlink(path); err != nil {
		return err
	}
	file, err := f.disk().Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Chmod(mode), file.Sync(), file.Close())
}

func (f Files) syncParent(path string) error { return f.disk().SyncDir(filepath.Dir(path)) }

func (f Files) unlink(path string) error { return ignoreMissing(f.disk().Remove(path)) }

func (f Files) disk() Disk {
	if f.Disk == nil {
		return osDisk{}
	}
	return f.Disk
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
