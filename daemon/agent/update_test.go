package agent_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures/osimage"
)

const (
	idle      = v1alpha1.ReasonIdle
	staging   = v1alpha1.ReasonStaging
	staged    = v1alpha1.ReasonStaged
	rebooting = v1alpha1.ReasonRebooting
	healthy   = v1alpha1.ReasonHealthy
)

var (
	version2 = osimage.Spec{Version: "2.0"}
	version3 = osimage.Spec{Version: "3.0"}
)

// lockingReleases has one release for each way to lock.
var lockingReleases = []fakebootc.Release{fakebootc.ReleaseOstreeLock, fakebootc.ReleaseUpgradeLock, fakebootc.ReleaseSwitchLock}

func forEach(t *testing.T, releases []fakebootc.Release, test func(*testing.T, fakebootc.Release)) {
	t.Parallel()
	for _, release := range releases {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

func TestUpdateToAnIndexOnEveryRelease(t *testing.T) {
	forEach(t, fakebootc.Releases(), func(t *testing.T, release fakebootc.Release) {
		image, err := osimage.PushIndex(t.Context(), images.Listener.Addr().String()+"/os:index",
			[]osimage.Spec{{Version: "2.0", Architecture: "s390x"}, version2}, pushOptions()...)
		require.NoError(t, err)
		r := newRig(t, onRelease(release))
		canLock := release != fakebootc.ReleaseNoLock

		status := r.stage(image)
		assert.Equal(t, &v1alpha1.Deployment{
			Image: image.Reference, ImageDigest: image.Platforms[runtime.GOARCH], Version: "2.0", Locked: canLock,
		}, status.Staged)
		assert.Equal(t, canLock, r.staged().Locked)
		assert.Equal(t, canLock, condition(status, v1alpha1.ConditionCanLock).Status == metav1.ConditionTrue)
		assert.False(t, r.host.FireTimer(), "bootc's own timer is silenced")
		assert.Empty(t, r.reboots())

		r.permit()
		status = r.await(idle, healthy)
		assert.Equal(t, "2.0", status.Booted.Version)
		assert.Equal(t, fakebootc.InitialVersion, status.Rollback.Version)
		assert.Nil(t, status.Staged)
		require.Len(t, r.reboots(), 1)
		assert.False(t, r.reboots()[0].Soft())
		assert.Equal(t, r.reboots()[0].Began.Unix(), status.BootedAt.Unix())
		assert.False(t, r.host.FireTimer(), "and again in the new boot")
		assert.Equal(t, 1, r.downloads())
	})
}

func TestSoftReboot(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		settings settings
		kernel   string
		soft     bool
	}{
		"locked by ostree":   {settings: onRelease(fakebootc.ReleaseOstreeLock), soft: true},
		"locked by switch":   {settings: onRelease(fakebootc.ReleaseSwitchLock), soft: true},
		"new kernel":         {kernel: "7.0.0"},
		"bootc too old":      {settings: onRelease(fakebootc.ReleaseOstreeLockNoSoftReboot)},
		"systemd too old":    {settings: settings{Config: fakenode.Config{OldSystemd: true}}},
		"preparing it fails": {settings: settings{Config: fakenode.Config{Setup: fakebootc.Setup{NoComposefs: true}}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, test.settings)
			r.stage(push(t, osimage.Spec{Version: "2.0", Kernel: test.kernel}))
			r.permit(allowSoft)
			assert.Equal(t, "2.0", r.await(idle, healthy).Booted.Version)
			require.Len(t, r.reboots(), 1)
			assert.Equal(t, test.soft, r.reboots()[0].Soft())
			r.leave()
		})
	}
}

func TestStrayRebootKeepsTheOldImage(t *testing.T) {
	forEach(t, lockingReleases, func(t *testing.T, release fakebootc.Release) {
		r := newRig(t, onRelease(release))
		r.stage(push(t, version2))
		r.strayReboot()
		assert.Equal(t, fakebootc.InitialVersion, r.await(staged, healthy).Booted.Version)
	})
}

func TestStageThatSomeoneUnlocksIsLockedAgain(t *testing.T) {
	forEach(t, lockingReleases, func(t *testing.T, release fakebootc.Release) {
		r := newRig(t, onRelease(release))
		r.stage(push(t, version2))
		r.administer("ostree", "admin", "lock-finalization", "--unlock")
		r.eventually("it is locked", func() bool { return r.staged().Locked })
	})
}

func TestBootOfAStageThatCannotBeLockedIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, onRelease(fakebootc.ReleaseNoLock))
	r.beginSlowDownload(push(t, version2))
	r.stopDaemon()
	r.fault(fakebootc.Faults{})
	r.eventually("the download ends", func() bool { return r.staged() != nil })
	r.strayReboot()
	assert.Equal(t, "2.0", r.await(idle, v1alpha1.ReasonUnapprovedBoot).Booted.Version)

	r.stopDaemon()
	r.startDaemon(nil)
	r.edit(func(s *spec) { s.RevokedPermit = "any change" })
	r.await(idle, v1alpha1.ReasonUnapprovedBoot)

	r.want(push(t, version3))
	r.await(staged, healthy)
}

func TestFallbackIsNotRetriedUntilThePermitGoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.fault(fakebootc.Faults{FallsBack: true})
	r.stage(push(t, version2))
	r.permit()
	status := r.await(idle, v1alpha1.ReasonFellBack)
	assert.Equal(t, fakebootc.InitialVersion, status.Booted.Version)
	assert.Equal(t, r.node().Spec.Permit.ID, status.AttemptedPermit)
	time.Sleep(aWhile)
	assert.Equal(t, 1, r.downloads())

	r.edit(func(s *spec) { s.Permit, s.DesiredImageState = nil, v1alpha1.ImageStaged })
	r.await(staged, healthy)
	assert.Len(t, r.reboots(), 1)
}

