package hostfile

import (
	"fmt"
	"io/fs"
	"path"
)

// CopyCommands returns commands that do Write's work on the host, with the content of source.
func CopyCommands(source, target string, mode fs.FileMode) [][]string {
	temp := TempOf(target)
	return [][]string{
		{"install", "-m", fmt.Sprintf("%o", mode), source, temp},
		{"sync", temp},
		{"mv", "-f", temp, target},
		{"sync", path.Dir(target)},
	}
}

// RemoveCommands returns commands that do Remove's work on the host.
func RemoveCommands(target string) [][]string {
	return [][]string{{"rm", "-f", TempOf(target), target}, {"sync", path.Dir(target)}}
}
