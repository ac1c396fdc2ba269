package systemd

import (
	"os"
	"path/filepath"
	"testing"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
)

// What needs a real systemd is tested in the lab.

func TestNewNeedsAMountedHost(t *testing.T) {
	root := t.TempDir()
	for _, path := range []string{root, filepath.Join(root, "missing")} {
		_, err := New(path)
		assert.ErrorContains(t, err, "no host is mounted")
	}
}

func TestHostWithoutASocketIsAnError(t *testing.T) {
	root := t.TempDir()
	for _, path := range []string{socketPath, bootIDPath} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(path)), 0o755))
	}
	require.NoError(t, os.WriteFile(filepath.Join(root, bootIDPath), []byte("id\n"), 0o644))
	h, err := New(root)
	require.NoError(t, err)
	_, err = h.Boot(t.Context())
	assert.ErrorContains(t, err, filepath.Join(root, socketPath))
}

func TestUnitStates(t *testing.T) {
	running, ended := decide.Unit{Exists: true, Active: true}, decide.Unit{Exists: true}
	for _, test := range []struct {
		load, active, sub, job string
		want                   decide.Unit
	}{
		{"not-found", "inactive", "dead", "", decide.Unit{}},
		{"loaded", "inactive", "dead", "start", running},
		{"loaded", "activating", "start", "start", running},
		{"loaded", "active", "running", "", running},
		{"loaded", "deactivating", "stop-sigterm", "", running},
		{"loaded", "active", "waiting", "", running},
		{"loaded", "active", "exited", "", ended},
		{"loaded", "failed", "failed", "", ended},
		{"not-found", "failed", "failed", "", ended},
		{"masked", "inactive", "dead", "", decide.Unit{Exists: true, Masked: true}},
	} {
		got := unitOf(sd.UnitStatus{LoadState: test.load, ActiveState: test.active, SubState: test.sub, JobType: test.job})
		assert.Equal(t, test.want, got, "%+v", test)
	}
}

func TestArgumentsStayText(t *testing.T) {
	assert.Equal(t, sd.PropExecStart([]string{"cat", "a $$HOME $${b}"}, false), execStart([]string{"cat", "a $HOME ${b}"}))
}

func TestSystemdExecutesTheProgramItselfWithOldProperties(t *testing.T) {
	command := host.Command{
		Argv: []string{"bootc", "switch"}, EnvFile: "/env", Stdout: "/out", Stderr: "/err", Progress: host.Progress{Pipe: "/pipe", LastLine: "/last"},
	}
	properties := propertiesOf(command)
	assert.Contains(t, properties, execStart(command.Argv), "behind a shell, bootc is not install_t")
	inSystemd240 := []string{
		"Description", "Type", "RemainAfterExit", "ExecStart", "Environment", "EnvironmentFiles", "UMask", "StandardOutputFile", "StandardErrorFile",
	}
	for _, property := range properties {
		assert.Contains(t, inSystemd240, property.Name)
	}
}

func TestOnlyABlockOnShutdownIsInTheWay(t *testing.T) {
	assert.Equal(t, "apt (upgrading), backup (unfinished)", blockerOf([]inhibitor{
		{What: "shutdown", Who: "kubelet", Why: "stopping pods", Mode: "delay"},
		{What: "sleep:shutdown", Who: "backup", Why: "unfinished", Mode: "block"},
		{What: "shutdown", Who: "apt", Why: "upgrading", Mode: "block-weak"},
		{What: "sleep:idle", Who: "player", Why: "playing", Mode: "block"},
	}))
}
