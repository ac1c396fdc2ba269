// Package memdisk is a fake node's disk in memory. It keeps through a power cut only
// what POSIX promises, and Check tries every state that an interruption can leave.
package memdisk

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"syscall"
	"time"

	"bootlace/daemon/host"
)

// Entry is a file or a folder.
type Entry struct {
	Data string
	Mode fs.FileMode
}

// Folder is the Entry of a usual folder.
var Folder = Entry{Mode: fs.ModeDir | 0o755}

// inode is an Entry as programs see it, and as it was last synced.
type inode struct {
	live, durable Entry
	modified      time.Time
}

// link is one change to a folder, which survives whole or not at all: an inode
// loses a name, gains one, or both.
type link struct {
	folder, from, to string
	inode            int
}

func (l link) apply(names map[string]int) {
	delete(names, l.from)
	if l.to != "" {
		names[l.to] = l.inode
	}
}

// Disk is a host.Disk that is not safe for concurrent use. A file's content and mode
// are durable once the file is synced, and a change of names once their folder is.
type Disk struct {
	*volume
	before Hook
}

type volume struct {
	inodes        []inode
	live, durable map[string]int
	unsynced      []link
}

// Hook is told of a call before it is made, and whether it would change what programs see. Its error is that call's.
type Hook func(verb, name string, changes bool) error

// New returns a disk on which all of state is durable.
func New(state State) *Disk {
	d := &Disk{volume: &volume{live: map[string]int{}, durable: map[string]int{}}}
	d.put("/", Folder, time.Unix(1, 0))
	for name, entry := range state {
		d.put(name, entry, time.Unix(1, 0))
	}
	return d
}

// WithHook returns the same disk, for a caller whose calls go past the hook.
func (d *Disk) WithHook(hook Hook) *Disk { return &Disk{d.volume, hook} }

func (d *Disk) clone() *Disk {
	return &Disk{volume: &volume{slices.Clone(d.inodes), maps.Clone(d.live), maps.Clone(d.durable), slices.Clone(d.unsynced)}}
}

// put makes a durable entry.
func (d *Disk) put(name string, entry Entry, modified time.Time) {
	d.live[name], d.durable[name] = len(d.inodes), len(d.inodes)
	d.inodes = append(d.inodes, inode{entry, entry, modified})
}

func (d *Disk) has(name string) bool {
	_, found := d.live[name]
	return found
}

func (d *Disk) call(verb, name string, changes bool) error {
	if d.before == nil {
		return nil
	}
	return d.before(verb, name, changes)
}

// find is a call that needs name to exist.
func (d *Disk) find(verb, name string, changes bool) (*inode, error) {
	if err := d.call(verb, name, changes && d.has(name)); err != nil {
		return nil, err
	}
	if number, found := d.live[name]; found {
		return &d.inodes[number], nil
	}
	return nil, syscall.ENOENT
}

func (d *Disk) change(from, to string, inode int) {
	l := link{path.Dir(max(from, to)), from, to, inode}
	l.apply(d.live)
	d.unsynced = append(d.unsynced, l)
}

func (d *Disk) add(name string, mode fs.FileMode) error {
	switch {
	case !d.has(path.Dir(name)):
		return syscall.ENOENT
	case d.has(name):
		return syscall.EEXIST
	}
	d.change("", name, len(d.inodes))
	d.inodes = append(d.inodes, inode{Entry{Mode: mode}, Entry{Mode: mode}, time.Now()})
	return nil
}

// WriteFile replaces a file, makes its folders, and makes all that durable. No hook is told.
func (d *Disk) WriteFile(name string, data []byte) error {
	for dir := path.Dir(name); !d.has(dir); dir = path.Dir(dir) {
		d.put(dir, Folder, time.Now())
	}
	d.put(name, Entry{string(data), 0o644}, time.Now())
	return nil
}

// List returns the paths of a folder's entries, in order.
func (d *Disk) List(dir string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.live)), func(name string) bool { return name == dir || path.Dir(name) != dir })
}

