// Package hostfile changes files on a host so that a crash or a power cut at any
// point leaves the old content or the new, and so that a change can be undone.
package hostfile

import (
	"errors"
	"io/fs"
	"path/filepath"

	"bootlace/daemon/host"
)

const tempSuffix = ".bootlace"

// Write replaces a file's content and mode in one step, and makes that durable.
// A path must have one writer at a time.
func Write(disk host.Disk, path string, data []byte, mode fs.FileMode) error {
	temp := TempOf(path)
	err := writeNew(disk, temp, data, mode)
	if err == nil {
		err = disk.Rename(temp, path)
	}
	if err != nil {
		return errors.Join(err, unlink(disk, temp))
	}
	return syncParent(disk, path)
}

// Remove removes a file, and what a Write that was cut short left beside it.
// Neither need exist.
func Remove(disk host.Disk, path string) error {
	for _, name := range []string{TempOf(path), path} {
		err := disk.Remove(name)
		if err == nil {
			err = syncParent(disk, name)
		}
		if ignoreMissing(err) != nil {
			return err
		}
	}
	return nil
}

// Recover cleans up after changes to these files that failed, or that an earlier
// process may not have finished. It removes their temporary files, which hold credentials,
// and makes durable what can be read: a change that looks done is not made again,
// so nothing else would keep a power cut from undoing it.
func Recover(disk host.Disk, paths ...string) error {
	for _, path := range paths {
		// A read-only file system refuses even to remove what is not there.
		_, err := disk.Lstat(TempOf(path))
		if err == nil {
			err = disk.Remove(TempOf(path))
		}
		if ignoreMissing(err) != nil {
			return err
		}
		if err := syncParent(disk, path); ignoreMissing(err) != nil {
			return err
		}
	}
	return nil
}

// MakeDir makes a folder if there is none, gives it the mode, and makes that durable.
func MakeDir(disk host.Disk, path string, mode fs.FileMode) error {
	if err := disk.Mkdir(path, mode); err != nil {
		return err
	}
	return syncParent(disk, path)
}

// RemoveDir removes a folder with all that it holds. It need not exist.
func RemoveDir(disk host.Disk, path string) error {
	if _, err := disk.Lstat(path); err != nil {
		return ignoreMissing(err)
	}
	if err := disk.RemoveAll(path); err != nil {
		return err
	}
	return syncParent(disk, path)
}

// Read returns a file's content, which is nil if the file does not exist.
func Read(disk host.Disk, path string) ([]byte, error) {
	data, err := disk.ReadFile(path)
	return data, ignoreMissing(err)
}

// TempOf returns where a file is prepared. It is always the same for a path, so
// that crashes cannot pile up temporary files.
func TempOf(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+tempSuffix)
}

// IsTemp reports whether path is where Write prepares a file.
func IsTemp(path string) bool { return filepath.Ext(path) == tempSuffix }

func writeNew(disk host.Disk, path string, data []byte, mode fs.FileMode) error {
	if err := unlink(disk, path); err != nil {
		return err
	}
	file, err := disk.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Chmod(mode), file.Sync(), file.Close())
}

func syncParent(disk host.Disk, path string) error { return disk.Sync(filepath.Dir(path)) }

func unlink(disk host.Disk, path string) error { return ignoreMissing(disk.Remove(path)) }

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
