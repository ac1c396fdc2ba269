package agent_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures/osimage"
)

func TestDownloadOutlivesTheDaemon(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.beginSlowDownload(push(t, version2))
	r.stopDaemon()
	readings := r.count(`"status"`)
	r.startDaemon(nil)
	r.edit(func(s *spec) { s.RevokedPermit = "any change" })
	assert.Equal(t, fakebootc.InitialVersion, r.await(staging, healthy).Booted.Version)
	assert.Equal(t, readings, r.count(`"status"`), "bootc status would hang")
	r.eventually("progress shows", func() bool { return r.node().Status.Download != nil })
	assert.Equal(t, &v1alpha1.DownloadProgress{Bytes: fakebootc.ImageBytes / 2, TotalBytes: fakebootc.ImageBytes}, r.node().Status.Download)

	r.fault(fakebootc.Faults{})
	assert.Nil(t, r.await(staged, healthy).Download)
	assert.Equal(t, 1, r.downloads())
}

// bashless cannot start a command that has a pipe for its progress.
type bashless struct{ host.Host }

func (b bashless) Launch(ctx context.Context, command host.Command) error {
	if command.Progress != (host.Progress{}) {
		command.Argv = []string{"bash"}
	}
	return b.Host.Launch(ctx, command)
}

func TestAHostThatCannotGiveProgressDownloadsAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{wrap: func(h host.Host) host.Host { return bashless{h} }})
	r.stage(push(t, version2))
	assert.Equal(t, 1, r.downloads())
	assert.Equal(t, 1, r.count(`["bash"]`))
}

func TestNewTargetReplacesADownloadAndAStage(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.beginSlowDownload(push(t, version2))
	r.want(push(t, version3))
	r.eventually("the second download starts", func() bool { return r.downloads() == 2 })
	r.fault(fakebootc.Faults{})
	assert.Equal(t, "3.0", r.await(staged, healthy).Staged.Version)

	r.want(push(t, version2))
	assert.Equal(t, "2.0", r.await(staged, healthy).Staged.Version)
}

func TestTargetThatIsAlreadyBootedDiscardsOurStage(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	booted := r.stage(push(t, version2)).Booted
	r.edit(func(s *spec) { s.PlatformDigest, s.DesiredImage = booted.ImageDigest, push(t, version3).Reference })
	assert.Nil(t, r.await(idle, healthy).Staged)
	assert.Nil(t, r.staged())
	assert.Equal(t, 1, r.downloads())
}

// spoiler makes a unit's first success look like a failure.
type spoiler struct {
	host.Host
	spoils func(host.Command) bool
	unit   atomic.Value
	used   atomic.Bool
}

func (s *spoiler) Launch(ctx context.Context, command host.Command) error {
	s.unit.Store("")
	if s.spoils(command) && !s.used.Swap(true) {
		s.unit.Store(command.Unit)
	}
	return s.Host.Launch(ctx, command)
}

func (s *spoiler) Unit(ctx context.Context, name string) (decide.Unit, error) {
	unit, err := s.Host.Unit(ctx, name)
	if unit.Succeeded() && s.unit.Load() == name {
		unit.Exit = &decide.Exit{Status: 1}
	}
	return unit, err
}

func TestEntryOfAFailedAttemptIsDiscardedAndFetchedAgain(t *testing.T) {
	t.Parallel()
	for name, spoils := range map[string]func(host.Command) bool{
		"bound images fail after staging": func(c host.Command) bool { return c.Unit == "bootlace-download.service" },
		"the lock fails":                  func(c host.Command) bool { return c.Argv[len(c.Argv)-1] == "lock-finalization" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{wrap: func(h host.Host) host.Host { return &spoiler{Host: h, spoils: spoils} }})
			r.stage(push(t, version2))
			assert.Equal(t, 1, r.count(`"undeploy" "0"`))
			assert.Equal(t, 2, r.downloads())
			assert.True(t, r.staged().Locked)
		})
	}
}

func TestFailureIsExplained(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.join()
	r.want(push(t, osimage.Spec{Version: "app", NotBootable: true}))
	assert.Regexp(t, `^The image is not a bootc image: .*\. Attempt \d is (at 20|under way)`,
		problem(r.await(staging, v1alpha1.ReasonStagingFailed)))
	r.want(push(t, version2))
	r.await(staged, healthy)
}

