package hostexec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// These bound what a command can make the daemon hold.
const (
	// maxOutput is well above the largest auth file, which is read through a command too.
	maxOutput = 4 << 20
	// maxErrors is how much of the end of stderr is read. The cause comes last.
	maxErrors = 64 << 10
)

// readOutput returns all of a file, or refuses it.
func readOutput(path string) ([]byte, error) {
	data, size, err := readEnd(path, maxOutput)
	if size > maxOutput {
		return nil, fmt.Errorf("the command's output has %d bytes, and the limit is %d", size, maxOutput)
	}
	return data, err
}

// readErrors returns a file's last whole lines. A part of a line could begin
// within a password, whose rest would no longer be recognized and hidden.
func readErrors(path string) (string, error) {
	data, size, err := readEnd(path, maxErrors+1)
	if err != nil || size <= maxErrors {
		return string(data), err
	}
	if _, lines, _ := bytes.Cut(data, []byte("\n")); len(bytes.TrimSpace(lines)) > 0 {
		return string(lines), nil
	}
	return fmt.Sprintf("the command's error text has %d bytes, and no whole line within the limit of %d", size, maxErrors), nil
}

// readEnd returns at most limit bytes from the end of a file, and its whole size. A missing file is empty.
func readEnd(path string, limit int64) (data []byte, size int64, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	size = info.Size()
	data = make([]byte, min(size, limit))
	n, err := file.ReadAt(data, size-int64(len(data)))
	if errors.Is(err, io.EOF) { // The file of progress is rewritten all the time.
		err = nil
	}
	return data[:n], size, err
}
