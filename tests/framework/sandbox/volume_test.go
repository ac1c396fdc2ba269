package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAVolumeChangesByOneSwapOfItsDataLink(t *testing.T) {
	dir := t.TempDir()
	current := func() string {
		target, err := os.Readlink(filepath.Join(dir, dataLink))
		require.NoError(t, err)
		return target
	}
	require.NoError(t, project(dir, map[string]string{"kept": "1", "dropped": "2"}))
	first := current()

	require.NoError(t, project(dir, map[string]string{"kept": "1", "dropped": "2"}))
	assert.Equal(t, first, current(), "nothing changed")

	require.NoError(t, project(dir, map[string]string{"kept": "3", "added": "4"}))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	assert.ElementsMatch(t, []string{dataLink, current(), "kept", "added"}, names)
	content, err := os.ReadFile(filepath.Join(dir, "kept"))
	require.NoError(t, err)
	assert.Equal(t, "3", string(content))
}
