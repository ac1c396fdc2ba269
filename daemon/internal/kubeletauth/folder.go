package kubeletauth

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"bootlace/daemon/internal/hostfile"
)

// The files in the kubelet's folder that concern us.
const (
	ConfigName = "config.json"
	LegacyName = ".dockercfg"
	RecordName = "config.json.bootlace-record"
)

// Folder is the kubelet's root folder.
type Folder interface {
	// Read returns a file, and when it was last written if that is known.
	Read(ctx context.Context, name string) (File, time.Time, error)
	// Put writes or removes a file in one step, and makes that durable.
	Put(ctx context.Context, name string, file File) error
}

// Mounted returns the Folder that the pod has at dir. It is not safe for concurrent use.
func Mounted(dir string) Folder { return MountedOn(hostfile.Files{}, dir) }

// MountedOn is Mounted for a folder among these files.
func MountedOn(files hostfile.Files, dir string) Folder { return &mounted{files: files, dir: dir} }

type mounted struct {
	files hostfile.Files
	dir   string
	// settled is whether the last Put is known to have run to its end.
	settled bool
}

func (m *mounted) Read(_ context.Context, name string) (File, time.Time, error) {
	if !m.settled {
		if err := m.files.Recover(m.local(ConfigName), m.local(RecordName)); err != nil {
			return File{}, time.Time{}, err
		}
		m.settled = true
	}
	data, err := m.files.Read(m.local(name))
	if err != nil {
		return File{}, time.Time{}, err
	}
	// This comes second, so that the time is never earlier than the content.
	switch info, err := m.files.Lstat(m.local(name)); {
	case errors.Is(err, fs.ErrNotExist):
		return File{}, time.Time{}, nil
	case err != nil:
		return File{}, time.Time{}, err
	case !info.Mode().IsRegular():
		// A link is followed in the pod's file tree, and could not be put back.
		return File{}, time.Time{}, fmt.Errorf("%s is not a regular file", name)
	default:
		return File{Exists: data != nil, Data: data, Mode: info.Mode().Perm()}, info.ModTime(), nil
	}
}

// Put, like a call to the host, does nothing once ctx has ended.
func (m *mounted) Put(ctx context.Context, name string, file File) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if file.Exists {
		err = m.files.Write(m.local(name), file.Data, file.Mode)
	} else {
		err = m.files.Remove(m.local(name))
	}
	if err != nil {
		m.settled = false
	}
	return err
}

func (m *mounted) local(name string) string { return filepath.Join(m.dir, name) }
