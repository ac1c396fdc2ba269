package bootc

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostexec"
)

// These tests cover hosts that the stand-in does not model: the composefs backend,
// and a new bootc beside an old ostree.

// scriptedHost has a bootc with every flag, and no ostree.
type scriptedHost struct {
	host.Host
	root string
	unit host.Unit
	ran  []string
}

func (h *scriptedHost) Launch(_ context.Context, c host.Command) error {
	h.ran = append(h.ran, strings.Join(c.Argv, " "))
	h.unit = host.Unit{Exists: true, Exit: &host.Exit{}}
	if c.Argv[0] != "bootc" {
		h.unit.Exit.Status = host.ExitNotFound
	}
	return os.WriteFile(filepath.Join(h.root, c.Stdout), []byte("--download-only --soft-reboot"), 0o600)
}

func (h *scriptedHost) Unit(context.Context, string) (host.Unit, error) { return h.unit, nil }

func (h *scriptedHost) Remove(context.Context, string) error {
	h.unit = host.Unit{}
	return nil
}

func probe(t *testing.T, status Status) (Client, Features, *scriptedHost) {
	h := &scriptedHost{root: t.TempDir()}
	require.NoError(t, os.MkdirAll(filepath.Join(h.root, host.RunDir), 0o755))
	client := Client{Commands: hostexec.Slot{Host: h, Root: h.root, Name: "test"}, Env: func() []string { return nil }}
	features, err := client.Probe(t.Context(), status)
	require.NoError(t, err)
	h.ran = nil
	return client, features, h
}

func TestComposefs(t *testing.T) {
	status := Status{Booted: &Entry{ComposefsVerity: "aa"}, Staged: &Entry{ComposefsVerity: "bb"}}
	client, features, h := probe(t, status)
	assert.Equal(t, Features{SwitchLocked: true, ShowsLock: true}, features)
	require.NoError(t, client.Unlock(t.Context(), features))
	require.NoError(t, client.Discard(t.Context(), status))
	assert.Equal(t, []string{"bootc upgrade --from-downloaded", "bootc delete-deployment bb"}, h.ran)
}

func TestLockWithoutOstree(t *testing.T) {
	client, features, h := probe(t, Status{Booted: &Entry{}})
	require.True(t, features.CanLockStaged())
	require.NoError(t, client.Lock(t.Context(), features))
	assert.Equal(t, []string{"bootc upgrade --quiet --download-only"}, h.ran)
}

func TestNothingIsUndoneThatIsNotThere(t *testing.T) {
	status := Status{Booted: &Entry{}, Rollback: &Entry{}}
	client, _, h := probe(t, status)
	require.NoError(t, client.Discard(t.Context(), status))
	require.NoError(t, client.UnqueueRollback(t.Context(), status))
	assert.Empty(t, h.ran)
}
