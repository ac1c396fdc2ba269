package agent_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/agent"
	"bootlace/daemon/host"
)

const hostAuth = `{"auths":{"host.example":{"auth":"not base64!"}},"unknown":1}`

func TestHostsOwnCredentialsStayUsable(t *testing.T) {
	t.Parallel()
	for _, path := range []string{authFile, "/etc/ostree/auth.json", "/usr/lib/ostree/auth.json"} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{})
			require.NoError(t, r.host.WriteFile("/usr/lib/ostree/auth.json", []byte(`{"auths":{"hidden.example":{}}}`)))
			require.NoError(t, r.host.WriteFile(path, []byte(hostAuth)))
			r.stage(push(t, version2))

			assert.Contains(t, r.auth(), "not base64!")
			assert.Contains(t, r.auth(), `"unknown"`)
			assert.NotContains(t, r.auth(), "hidden.example", "bootc uses only the first file")
			info, err := os.Stat(filepath.Join(r.host.Root(), authFile))
			require.NoError(t, err)
			assert.Equal(t, os.FileMode(0o600), info.Mode())
			r.leave()
		})
	}
}

func TestLaggingVolumeErasesNothingAndHoldsTheDownload(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.join()
	before, file := r.await(idle, healthy).PullSecretHash, r.auth()
	require.NotEmpty(t, before)

	rotated := append(login(password), '\n')
	r.mount(pullsecret.MountPath, "another_key", nil)
	r.edit(func(s *spec) { s.PullSecretHash = pullsecret.Hash(rotated) })
	r.want(push(t, version2))
	assert.Equal(t, before, r.await(staging, healthy).PullSecretHash)
	assert.Equal(t, file, r.auth())
	assert.Zero(t, r.downloads())

	r.mount(pullsecret.MountPath, pullsecret.Key(source), rotated)
	assert.Equal(t, pullsecret.Hash(rotated), r.await(staged, healthy).PullSecretHash)
}

func TestWrongPasswordIsNamedButNotShown(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.join()
	use := func(password string) {
		r.edit(func(s *spec) { s.PullSecretHash = pullsecret.Hash(login(password)) })
		r.mount(pullsecret.MountPath, pullsecret.Key(source), login(password))
	}
	use("battery-staple")
	r.want(push(t, version2))
	message := problem(r.await(staging, v1alpha1.ReasonStagingFailed))
	assert.Regexp(t, "^The registry refused the credentials: ", message)
	assert.NotContains(t, message, "battery-staple")

	use(password)
	r.await(staged, healthy)
}

func TestAuthFileIsRepairedAndRevoked(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.join()
	r.await(idle, healthy)
	ours := r.auth()
	require.NoError(t, os.Remove(filepath.Join(r.host.Root(), authFile)))
	r.eventually("it is back", func() bool { return r.auth() == ours })

	r.edit(func(s *spec) { s.PullSecretHash = "" })
	assert.Empty(t, r.await(idle, healthy).PullSecretHash)
	assert.NoFileExists(t, filepath.Join(r.host.Root(), authFile))
}

func TestDamagedHostFileIsReportedAndKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	require.NoError(t, r.host.WriteFile(authFile, []byte("{hunter2")))
	r.join()
	r.want(push(t, version2))
	message := problem(r.await(staging, v1alpha1.ReasonCredentialsError))
	assert.Contains(t, message, authFile)
	assert.NotContains(t, message, "hunter2")
	assert.Zero(t, r.downloads())
	r.leave()
}

// schedule is a host that only notes what it is asked to run later.
type schedule struct {
	host.Host
	commands []string
}

func (s *schedule) Schedule(_ context.Context, _, _ string, _ time.Duration, commands [][]string) error {
	for _, argv := range commands {
		s.commands = append(s.commands, strings.Join(argv, " "))
	}
	return nil
}

func (r *rig) undoCommands() []string {
	config, scheduled := r.config, &schedule{Host: r.config.Host}
	config.Host = scheduled
	require.NoError(r.t, agent.ScheduleUndo(r.t.Context(), config))
	return scheduled.commands
}

func TestUndoIsScheduledOnlyForOurOwnFile(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.stopDaemon()
	assert.Empty(t, r.undoCommands())

	r.startDaemon(nil)
	r.join()
	r.await(idle, healthy)
	r.stopDaemon()
	assert.Equal(t, []string{"rm -f /run/ostree/auth.json /run/bootlace/auth.undo"}, r.undoCommands())
}

func TestRunNeedsAMountedHost(t *testing.T) {
	t.Parallel()
	err := agent.Run(t.Context(), nil, agent.Config{Host: mounts{disk: host.Dir(t.TempDir())}})
	assert.ErrorContains(t, err, "no host is mounted")
}
