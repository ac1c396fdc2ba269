package memdisk

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatIsNotSyncedSurvivesIndependently(t *testing.T) {
	old := Entry{Data: "old", Mode: 0o600}
	disk := New(State{"/old": old})
	file, err := disk.Create("/new")
	require.NoError(t, err)
	_, err = file.Write([]byte("ab"))
	require.NoError(t, errors.Join(err, disk.Remove("/old")))

	want := []State{{"/": Folder}, {"/": Folder, "/old": old}}
	for _, data := range []string{"", "a", "\x00\x00", "ab"} {
		created := Entry{Data: data, Mode: 0o600}
		want = append(want, State{"/": Folder, "/new": created}, State{"/": Folder, "/old": old, "/new": created})
	}
	assert.ElementsMatch(t, want, disk.Survivors())
}
