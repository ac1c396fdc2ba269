package kubeletauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
)

// The files in the kubelet's folder that concern us.
const (
	ConfigName = "config.json"
	LegacyName = ".dockercfg"
	RecordName = "config.json.bootlace-record"
)

// folder is the kubelet's root folder.
type folder interface {
	// read returns a file, and when it was last written if that is known.
	read(ctx context.Context, name string) (decide.KubeletFile, time.Time, error)
	// put writes or removes a file in one step, and makes that durable.
	put(ctx context.Context, name string, file decide.KubeletFile) error
}

// mounted is a folder that the pod mounts. It is not safe for concurrent use.
type mounted struct {
	disk host.Disk
	dir  string
	// settled is whether the last put is known to have run to its end.
	settled bool
}

func (m *mounted) read(_ context.Context, name string) (decide.KubeletFile, time.Time, error) {
	if !m.settled {
		if err := hostfile.Recover(m.disk, m.path(ConfigName), m.path(RecordName)); err != nil {
			return decide.KubeletFile{}, time.Time{}, err
		}
		m.settled = true
	}
	data, err := hostfile.Read(m.disk, m.path(name))
	if err != nil {
		return decide.KubeletFile{}, time.Time{}, err
	}
	// This comes second, so that the time is never earlier than the content.
	switch info, err := m.disk.Lstat(m.path(name)); {
	case errors.Is(err, fs.ErrNotExist):
		return decide.KubeletFile{}, time.Time{}, nil
	case err != nil:
		return decide.KubeletFile{}, time.Time{}, err
	case !info.Mode().IsRegular():
		// A link is followed in the pod's file tree, and could not be put back.
		return decide.KubeletFile{}, time.Time{}, fmt.Errorf("%s is not a regular file", name)
	default:
		return decide.KubeletFile{Exists: data != nil, Data: data, Mode: info.Mode().Perm()}, info.ModTime(), nil
	}
}

// put, like a call to the host, does nothing once ctx has ended.
func (m *mounted) put(ctx context.Context, name string, file decide.KubeletFile) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if file.Exists {
		err = hostfile.Write(m.disk, m.path(name), file.Data, file.Mode)
	} else {
		err = hostfile.Remove(m.disk, m.path(name))
	}
	if err != nil {
		m.settled = false
	}
	return err
}

func (m *mounted) path(name string) string { return path.Join(m.dir, name) }

// loadRecord returns an empty record if the folder has none.
func loadRecord(ctx context.Context, f folder) (record decide.KubeletRecord, err error) {
	file, _, err := f.read(ctx, RecordName)
	if err == nil && file.Exists && json.Unmarshal(file.Data, &record) != nil {
		// The parser's message could quote the content.
		return decide.KubeletRecord{}, fmt.Errorf("the record beside it, %s, is damaged", RecordName)
	}
	return record, err
}

// saveRecord removes the file if the record is empty.
func saveRecord(ctx context.Context, f folder, record decide.KubeletRecord) error {
	if !record.Exists() {
		// A write that was cut short may have left its temporary file.
		if err := f.put(ctx, hostfile.TempOf(ConfigName), decide.KubeletFile{}); err != nil {
			return err
		}
		return f.put(ctx, RecordName, decide.KubeletFile{})
	}
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return f.put(ctx, RecordName, decide.PrivateFile(data))
}
