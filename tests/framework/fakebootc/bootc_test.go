package fakebootc

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatAHardRebootBoots(t *testing.T) {
	const (
		stage = "bootc switch " + imageV2
		lock  = "ostree admin lock-finalization"
	)
	for name, c := range map[string]struct {
		release Release
		lines   []string
		boots   string
	}{
		"a stage":                       {lines: []string{stage}, boots: imageV2},
		"locked by upgrade":             {lines: []string{stage, "bootc upgrade --download-only"}, boots: InitialImage},
		"locked by switch":              {ReleaseSwitchLock, []string{stage + " --download-only"}, InitialImage},
		"locked by ostree":              {ReleaseOstreeLock, []string{stage, lock, lock}, InitialImage},
		"unlocked by ostree":            {ReleaseOstreeLock, []string{stage, lock, lock + " --unlock"}, imageV2},
		"unlocked from downloaded":      {lines: []string{stage, lock, "bootc upgrade --from-downloaded"}, boots: imageV2},
		"unlocked by a plain upgrade":   {lines: []string{stage, lock, "bootc upgrade"}, boots: imageV2},
		"the same switch keeps a lock":  {lines: []string{stage, lock, stage}, boots: InitialImage},
		"the same switch does not lock": {ReleaseSwitchLock, []string{stage, stage + " --download-only"}, imageV2},
		"another switch is unlocked":    {lines: []string{stage, lock, "bootc switch " + imageIndex}, boots: imageIndex},
		"undeployed":                    {lines: []string{stage, "ostree admin undeploy 0"}, boots: InitialImage},
		"failed finalization":           {lines: []string{"bootc switch registry.example/os@sha256:falls-back"}, boots: InitialImage},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, Setup{Release: c.release})
			for _, line := range c.lines {
				m.run(line)
			}
			assert.Equal(t, c.boots, m.reboot().Image)
			assert.Nil(t, m.status().Staged)
			assert.NoFileExists(t, m.disk().Path(StagedPath))
		})
	}
}

func TestAnIndexShowsThePlatformsDigestAndNeedsTheRegistryToLock(t *testing.T) {
	m := newMachine(t, Setup{})
	m.run("bootc switch " + imageIndex)
	m.run("bootc upgrade --download-only")
	staged := m.status().Staged
	assert.Equal(t, imageIndex, staged.Image.Image.Image)
	assert.Equal(t, "sha256:platform", staged.Image.ImageDigest)
	assert.True(t, *staged.DownloadOnly)
	assert.FileExists(t, m.disk().Path(RebootRequiredPath))
	assert.Equal(t, 2, m.pulls)

	m.run("bootc switch " + imageV2)
	m.run("bootc upgrade --download-only")
	assert.Equal(t, 3, m.pulls, "a platform's digest is locked offline")
}

func TestRollbackTogglesAndStaysQueuedUnderALockedStage(t *testing.T) {
	m := newMachine(t, Setup{})
	m.fail("bootc rollback", 1, "No rollback available")
	m.run("bootc switch " + imageV2)
	m.reboot()
	m.fail("ostree admin undeploy 0", 1, "currently booted")
	for _, queued := range []bool{true, false, true} {
		m.run("bootc switch " + imageKernel)
		m.run("bootc rollback")
		assert.Equal(t, queued, m.status().RollbackQueued)
		assert.Nil(t, m.status().Staged)
	}
	m.run("bootc switch " + imageKernel)
	m.run("bootc upgrade --download-only")
	assert.Equal(t, InitialImage, m.reboot().Image)
}

func TestSoftReboot(t *testing.T) {
	m := newMachine(t, Setup{})
	m.fail("bootc switch --soft-reboot=required "+imageKernel, 1, "not soft-reboot capable")
	assert.False(t, *m.status().Staged.SoftRebootCapable, "the failure leaves it staged")
	m.run("bootc upgrade --soft-reboot=auto")
	assert.False(t, m.SoftRebootPrepared())

	m.run("bootc switch --soft-reboot=auto " + imageV2)
	m.run("ostree admin lock-finalization")
	require.True(t, m.SoftRebootPrepared())
	boot := m.softReboot()
	assert.Equal(t, imageV2, boot.Image, "a prepared root defeats the lock")
	assert.EqualValues(t, 1, boot.SoftReboots)
	assert.False(t, m.SoftRebootPrepared())

	m.run("bootc switch " + imageIndex)
	assert.Equal(t, imageV2, m.softReboot().Image, "with no prepared root, userspace only restarts")
	assert.False(t, m.reboot().Soft())

	newMachine(t, Setup{NoComposefs: true}).fail("bootc switch --soft-reboot=auto "+imageV2, 1, "composefs")
}

