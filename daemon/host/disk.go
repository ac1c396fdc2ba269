package host

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Disk is the file system calls that all of the daemon's file access is made of.
// Names are absolute. Unless noted, the calls are those of package os.
type Disk interface {
	// Path returns where this process finds a file, for watches and messages.
	Path(name string) string
	ReadFile(name string) ([]byte, error)
	// ReadEnd returns at most limit bytes from the end of a file, and its whole size.
	ReadEnd(name string, limit int64) (data []byte, size int64, err error)
	Stat(name string) (fs.FileInfo, error)
	Lstat(name string) (fs.FileInfo, error)
	// Create makes a file for root alone. It fails if the name is taken.
	Create(name string) (NewFile, error)
	// Mkdir makes a folder if there is none, and gives it the mode whatever the umask is.
	Mkdir(name string, mode fs.FileMode) error
	Rename(from, to string) error
	Remove(name string) error
	RemoveAll(name string) error
	// Sync makes durable a file's content and mode, or which names a folder has.
	Sync(name string) error
}

// NewFile is a file that is being written.
type NewFile interface {
	io.WriteCloser
	Chmod(mode fs.FileMode) error
	Sync() error
}

// Dir returns the Disk whose root is that folder.
func Dir(root string) Disk { return dir(root) }

type dir string

func (d dir) Path(name string) string                { return filepath.Join(string(d), filepath.Join("/", name)) }
func (d dir) ReadFile(name string) ([]byte, error)   { return os.ReadFile(d.Path(name)) }
func (d dir) Stat(name string) (fs.FileInfo, error)  { return os.Stat(d.Path(name)) }
func (d dir) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(d.Path(name)) }
func (d dir) Rename(from, to string) error           { return os.Rename(d.Path(from), d.Path(to)) }
func (d dir) Remove(name string) error               { return os.Remove(d.Path(name)) }
func (d dir) RemoveAll(name string) error            { return os.RemoveAll(d.Path(name)) }

func (d dir) ReadEnd(name string, limit int64) ([]byte, int64, error) {
	file, err := os.Open(d.Path(name))
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	data := make([]byte, min(info.Size(), limit))
	n, err := file.ReadAt(data, info.Size()-int64(len(data)))
	if errors.Is(err, io.EOF) { // The file of a download's progress is rewritten all the time.
		err = nil
	}
	return data[:n], info.Size(), err
}

func (d dir) Create(name string) (NewFile, error) {
	return os.OpenFile(d.Path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (d dir) Mkdir(name string, mode fs.FileMode) error {
	return errors.Join(os.MkdirAll(d.Path(name), mode), os.Chmod(d.Path(name), mode))
}

func (d dir) Sync(name string) error {
	file, err := os.Open(d.Path(name))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
