package hostfile

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"bootlace/daemon/host"
)

// backedUp returns a file to which we add a "+", and where it is.
func backedUp(root string) (BackedUp, string) {
	return BackedUp{
		Disk: host.Dir(root), Path: "file", Record: "record",
		Disown: func(changed, _, _ []byte) ([]byte, error) {
			return []byte(strings.ReplaceAll(string(changed), "+", "")), nil
		},
	}, filepath.Join(root, "file")
}

func overwrite(t require.TestingT, b BackedUp, label string) {
	state, err := b.State()
	require.NoError(t, err)
	require.NoError(t, b.Write(state, append(bytes.Clone(state.Original), bytes.Repeat([]byte("+"), len(label))...), label))
}

func names(t require.TestingT, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func modeOf(t require.TestingT, path string) fs.FileMode {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode()
}

func TestRestoreRestoresWhatTheHostLastWrote(t *testing.T) {
	tempDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		root := tempDir()
		b, path := backedUp(root)
		var hosts []byte
		label := rapid.SampledFrom([]string{"a", "bb", "ccc"})
		restore := func(t *rapid.T) {
			require.NoError(t, b.Restore())
			if hosts == nil {
				require.Empty(t, names(t, root))
				return
			}
			content, _ := Read(b.Disk, b.Path)
			require.Equal(t, string(hosts), string(content))
			require.Equal(t, []string{"file"}, names(t, root))
			require.Equal(t, fs.FileMode(0o640), modeOf(t, path))
		}
		events := map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				want := label.Draw(t, "label")
				overwrite(t, b, want)
				state, err := b.State()
				require.NoError(t, err)
				require.Equal(t, want, state.Label)
				require.Equal(t, privateMode, modeOf(t, path))
			},
			"die before the rename": func(t *rapid.T) {
				before, _ := readState(b.Disk, b.Path)
				overwrite(t, b, label.Draw(t, "label"))
				require.NoError(t, put(b.Disk, b.Path, before))
				require.NoError(t, os.WriteFile(TempOf(path), []byte("+"), 0o600))
				overwrite(t, b, label.Draw(t, "next label"))
			},
			"host replaces it": func(t *rapid.T) {
				hosts = append([]byte{}, rapid.StringMatching(`[xy]?`).Draw(t, "content")...)
				require.NoError(t, Write(b.Disk, b.Path, hosts, 0o640))
			},
			"host removes it": func(t *rapid.T) {
				hosts = nil
				require.NoError(t, Remove(b.Disk, b.Path))
			},
			"return": restore,
		}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(events))), 1, 6).Draw(t, "events") {
			events[name](t)
		}
		restore(t)
	})
}

func TestEditOfOurFileKeepsNothingOfOurs(t *testing.T) {
	b, path := backedUp(t.TempDir())
	overwrite(t, b, "a")
	require.NoError(t, os.WriteFile(path, []byte("+edit"), 0o600))
	overwrite(t, b, "bb")
	require.NoError(t, b.Restore())
	content, _ := Read(b.Disk, b.Path)
	assert.Equal(t, "edit", string(content))
}

func TestUnchangedContentIsNotWrittenAgain(t *testing.T) {
	b, path := backedUp(t.TempDir())
	overwrite(t, b, "a")
	first, err := os.Open(path) // Held open, so that its inode is not used again.
	require.NoError(t, err)
	defer first.Close()
	overwrite(t, b, "a")
	before, _ := first.Stat()
	after, _ := os.Stat(path)
	assert.True(t, os.SameFile(before, after))
}

func TestRestoreCommandsDoWhatRestoreDoes(t *testing.T) {
	for _, original := range [][]byte{nil, []byte("host")} {
		b, _ := backedUp(t.TempDir())
		require.NoError(t, put(b.Disk, b.Path, State{Original: original, mode: 0o644}))
		before := names(t, b.Disk.Path("/"))
		overwrite(t, b, "a")
		commands, err := b.RestoreCommands()
		require.NoError(t, err)
		for _, argv := range commands {
			command := exec.Command(argv[0], argv[1:]...)
			command.Dir = b.Disk.Path("/")
			require.NoError(t, command.Run())
		}
		content, _ := Read(b.Disk, b.Path)
		assert.Equal(t, original, content)
		assert.Equal(t, before, names(t, b.Disk.Path("/")))
	}
}

func TestLinkIsNotBackedUp(t *testing.T) {
	b, path := backedUp(t.TempDir())
	require.NoError(t, os.Symlink("elsewhere", path))
	_, err := b.State()
	assert.ErrorContains(t, err, "not a regular file")
	assert.NoError(t, b.Restore())
	assert.Equal(t, []string{"file"}, names(t, b.Disk.Path("/")))
}
