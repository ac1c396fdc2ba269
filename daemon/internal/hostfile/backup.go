package hostfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"

	"bootlace/daemon/host"
)

const privateMode fs.FileMode = 0o600

// BackedUp is a host's file that is backed up, and holds our content for a while.
// Its undo record is written first, so Restore works after any crash.
type BackedUp struct {
	Disk host.Disk
	Path string
	// Record is the undo record. The host's own file is kept beside it.
	Record string
	// Disown takes our part out of a file that someone else has changed since we
	// wrote it. The result becomes the host's own file. In original and in the
	// result, nil is no file.
	Disown func(changed, written, original []byte) ([]byte, error)
}

// State is whose content a BackedUp file holds.
type State struct {
	// Original is what the file would hold without us: nil if it would not exist.
	Original []byte
	// Label is the one given to Write, if the file still holds what that wrote.
	Label string

	current *version // nil unless the file is ours
	edited  []byte   // the file, if it has both someone's changes and a part of ours
	mode    fs.FileMode
}

// undoRecord lists what the file may hold that is ours: the latest write, last,
// and what that replaced, in case the latest was cut short.
type undoRecord struct {
	Versions []version `json:"versions"`
}

type version struct {
	Label string `json:"label"`
	Data  []byte `json:"data"`
}

// State reads the file and its record.
func (b BackedUp) State() (State, error) {
	file, err := readState(b.Disk, b.Path)
	if err != nil {
		return State{}, err
	}
	record, err := b.readRecord()
	if err != nil || len(record.Versions) == 0 || file.Original == nil {
		return file, err
	}
	backup, err := readState(b.Disk, b.backupPath())
	if err != nil {
		return State{}, err
	}
	for _, written := range slices.Backward(record.Versions) {
		if bytes.Equal(written.Data, file.Original) {
			backup.Label, backup.current = written.Label, &written
			return backup, nil
		}
	}
	if backup.Original != nil && bytes.Equal(backup.Original, file.Original) {
		return file, nil
	}
	changed := file.Original
	for _, written := range slices.Backward(record.Versions) {
		if file.Original, err = b.Disown(file.Original, written.Data, backup.Original); err != nil {
			return State{}, err
		}
	}
	if !bytes.Equal(changed, file.Original) {
		file.edited = changed
	}
	return file, nil
}

// Write puts data in the file, for root alone to read. from is the State that
// data was made from. It writes nothing if all is as it should be.
func (b BackedUp) Write(from State, data []byte, label string) error {
	record := undoRecord{Versions: []version{{Label: label, Data: data}}}
	if from.current == nil {
		if err := put(b.Disk, b.backupPath(), from); err != nil {
			return err
		}
		if from.edited != nil {
			// Until it is replaced, the record must tell our old part from the host's own.
			record.Versions = []version{{Data: from.edited}, record.Versions[0]}
		}
	} else {
		if from.Label == label && bytes.Equal(from.current.Data, data) {
			return nil
		}
		record.Versions = []version{*from.current, record.Versions[0]}
	}
	encoded, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := Write(b.Disk, b.Record, encoded, privateMode); err != nil {
		return err
	}
	return Write(b.Disk, b.Path, data, privateMode)
}

// Restore gives the file back as the host would have it, and removes the backup. It
// does not touch a file that has no backup.
func (b BackedUp) Restore() error {
	record, err := b.readRecord()
	if err != nil {
		return err
	}
	if len(record.Versions) > 0 {
		state, err := b.State()
		if err != nil {
			return err
		}
		if err := put(b.Disk, b.Path, state); err != nil {
			return err
		}
	}
	if err := Remove(b.Disk, b.Record); err != nil {
		return err
	}
	return Remove(b.Disk, b.backupPath())
}

// Recover is the function Recover, for the file and its record.
func (b BackedUp) Recover() error {
	return Recover(b.Disk, b.backupPath(), b.Record, b.Path)
}

// RestoreCommands returns commands that do Restore's work on the host, for when no
// daemon is left. There are none unless the file holds our content.
func (b BackedUp) RestoreCommands() ([][]string, error) {
	state, err := b.State()
	switch {
	case err != nil || state.current == nil:
		return nil, err
	case state.Original == nil:
		return [][]string{{"rm", "-f", b.Path, b.Record}}, nil
	default:
		// The backup goes last: a record without it says that all entries are ours.
		return append(CopyCommands(b.backupPath(), b.Path, state.mode), []string{"rm", "-f", b.Record, b.backupPath()}), nil
	}
}

func (b BackedUp) backupPath() string { return b.Record + ".original" }

func (b BackedUp) readRecord() (undoRecord, error) {
	var record undoRecord
	data, err := Read(b.Disk, b.Record)
	if err != nil || data == nil {
		return record, err
	}
	if json.Unmarshal(data, &record) != nil {
		// The parser's message could quote the content.
		return undoRecord{}, fmt.Errorf("the undo record %s is damaged", b.Record)
	}
	return record, nil
}

// readState takes a file for the host's own.
func readState(disk host.Disk, path string) (State, error) {
	info, err := disk.Lstat(path)
	if err != nil {
		return State{}, ignoreMissing(err)
	}
	if !info.Mode().IsRegular() {
		// A link would be followed in the pod's file tree, and could not be put back.
		return State{}, fmt.Errorf("%s is not a regular file", disk.Path(path))
	}
	data, err := Read(disk, path)
	return State{Original: data, mode: info.Mode().Perm()}, err
}

// put makes path hold the host's own content, or not exist if there is none.
func put(disk host.Disk, path string, state State) error {
	if state.Original == nil {
		return Remove(disk, path)
	}
	return Write(disk, path, state.Original, state.mode)
}