func TestEachReleaseHasOnlyItsOwnFlags(t *testing.T) {
	for _, c := range []struct {
		verb, flag, rest string
		first            int
	}{
		{"switch", "--soft-reboot", "=auto " + imageV2, 2},
		{"upgrade", "--download-only", "", 3},
		{"switch", "--download-only", " " + imageV2, 5},
		{"switch", "--from-downloaded", "", 5},
	} {
		for i, release := range Releases() {
			m := newMachine(t, Setup{Release: release})
			assert.Equal(t, fmt.Sprintf("bootc %s\n", release.Version()), m.run("bootc --version"))
			m.run("bootc switch " + imageIndex)
			assert.Equal(t, i >= c.first, strings.Contains(m.run("bootc "+c.verb+" --help"), c.flag), "%s %v", release, c)
			if line := "bootc " + c.verb + " " + c.flag + c.rest; i >= c.first {
				m.run(line)
			} else {
				m.fail(line, 2, "unexpected argument '"+c.flag+"'")
			}
		}
	}
	newMachine(t, Setup{Release: ReleaseNoLock}).fail("ostree admin lock-finalization", 1, "Unknown")
	newMachine(t, Setup{Release: ReleaseNoLock}).fail("bootc switch registry.example/os:2@sha256:v2", 1, "both a tag and digest")
}

func TestRefusals(t *testing.T) {
	m := newMachine(t, Setup{Release: ReleaseSwitchLock})
	m.fail("bootc upgrade --download-only --apply", 2, "cannot be used with")
	m.fail("bootc switch --from-downloaded "+imageV2, 2, "unexpected argument")
	m.fail("bootc switch", 2, "<TARGET>")
	m.fail("bootc upgrade --soft-reboot=maybe", 2, "invalid value")
	m.fail("bootc upgrade --from-downloaded", 1, "No staged deployment")
	m.fail("bootc upgrade --check", 1, "does not model")
	m.env = Environment{"container=oci"}
	m.fail("bootc switch "+imageV2, 1, "Detected container")
	assert.Nil(t, m.status().Booted)

	newMachine(t, Setup{NotBootc: true}).fail("bootc switch "+imageV2, 1, "not booted via bootc")
	changed := newMachine(t, Setup{Initial: Deployment{Incompatible: true}})
	changed.fail("bootc upgrade", 1, "local rpm-ostree modifications")
	changed.run("bootc switch " + imageV2)
}

func TestASwitchWithoutTheFlagClearsTheSignature(t *testing.T) {
	m := newMachine(t, Setup{})
	m.run("bootc switch --enforce-container-sigpolicy " + imageV2)
	assert.Equal(t, "containerPolicy", m.status().Staged.Image.Image.Signature)
	m.run("bootc switch " + imageV2)
	assert.Empty(t, m.status().Staged.Image.Image.Signature)

	require.NoError(t, m.disk().WriteFile("/etc/containers/policy.json", []byte(`{"default":[{"type":"insecureAcceptAnything"}]}`)))
	m.fail("bootc switch --enforce-container-sigpolicy "+imageV2, 1, "insecureAcceptAnything")
}

func TestStatusBlocksForAWholePull(t *testing.T) {
	for release, noisy := range map[Release]bool{ReleaseOstreeLockNoSoftReboot: true, ReleaseUpgradeLock: false} {
		m := newMachine(t, Setup{Release: release})
		require.NoError(t, m.SetFaults(Faults{PullDelay: time.Hour}))
		pulling, switched := make(chan struct{}), make(chan result)
		m.Puller = PullerFunc(func(ctx context.Context, request PullRequest) (Image, error) {
			close(pulling)
			return m.serve(ctx, request)
		})
		go func() { switched <- m.try(t.Context(), "bootc switch "+imageV2) }()
		<-pulling

		impatient, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		blocked := m.try(impatient, statusLine)
		cancel()
		assert.NotZero(t, blocked.status)
		assert.Equal(t, noisy, strings.HasPrefix(blocked.stdout, "Waiting"))
		assert.Contains(t, m.run("ostree admin status"), "* default")

		require.NoError(t, m.SetFaults(Faults{}))
		assert.Zero(t, (<-switched).status)
		assert.NotNil(t, m.status().Staged)
	}
}

func TestFaultsAndDefectsShowInTheJournal(t *testing.T) {
	m := newMachine(t, Setup{})
	m.run("bootc switch " + imageV2)
	require.NoError(t, m.Crash(t.Context()))
	assert.Equal(t, InitialImage, m.start("after-crash").Image)

	m.run("bootc switch " + imageV2)
	require.NoError(t, m.SetFaults(Faults{FallsBack: true, FailsToBoot: true}))
	boot := m.reboot()
	assert.Equal(t, InitialImage, boot.Image)
	assert.True(t, boot.Hung)

	require.NoError(t, m.SetFaults(Faults{}))
	m.run("bootc switch registry.example/os@sha256:no-kubelet")
	assert.True(t, m.reboot().NoKubelet)
	m.run("bootc switch registry.example/os@sha256:never-boots")
	assert.True(t, m.reboot().Hung)

	journal, err := m.Journal()
	require.NoError(t, err)
	require.Len(t, journal, 5)
	assert.NotZero(t, journal[3].Ended)
	assert.Zero(t, journal[4].Ended)
}

func TestAMachineWithoutStateIsLeftAlone(t *testing.T) {
	m := &machine{t: t, Host: Host{Root: t.TempDir()}}
	m.fail("bootc upgrade --apply", 1, "not a fake bootc host")
	assert.ErrorIs(t, m.Shutdown(t.Context()), ErrNotInstalled)
	assert.ErrorIs(t, m.SetFaults(Faults{}), ErrNotInstalled)
	_, err := os.Stat(filepath.Join(m.Root, "var"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}
