package powerloss

import (
	"io/fs"
	"time"
)

// file is a hostfile.NewFile.
type file struct {
	disk  *Disk
	name  string
	inode int
}

// Write gets halfway if it fails, as on a disk that fills up.
func (f file) Write(data []byte) (int, error) {
	err := f.disk.call("write", f.name)
	if err != nil {
		data = data[:len(data)/2]
	}
	f.disk.inodes[f.inode].live.Data += string(data)
	return len(data), err
}

func (f file) Chmod(mode fs.FileMode) error {
	err := f.disk.call("chmod", f.name)
	if err == nil {
		f.disk.inodes[f.inode].live.Mode = mode
	}
	return err
}

func (f file) Sync() error { return f.disk.SyncFile(f.name) }

func (f file) Close() error { return f.disk.call("close", f.name) }

type info struct {
	fs.FileInfo
	mode fs.FileMode
}

func (i info) Mode() fs.FileMode { return i.mode }

// ModTime is always the same, so that equal states have equal futures.
func (info) ModTime() time.Time { return time.Unix(1, 0) }
