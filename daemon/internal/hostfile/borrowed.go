package hostfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
)

const privateMode fs.FileMode = 0o600

// Borrowed is a file of the host's that holds our content for a while. Its undo
// record is written first, so Return works after any crash.
type Borrowed struct {
	Files Files
	// Root is where the host is mounted. Path and Record are as the host names them.
	Root, Path string
	// Record is the undo record. The host's own file is kept beside it.
	Record string
	// Disown takes our part out of a file that someone else has changed since we
	// wrote it. The result becomes the host's own file. In original and in the
	// result, nil is no file.
	Disown func(changed, written, original []byte) ([]byte, error)
}

// State is whose content a Borrowed file holds.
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
func (b Borrowed) State() (State, error) {
	file, err := b.Files.readState(b.local(b.Path))
	if err != nil {
		return State{}, err
	}
	record, err := b.readRecord()
	if err != nil || len(record.Versions) == 0 || file.Original == nil {
		return file, err
	}
	kept, err := b.Files.readState(b.local(b.keptPath()))
	if err != nil {
		return State{}, err
	}
	for _, written := range slices.Backward(record.Versions) {
		if bytes.Equal(written.Data, file.Original) {
			kept.Label, kept.current = written.Label, &written
			return kept, nil
		}
	}
	if kept.Original != nil && bytes.Equal(kept.Original, file.Original) {
		return file, nil
	}
	changed := file.Original
	for _, written := range slices.Backward(record.Versions) {
		if file.Original, err = b.Disown(file.Original, written.Data, kept.Original); err != nil {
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
func (b Borrowed) Write(from State, data []byte, label string) error {
	record := undoRecord{Versions: []version{{Label: label, Data: data}}}
	if from.current == nil {
		if err := b.Files.put(b.local(b.keptPath()), from); err != nil {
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
	if err := b.Files.Write(b.local(b.Record), encoded, privateMode); err != nil {
		return err
	}
	return b.Files.Write(b.local(b.Path), data, privateMode)
}

// Return gives the file back as the host would have it, and forgets the loan. It
// does not touch a file that is not borrowed.
func (b Borrowed) Return() error {
	record, err := b.readRecord()
	if err != nil {
		return err
	}
	if len(record.Versions) > 0 {
		state, err := b.State()
		if err != nil {
			return err
		}
		if err := b.Files.put(b.local(b.Path), state); err != nil {
			return err
		}
	}
	if err := b.Files.Remove(b.local(b.Record)); err != nil {
		return err
	}
	return b.Files.Remove(b.local(b.keptPath()))
}

// Recover is Files.Recover for the file and its record.
func (b Borrowed) Recover() error {
	return b.Files.Recover(b.local(b.keptPath()), b.local(b.Record), b.local(b.Path))
}

// ReturnCommands returns commands that do Return's work on the host, for when no
// daemon is left. There are none unless the file holds our content.
func (b Borrowed) ReturnCommands() ([][]string, error) {
	state, err := b.State()
	switch {
	case err != nil || state.current == nil:
		return nil, err
	case state.Original == nil:
		return [][]string{{"rm", "-f", b.Path, b.Record}}, nil
	default:
		// The kept file goes last: a record without it says that all entries are ours.
		return append(CopyCommands(b.keptPath(), b.Path, state.mode), []string{"rm", "-f", b.Record, b.keptPath()}), nil
	}
}

func (b Borrowed) keptPath() string { return b.Record + ".original" }

func (b Borrowed) local(path string) string { return filepath.Join(b.Root, path) }

func (b Borrowed) readRecord() (undoRecord, error) {
	var record undoRecord
	data, err := b.Files.Read(b.local(b.Record))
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
func (f Files) readState(path string) (State, error) {
	info, err := f.Lstat(path)
	if err != nil {
		return State{}, ignoreMissing(err)
	}
	if !info.Mode().IsRegular() {
		// A link would be followed in the pod's file tree, and could not be put back.
		return State{}, fmt.Errorf("%s is not a regular file", path)
	}
	data, err := f.Read(path)
	return State{Original: data, mode: info.Mode().Perm()}, err
}

// put makes path hold the host's own content, or not exist if there is none.
func (f Files) put(path string, state State) error {
	if state.Original == nil {
		return f.Remove(path)
	}
	return f.Write(path, state.Original, state.mode)
}
