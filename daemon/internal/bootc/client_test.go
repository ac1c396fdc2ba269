package bootc

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostexec"
	"bootlace/tests/framework/fakenode/memdisk"
)

// These tests cover hosts that the fake bootc does not model: the composefs backend,
// and a new bootc beside an old ostree.

// scriptedHost has a bootc with every flag, and no ostree.
type scriptedHost struct {
	host.Host
	disk *memdisk.Disk
	unit decide.Unit
	ran  []string
}

func (h *scriptedHost) Launch(_ context.Context, c host.Command) error {
	h.ran = append(h.ran, strings.Join(c.Argv, " "))
	h.unit = decide.Unit{Exists: true, Exit: &decide.Exit{}}
	if c.Argv[0] != "bootc" {
		h.unit.Exit.Status = host.ExitNotFound
	}
	return h.disk.WriteFile(c.Stdout, []byte("--download-only --soft-reboot"))
}

func (h *scriptedHost) Disk() host.Disk { return h.disk }

func (h *scriptedHost) Unit(context.Context, string) (decide.Unit, error) { return h.unit, nil }

func (h *scriptedHost) Remove(context.Context, string) error {
	h.unit = decide.Unit{}
	return nil
}

func probe(t *testing.T, status decide.BootcStatus) (Client, decide.BootcFeatures, *scriptedHost) {
	h := &scriptedHost{disk: memdisk.New(nil)}
	client := Client{Commands: hostexec.Slot{Host: h, Name: "test"}, Env: func() []string { return nil }}
	features, err := client.Probe(t.Context(), status)
	require.NoError(t, err)
	h.ran = nil
	return client, features, h
}

func TestComposefs(t *testing.T) {
	status := decide.BootcStatus{Booted: &decide.BootcEntry{ComposefsVerity: "aa"}, Staged: &decide.BootcEntry{ComposefsVerity: "bb"}}
	client, features, h := probe(t, status)
	assert.Equal(t, decide.BootcFeatures{SwitchLocked: true, ShowsLock: true}, features)
	require.NoError(t, client.Unlock(t.Context(), features))
	require.NoError(t, client.Discard(t.Context(), status))
	assert.Equal(t, []string{"bootc upgrade --from-downloaded", "bootc delete-deployment bb"}, h.ran)
}

func TestLockWithoutOstree(t *testing.T) {
	client, features, h := probe(t, decide.BootcStatus{Booted: &decide.BootcEntry{}})
	require.True(t, features.CanLockStaged())
	require.NoError(t, client.Lock(t.Context(), features))
	assert.Equal(t, []string{"bootc upgrade --quiet --download-only"}, h.ran)
}

func TestNothingIsUndoneThatIsNotThere(t *testing.T) {
	status := decide.BootcStatus{Booted: &decide.BootcEntry{}, Rollback: &decide.BootcEntry{}}
	client, _, h := probe(t, status)
	require.NoError(t, client.Discard(t.Context(), status))
	require.NoError(t, client.UnqueueRollback(t.Context(), status))
	assert.Empty(t, h.ran)
}
