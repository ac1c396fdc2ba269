package sandbox

import (
	"fmt"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
)

// Log is a file that one part of the sandbox writes, across its restarts.
type Log struct{ Path string }

// String returns all that was logged.
func (l *Log) String() string {
	text, _ := os.ReadFile(l.Path)
	return string(text)
}

// printf appends a line. One that comes after the sandbox's folder is gone is dropped.
func (l *Log) printf(format string, args ...any) {
	file, err := os.OpenFile(l.Path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return
	}
	defer file.Close()
	fmt.Fprintf(file, "%s %s\n", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (l *Log) logger(verbosity int) logr.Logger {
	return funcr.New(func(_, line string) { l.printf("%s", line) }, funcr.Options{Verbosity: verbosity})
}
