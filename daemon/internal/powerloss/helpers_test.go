// Package powerloss_test tests that the daemon's changes to a host's files survive
// power cuts, kills and a full disk.
package powerloss_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bootlace/daemon/internal/hostfile"
	"bootlace/tests/framework/fakenode/memdisk"
)

type (
	state = memdisk.State
	entry = memdisk.Entry
)

// logins has a password for each registry.
type logins map[string]string

type authFile struct {
	Auths map[string]authEntry `json:"auths"`
}

type authEntry struct {
	Auth string `json:"auth"`
}

func auth(password string) string { return base64.StdEncoding.EncodeToString([]byte("u:" + password)) }

func (l logins) parsed() authFile {
	file := authFile{Auths: map[string]authEntry{}}
	for registry, password := range l {
		file.Auths[registry] = authEntry{auth(password)}
	}
	return file
}

// file is laid out as the daemon would not, so that a restored file shows whether it is the original.
func (l logins) file() entry {
	data, _ := json.Marshal(l.parsed())
	return entry{Data: " " + string(data), Mode: 0o640}
}

func (l logins) with(others logins) logins {
	all := logins{}
	maps.Copy(all, l)
	maps.Copy(all, others)
	return all
}

func (l logins) areIn(file entry) bool {
	var found authFile
	return json.Unmarshal([]byte(file.Data), &found) == nil && maps.Equal(found.Auths, l.parsed().Auths)
}

// The administrator's logins, and ours. Both have one for the same registry.
var (
	admins = logins{"own.example": "own", "both.example": "displaced"}
	added  = logins{"added.example": "added"}
	first  = logins{"both.example": "first", "first.example": "first"}
	second = logins{"both.example": "second", "second.example": "second"}
)

// hostWith returns a disk with these folders and files. The zero entry is no file.
func hostWith(files state, folders ...string) state {
	all := state{"/": memdisk.Folder}
	for _, folder := range folders {
		for ; folder != "/"; folder = path.Dir(folder) {
			all[folder] = memdisk.Folder
		}
	}
	return changed(all, files)
}

func changed(before, files state) state {
	after := maps.Clone(before)
	maps.Copy(after, files)
	maps.DeleteFunc(after, func(_ string, e entry) bool { return e == entry{} })
	return after
}

// reach returns the state after a change that nothing interrupts.
func reach(t *testing.T, before state, goal memdisk.Goal) state {
	t.Helper()
	disk := memdisk.New(before)
	require.NoError(t, goal.Start(disk)())
	require.NoError(t, goal.Reached(disk.Live()))
	return disk.Live()
}

func check(t *testing.T, scenario memdisk.Scenario) {
	t.Helper()
	coverage, err := memdisk.Check(scenario)
	require.NoError(t, err)
	require.Greater(t, coverage.States, 1, "nothing was changed")
	t.Logf("%s: %d calls, %d states", scenario.Change.Name, coverage.Calls, coverage.States)
}

func exactly(want state) func(state) error {
	return func(got state) error {
		if !maps.Equal(got, want) {
			return fmt.Errorf("the host should hold%v\nand no more", want)
		}
		return nil
	}
}

// oldOrNew requires that a file is as it was before, or as it is after one of the goals.
func oldOrNew(t *testing.T, before state, goals []memdisk.Goal, names ...string) func(state) error {
	t.Helper()
	ends := []state{before}
	for _, goal := range goals {
		ends = append(ends, reach(t, before, goal))
	}
	return func(got state) error {
		for _, name := range names {
			if !slices.ContainsFunc(ends, func(end state) bool { return end[name] == got[name] }) {
				return fmt.Errorf("%s is neither old nor new", name)
			}
		}
		return nil
	}
}

// holds requires that a private file has exactly these logins, and that no temporary file or handover is left.
func holds(name string, want logins) func(state) error {
	return func(got state) error {
		if !want.areIn(got[name]) || got[name].Mode != 0o600 {
			return fmt.Errorf("%s should be private and hold %v", name, want)
		}
		for other := range got {
			if hostfile.IsTemp(other) || strings.Contains(other, "handover") {
				return fmt.Errorf("%s is left behind", other)
			}
		}
		return nil
	}
}