// Path implements host.Disk.
func (*Disk) Path(name string) string { return name }

// ReadFile implements host.Disk.
func (d *Disk) ReadFile(name string) ([]byte, error) {
	node, err := d.find("ReadFile", name, false)
	if err != nil {
		return nil, err
	}
	return []byte(node.live.Data), nil
}

// ReadEnd implements host.Disk.
func (d *Disk) ReadEnd(name string, limit int64) ([]byte, int64, error) {
	data, err := d.ReadFile(name)
	return data[max(0, len(data)-int(limit)):], int64(len(data)), err
}

// Stat implements host.Disk. There are no links.
func (d *Disk) Stat(name string) (fs.FileInfo, error) { return d.Lstat(name) }

// Lstat implements host.Disk. Its answer has only a mode and a time.
func (d *Disk) Lstat(name string) (fs.FileInfo, error) {
	node, err := d.find("Lstat", name, false)
	if err != nil {
		return nil, err
	}
	return info{inode: *node}, nil
}

// Create implements host.Disk.
func (d *Disk) Create(name string) (host.NewFile, error) {
	if err := d.call("Create", name, true); err != nil {
		return nil, err
	}
	created := file{disk: d, name: name, inode: len(d.inodes)}
	return created, d.add(name, 0o600)
}

// Mkdir implements host.Disk, for one folder.
func (d *Disk) Mkdir(name string, mode fs.FileMode) error {
	if err := d.call("Mkdir", name, !d.has(name)); err != nil || d.has(name) {
		return err
	}
	return d.add(name, fs.ModeDir|mode)
}

// Rename implements host.Disk, within one folder.
func (d *Disk) Rename(from, to string) error {
	if path.Dir(from) != path.Dir(to) {
		return syscall.EXDEV
	}
	_, err := d.find("Rename", from, true)
	if err == nil {
		d.change(from, to, d.live[from])
	}
	return err
}

// Remove implements host.Disk.
func (d *Disk) Remove(name string) error {
	_, err := d.find("Remove", name, true)
	if err == nil {
		d.change(name, "", 0)
	}
	return err
}

// RemoveAll implements host.Disk, with one call for each name.
func (d *Disk) RemoveAll(name string) error {
	if !d.has(name) {
		return nil
	}
	if d.inodes[d.live[name]].live.Mode.IsDir() {
		for _, child := range d.List(name) {
			if err := d.RemoveAll(child); err != nil {
				return err
			}
		}
	}
	return d.Remove(name)
}

// Sync implements host.Disk.
func (d *Disk) Sync(name string) error {
	node, err := d.find("Sync", name, false)
	if err != nil {
		return err
	}
	node.durable = node.live
	d.unsynced = slices.DeleteFunc(d.unsynced, func(l link) bool {
		if l.folder == name {
			l.apply(d.durable)
		}
		return l.folder == name
	})
	return nil
}

// file is a host.NewFile.
type file struct {
	disk  *Disk
	name  string
	inode int
}

// Write gets halfway if it fails, as on a disk that fills up.
func (f file) Write(data []byte) (int, error) {
	err := f.disk.call("Write", f.name, true)
	if err != nil {
		data = data[:len(data)/2]
	}
	f.disk.inodes[f.inode].live.Data += string(data)
	return len(data), err
}

func (f file) Chmod(mode fs.FileMode) error {
	err := f.disk.call("Chmod", f.name, true)
	if err == nil {
		f.disk.inodes[f.inode].live.Mode = mode
	}
	return err
}

func (f file) Sync() error  { return f.disk.Sync(f.name) }
func (f file) Close() error { return f.disk.call("Close", f.name, false) }

type info struct {
	fs.FileInfo
	inode inode
}

func (i info) Mode() fs.FileMode  { return i.inode.live.Mode }
func (i info) ModTime() time.Time { return i.inode.modified }
