package hostfile

import (
	"fmt"
	"io/fs"
	"path"
)

// CopyCommands returns commands that do Write's work on the host, with the content of source.
func CopyCommands(source, target string, mode fs.FileMode) [][]string {
	draft := DraftOf(target)
	return [][]string{
		{"install", "-m", fmt.Sprintf("%o", mode), source, draft},
		{"sync", draft},
		{"mv", "-f", draft, target},
		{"sync", path.Dir(target)},
	}
}

// RemoveCommands returns commands that do Remove's work on the host.
func RemoveCommands(target string) [][]string {
	return [][]string{{"rm", "-f", DraftOf(target), target}, {"sync", path.Dir(target)}}
}
