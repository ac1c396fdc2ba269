// Package powerloss tests that changes to a host's files survive power cuts, kills
// and a full disk. Its Disk keeps only what POSIX promises, and Check tries every
// state that an interruption can leave. No program imports it.
package powerloss

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"bootlace/daemon/internal/hostfile"
)

// Entry is a file or a folder.
type Entry struct {
	Data string
	Mode fs.FileMode
}

// Folder is the Entry of a usual folder.
var Folder = Entry{Mode: fs.ModeDir | 0o755}

// inode is an Entry as programs see it, and as it was last synced.
type inode struct{ live, durable Entry }

// link is one change to a folder, which survives whole or not at all: an inode
// loses a name, gains one, or both.
type link struct {
	from, to string
	inode    int
}

func (l link) apply(names map[string]int) {
	delete(names, l.from)
	if l.to != "" {
		names[l.to] = l.inode
	}
}

func (l link) folder() string { return path.Dir(max(l.from, l.to)) }

// Disk is a hostfile.Disk in memory. A file's content and mode are durable once the
// file is synced, and a change of names once their folder is.
type Disk struct {
	inodes        []inode
	live, durable map[string]int
	unsynced      []link

	// beforeCall, unless nil, hears of each call. Its error is that call's.
	beforeCall func(call string) error
}

// NewDisk returns a disk on which all of state is durable.
func NewDisk(state State) *Disk {
	d := &Disk{live: map[string]int{}}
	for name, entry := range state {
		d.live[name] = len(d.inodes)
		d.inodes = append(d.inodes, inode{entry, entry})
	}
	d.durable = maps.Clone(d.live)
	return d
}

func (d *Disk) clone() *Disk {
	return &Disk{inodes: slices.Clone(d.inodes), live: maps.Clone(d.live), durable: maps.Clone(d.durable), unsynced: slices.Clone(d.unsynced)}
}

func (d *Disk) call(verb, name string) error {
	if d.beforeCall == nil {
		return nil
	}
	return d.beforeCall(verb + " " + name)
}

// find is a call that needs name to exist.
func (d *Disk) find(verb, name string) (int, error) {
	if err := d.call(verb, name); err != nil {
		return 0, err
	}
	number, found := d.live[name]
	if !found {
		return 0, syscall.ENOENT
	}
	return number, nil
}

func (d *Disk) change(l link) {
	l.apply(d.live)
	d.unsynced = append(d.unsynced, l)
}

func (d *Disk) add(name string, mode fs.FileMode) error {
	if _, found := d.live[path.Dir(name)]; !found {
		return syscall.ENOENT
	}
	if _, taken := d.live[name]; taken {
		return syscall.EEXIST
	}
	d.change(link{to: name, inode: len(d.inodes)})
	d.inodes = append(d.inodes, inode{Entry{Mode: mode}, Entry{Mode: mode}})
	return nil
}

// ReadFile implements hostfile.Disk.
func (d *Disk) ReadFile(name string) ([]byte, error) {
	number, err := d.find("read", name)
	if err != nil {
		return nil, err
	}
	return []byte(d.inodes[number].live.Data), nil
}

// Lstat implements hostfile.Disk. Its answer has only a mode and a time.
func (d *Disk) Lstat(name string) (fs.FileInfo, error) {
	number, err := d.find("lstat", name)
	if err != nil {
		return nil, err
	}
	return info{mode: d.inodes[number].live.Mode}, nil
}

// Create implements hostfile.Disk.
func (d *Disk) Create(name string) (hostfile.NewFile, error) {
	if err := d.call("create", name); err != nil {
		return nil, err
	}
	if err := d.add(name, 0o600); err != nil {
		return nil, err
	}
	return file{disk: d, name: name, inode: d.live[name]}, nil
}

// Mkdir implements hostfile.Disk.
func (d *Disk) Mkdir(name string, mode fs.FileMode) error {
	if _, err := d.find("mkdir", name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.add(name, fs.ModeDir|mode)
}

// Rename implements hostfile.Disk, within one folder.
func (d *Disk) Rename(from, to string) error {
	if path.Dir(from) != path.Dir(to) {
		return syscall.EXDEV
	}
	number, err := d.find("rename", from)
	if err == nil {
		d.change(link{from: from, to: to, inode: number})
	}
	return err
}

// Remove implements hostfile.Disk.
func (d *Disk) Remove(name string) error {
	_, err := d.find("remove", name)
	if err == nil {
		d.change(link{from: name})
	}
	return err
}

// RemoveAll implements hostfile.Disk, with one call for each name.
func (d *Disk) RemoveAll(dir string) error {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(d.live))) {
		if name != dir && !strings.HasPrefix(name, dir+"/") {
			continue
		}
		if err := d.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

// SyncDir implements hostfile.Disk.
func (d *Disk) SyncDir(name string) error {
	if _, err := d.find("sync", name); err != nil {
		return err
	}
	var others []link
	for _, l := range d.unsynced {
		if l.folder() == name {
			l.apply(d.durable)
		} else {
			others = append(others, l)
		}
	}
	d.unsynced = others
	return nil
}

// SyncFile makes a file's content and mode durable, but not its name.
func (d *Disk) SyncFile(name string) error {
	number, err := d.find("sync", name)
	if err == nil {
		d.inodes[number].durable = d.inodes[number].live
	}
	return err
}
