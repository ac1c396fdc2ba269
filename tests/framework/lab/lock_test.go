//go:build linux

package lab

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/tests/framework/lab/labinit"
)

type writerFunc func(text string)

func (f writerFunc) Write(text []byte) (int, error) {
	f(string(text))
	return len(text), nil
}

func TestSecondLabWaitsAndSaysForWhom(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	first, err := lockMachine(t.Context(), path, lockRecord{PID: 41, Dir: "/first"}, io.Discard)
	require.NoError(t, err)

	var message string
	second, err := lockMachine(t.Context(), path, lockRecord{PID: 42}, writerFunc(func(text string) {
		message = text
		assert.NoError(t, first.release())
	}))

	require.NoError(t, err)
	assert.Contains(t, message, "process 41, in /first")
	assert.Equal(t, 42, second.record().PID)
	assert.NoError(t, second.release())
}

func TestGivingUpTheWaitLeavesTheRunningLabAlone(t *testing.T) {
	path, cgroup := filepath.Join(t.TempDir(), "lock"), t.TempDir()
	first, err := lockMachine(t.Context(), path, lockRecord{PID: 41, Cgroups: labinit.Cgroups{{Dir: cgroup}}}, io.Discard)
	require.NoError(t, err)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err = lockMachine(ctx, path, lockRecord{PID: 42}, writerFunc(func(string) { interrupt() }))

	assert.ErrorIs(t, err, context.Canceled)
	assert.DirExists(t, cgroup)
	assert.NoError(t, first.release())
	assert.NoDirExists(t, cgroup)
}

func TestNextLabRemovesWhatAKilledOneLeft(t *testing.T) {
	path, cgroup := filepath.Join(t.TempDir(), "lock"), t.TempDir()
	killed, err := lockMachine(t.Context(), path, lockRecord{PID: 41, Cgroups: labinit.Cgroups{{Dir: cgroup}}}, io.Discard)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(cgroup, "node-1", "system.slice"), 0o755))
	require.NoError(t, killed.file.Close())

	next, err := lockMachine(t.Context(), path, lockRecord{PID: 42}, io.Discard)

	require.NoError(t, err)
	assert.NoDirExists(t, cgroup)
	assert.NoError(t, next.release())
}
