package hostfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// Disk is the calls to a file system that all changes are made of. Tests put one
// in that can lose power. Unless noted, they are those of package os.
type Disk interface {
	ReadFile(path string) ([]byte, error)
	Lstat(path string) (fs.FileInfo, error)
	// Create makes a file for root alone. It fails if the name is taken.
	Create(path string) (NewFile, error)
	// Mkdir makes a folder if there is none, and gives it the mode whatever the umask is.
	Mkdir(path string, mode fs.FileMode) error
	Rename(from, to string) error
	Remove(path string) error
	RemoveAll(path string) error
	// SyncDir makes durable which names a folder has.
	SyncDir(path string) error
}

// NewFile is a file that is being written.
type NewFile interface {
	io.WriteCloser
	Chmod(mode fs.FileMode) error
	Sync() error
}

type osDisk struct{}

func (osDisk) ReadFile(path string) ([]byte, error)   { return os.ReadFile(path) }
func (osDisk) Lstat(path string) (fs.FileInfo, error) { return os.Lstat(path) }
func (osDisk) Rename(from, to string) error           { return os.Rename(from, to) }
func (osDisk) Remove(path string) error               { return os.Remove(path) }
func (osDisk) RemoveAll(path string) error            { return os.RemoveAll(path) }

func (osDisk) Create(path string) (NewFile, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, privateMode)
}

func (osDisk) Mkdir(path string, mode fs.FileMode) error {
	return errors.Join(os.MkdirAll(path, mode), os.Chmod(path, mode))
}

func (osDisk) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