func TestAnOverloadedRegistryIsReportedAndLeftAlone(t *testing.T) {
	t.Parallel()
	r, image := newRig(t, settings{}), push(t, osimage.Spec{Version: "2.0-busy"})
	overloaded.Store(image.Digest, true)
	defer overloaded.Delete(image.Digest)
	r.stage(push(t, version2))
	r.want(image)
	status := r.await(staging, v1alpha1.ReasonStagingFailed)
	assert.True(t, status.Throttled)
	assert.Contains(t, condition(status, v1alpha1.ConditionDegraded).Message, "The registry is overloaded")

	r.want(push(t, version3))
	assert.False(t, r.await(staged, healthy).Throttled)
}

func TestRevokedRebootLocksAgain(t *testing.T) {
	forEach(t, lockingReleases, func(t *testing.T, release fakebootc.Release) {
		r := newRig(t, onRelease(release))
		r.fault(fakebootc.Faults{IgnoresReboot: true})
		r.stage(push(t, version2))
		r.permit(allowSoft)
		r.eventually("a reboot is asked for", func() bool { return r.count("SoftReboot") == 1 })
		r.await(rebooting, healthy)
		require.False(t, r.staged().Locked)

		r.edit(func(s *spec) { s.RevokedPermit = s.Permit.ID })
		r.await(staged, healthy)
		assert.True(t, r.staged().Locked)
		assert.False(t, r.has(fakebootc.NextRootMarkerPath), "ostree still expects a soft reboot")
		r.strayReboot()
		assert.Equal(t, fakebootc.InitialVersion, r.await(staged, healthy).Booted.Version, "no soft reboot was left prepared")
	})
}

func TestDeadlineLocksAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.fault(fakebootc.Faults{IgnoresReboot: true})
	r.stage(push(t, version2))
	r.permit(func(p *v1alpha1.Permit) { p.Deadline = metav1.NewTime(time.Now().Add(4 * time.Second)) })
	r.await(staged, v1alpha1.ReasonRebootFailed)
	assert.True(t, r.staged().Locked)
}

func TestRevokingTooLateStaysRebooting(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.stage(push(t, version2))
	finish := r.host.HoldShutdown()
	r.permit()
	r.eventually("the shutdown begins", func() bool { return r.count("Reboot") == 1 })
	r.edit(func(s *spec) { s.RevokedPermit = s.Permit.ID })
	r.await(rebooting, healthy)
	finish()
	assert.Equal(t, "2.0", r.await(idle, healthy).Booted.Version)
}

func TestWithoutTheAPIServerItLocksButNeverUnlocks(t *testing.T) {
	t.Parallel()
	r := newRig(t, onRelease(fakebootc.ReleaseUpgradeLock))
	r.beginSlowDownload(push(t, version2))
	r.api.down.Store(true)
	r.fault(fakebootc.Faults{})
	r.eventually("it is locked", func() bool { return r.staged() != nil && r.staged().Locked })

	r.permit()
	time.Sleep(aWhile)
	assert.Zero(t, r.count("--unlock"))

	r.api.down.Store(false)
	assert.Equal(t, "2.0", r.await(idle, healthy).Booted.Version)
}

func TestIdleIsSilent(t *testing.T) {
	forEach(t, lockingReleases, func(t *testing.T, release fakebootc.Release) {
		s := onRelease(release)
		s.poll = 100 * time.Millisecond
		r := newRig(t, s)
		r.stage(push(t, version2))
		version, polls := r.node().ResourceVersion, r.count(`"status"`)
		r.stopDaemon()
		writes := r.count("API write")
		r.startDaemon(nil)
		r.eventually("it polls", func() bool { return r.count(`"status"`) > polls+3 })
		assert.Equal(t, writes, r.count("API write"))
		assert.Equal(t, version, r.node().ResourceVersion)
	})
}

// TestCrashAfterEachWrite counts the writes, to host and API, in one life of a node.
// Then it lives that life once for each, and kills the daemon just after it.
func TestCrashAfterEachWrite(t *testing.T) {
	t.Parallel()
	for name, soft := range map[fakebootc.Release]bool{fakebootc.ReleaseOstreeLock: true, fakebootc.ReleaseSwitchLock: false} {
		t.Run(string(name), func(t *testing.T) {
			t.Parallel()
			first, second := push(t, version2), push(t, version3)
			life := func(t *testing.T, crashAt int) (writes int) {
				r := newRig(t, onRelease(name))
				require.NoError(t, r.host.WriteFile(authFile, []byte(hostAuth)))
				r.with(func() { r.crashAfter = func(n int) bool { return n == crashAt } })
				r.stage(first)
				assert.True(t, r.staged().Locked)
				r.permit(func(p *v1alpha1.Permit) { p.AllowSoftReboot = soft })
				r.await(idle, healthy)
				r.want(second)
				r.await(staged, healthy)
				r.leave()
				require.Len(t, r.reboots(), 1)
				assert.Equal(t, first.Digest, r.reboots()[0].Digest)
				assert.Equal(t, soft, r.reboots()[0].Soft())
				return r.count("")
			}
			for n := range life(t, 0) {
				t.Run(fmt.Sprint(n+1), func(t *testing.T) {
					t.Parallel()
					life(t, n+1)
				})
			}
		})
	}
}
