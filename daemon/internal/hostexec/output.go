package hostexec

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
)

// These bound what a command can make the daemon hold.
const (
	// maxOutput is well above the largest auth file, which is read through a command too.
	maxOutput = 4 << 20
	// maxErrors is how much of the end of stderr is read. The cause comes last.
	maxErrors = 64 << 10
)

// readOutput returns all of a file, or refuses it.
func (s Slot) readOutput(extension string) ([]byte, error) {
	data, size, err := s.readEnd(extension, maxOutput)
	if size > maxOutput {
		return nil, fmt.Errorf("the command's output has %d bytes, and the limit is %d", size, maxOutput)
	}
	return data, err
}

// readErrors returns the last whole lines of stderr. A part of a line could begin
// within a password, whose rest would no longer be recognized and hidden.
func (s Slot) readErrors() (string, error) {
	data, size, err := s.readEnd("err", maxErrors+1)
	if err != nil || size <= maxErrors {
		return string(data), err
	}
	if _, lines, _ := bytes.Cut(data, []byte("\n")); len(bytes.TrimSpace(lines)) > 0 {
		return string(lines), nil
	}
	return fmt.Sprintf("the command's error text has %d bytes, and no whole line within the limit of %d", size, maxErrors), nil
}

// readEnd takes a missing file for an empty one.
func (s Slot) readEnd(extension string, limit int64) (data []byte, size int64, err error) {
	data, size, err = s.Host.Disk().ReadEnd(s.file(extension), limit)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return data, size, err
}