func TestQueuedRollbackCannotBootFromUnderOurStage(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.stage(push(t, version2))
	r.permit()
	r.await(idle, healthy)
	r.administer("bootc", "rollback")
	r.want(push(t, version3))
	r.await(staged, healthy)
	r.strayReboot()
	assert.Equal(t, "2.0", r.await(staged, healthy).Booted.Version)
}

func TestSignatureEnforcementSurvivesTheSwitch(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{Config: fakenode.Config{Setup: fakebootc.Setup{Initial: fakebootc.Deployment{EnforceSignature: true}}}})
	r.join()
	r.want(push(t, version2))
	r.eventually("the download starts", func() bool { return r.downloads() > 0 })
	assert.Positive(t, r.count("--enforce-container-sigpolicy"))
}

func TestHostsThatCannotBeUpdatedAreLeftAlone(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]fakenode.Config{
		"no bootc":            {NoBootc: true},
		"not booted by bootc": {Setup: fakebootc.Setup{NotBootc: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{Config: config})
			r.join()
			r.want(push(t, version2))
			r.await(idle, v1alpha1.ReasonNotBootc)
			r.eventually("nothing is left", func() bool { return len(r.host.Leftovers()) == 0 })
			r.edit(func(s *spec) { s.ManageImage = false })
			r.await(idle, healthy)
			assert.Zero(t, r.downloads())
		})
	}
	t.Run("local changes", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, settings{Config: fakenode.Config{Setup: fakebootc.Setup{Initial: fakebootc.Deployment{Incompatible: true}}}})
		r.join()
		r.want(push(t, version2))
		r.await(idle, v1alpha1.ReasonIncompatible)
		assert.Zero(t, r.downloads())
	})
}

func TestLeavingFromEachPhase(t *testing.T) {
	t.Parallel()
	for name, reach := range map[string]func(*rig, osimage.Pushed){
		"idle":        func(r *rig, _ osimage.Pushed) { r.join(); r.await(idle, healthy) },
		"downloading": (*rig).beginSlowDownload,
		"staged":      func(r *rig, image osimage.Pushed) { r.stage(image) },
		"unlocked": func(r *rig, image osimage.Pushed) {
			r.fault(fakebootc.Faults{IgnoresReboot: true})
			r.stage(image)
			r.permit(allowSoft)
			r.eventually("a reboot is asked for", func() bool { return r.count("SoftReboot") == 1 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{})
			reach(r, push(t, version2))
			require.NotEmpty(t, r.host.Leftovers())
			r.leave()
			r.strayReboot()
			assert.Equal(t, fakebootc.InitialVersion, r.reboots()[0].Version)
		})
	}
}

func TestOverdueTimerFindsNoStageOfOurs(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.stage(push(t, version2))
	r.host.AfterWrite(func(call string) {
		if call == "Start "+fakenode.TimerUnit {
			assert.Nil(t, r.staged())
			r.wrote(call)
		}
	})
	r.edit(func(s *spec) { s.ManageImage = false })
	r.await(idle, healthy)
	r.eventually("the timer is started", func() bool { return r.count("Start "+fakenode.TimerUnit) > 0 })
	assert.Equal(t, 1, r.count("Start "+fakenode.TimerUnit))
	assert.NotEmpty(t, r.auth(), "the credentials stay")
}

func TestTimerThatWasOffStaysOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{Config: fakenode.Config{TimerDisabled: true}})
	r.join()
	r.await(idle, healthy)
	assert.Contains(t, r.host.Leftovers(), "mask on "+fakenode.TimerUnit)
	r.leave()
}

func TestSomeoneElsesStageStays(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.join()
	r.await(idle, healthy)
	require.NoError(t, r.host.WriteFile("/etc/containers/certs.d/"+images.Listener.Addr().String()+"/ca.crt", registryCA()))
	r.administer("bootc", "switch", push(t, version2).Reference)
	r.leave()
	require.NotNil(t, r.staged())
	assert.False(t, r.staged().Locked)
}

func TestDeletedBootcNodeUndoesAll(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.stage(push(t, version2))
	r.stopDaemon()
	r.api.delete()
	r.startDaemon(nil)
	r.eventually("nothing is left", func() bool { return len(r.host.Leftovers()) == 0 })
	time.Sleep(aWhile)
	assert.Empty(t, r.host.Leftovers())
}
