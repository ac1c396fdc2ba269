package systemd

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOnlyTheTypeOfALabelChanges(t *testing.T) {
	for label, want := range map[string]string{
		"system_u:object_r:container_var_run_t:s0\x00": "system_u:object_r:init_var_run_t:s0\x00",
		"system_u:object_r:var_run_t:s0-s0:c0.c1023":   "system_u:object_r:init_var_run_t:s0-s0:c0.c1023",
		"system_u:object_r:var_run_t":                  "system_u:object_r:init_var_run_t",
		"unlabeled":                                    "unlabeled",
	} {
		assert.Equal(t, want, withType(label, systemdFileType))
	}
}

func TestTheKubeletsFolderIsLabelledForSystemd(t *testing.T) {
	dir := t.TempDir()
	if err := unix.Setxattr(dir, labelAttribute, []byte("system_u:object_r:container_var_run_t:s0"), 0); err != nil {
		t.Skipf("setting a label needs root: %v", err)
	}
	require.NoError(t, labelForSystemd(dir))
	label := make([]byte, 100)
	size, err := unix.Getxattr(dir, labelAttribute, label)
	require.NoError(t, err)
	assert.Contains(t, string(label[:size]), "system_u:object_r:init_var_run_t:s0")
}
