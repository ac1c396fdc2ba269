package agent_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures/osimage"
)

func (r *rig) state() fakebootc.State {
	state, err := r.host.State()
	assert.NoError(r.t, err)
	return state
}

func (r *rig) has(path string) bool {
	_, err := r.host.ReadFile(path)
	return err == nil
}

// update takes a host through its reboot, with the spec that the controller would give it.
func (r *rig) update(image osimage.Pushed) {
	r.stage(image)
	r.edit(func(s *spec) { s.Previous.ReplacedBy = image.Digest })
	r.permit()
}

func TestSELinuxIsReportedAndADenialNamed(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		enforcing bool
		denials   fakenode.Denials
		mode      v1alpha1.SELinuxMode
		problem   string
	}{
		"permissive":   {mode: v1alpha1.SELinuxPermissive},
		"enforcing":    {enforcing: true, mode: v1alpha1.SELinuxEnforcing},
		"output files": {true, fakenode.Denials{Output: true}, v1alpha1.SELinuxEnforcing, "output files in /run/bootlace, and gave status 209"},
		"bootc":        {true, fakenode.Denials{Bootc: true}, v1alpha1.SELinuxEnforcing, "may not execute it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{})
			require.NoError(t, r.host.EnableSELinux(test.enforcing, test.denials))
			r.join()
			if test.problem == "" {
				assert.Equal(t, v1alpha1.HostInfo{BootcVersion: "1.16.9", SELinux: test.mode}, r.await(idle, healthy).Host)
				return
			}
			r.eventually("the denial is named", func() bool {
				return condition(r.node().Status, v1alpha1.ConditionDegraded).Reason == v1alpha1.ReasonSELinuxDenied
			})
			assert.Contains(t, problem(r.node().Status), test.problem)
			assert.Equal(t, test.mode, r.node().Status.Host.SELinux)
		})
	}
}

func TestRebootJustAfterStagingKeepsTheOldImage(t *testing.T) {
	forEach(t, lockingReleases, func(t *testing.T, release fakebootc.Release) {
		r := newRig(t, onRelease(release))
		r.join()
		r.await(idle, healthy)
		// Replacing this stage would take a lock file along.
		r.stageByHand(push(t, version3))
		r.fault(fakebootc.Faults{BoundImageDelay: time.Hour})
		r.want(push(t, version2))
		r.eventually("bootc has staged, and is still at work", func() bool { return r.staged() != nil && r.staged().Version == "2.0" })

		r.strayReboot()
		r.fault(fakebootc.Faults{})
		assert.Equal(t, fakebootc.InitialVersion, r.await(staged, healthy).Booted.Version)
	})
}

// stageByHand is an administrator's own "bootc switch".
func (r *rig) stageByHand(image osimage.Pushed) {
	require.NoError(r.t, r.host.WriteFile("/etc/ssl/certs/registry.crt", registryCA()))
	r.administer("bootc", "switch", image.Reference)
}

func TestAFailedDownloadLeavesNoLockForOthers(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]osimage.Spec{
		"before staging": {Version: "unbootable", NotBootable: true},
		"after staging":  {Version: "unbound", BindsMissingImage: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{})
			r.join()
			r.want(push(t, image))
			r.await(staging, v1alpha1.ReasonStagingFailed)
			r.eventually("the lock file is gone", func() bool { return !r.has(fakebootc.StageLockPath) })
			r.leave()
			assert.Len(t, r.state().Cached, 1)
		})
	}
}

func TestAStageThatComesUnderItsPermitIsApplied(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.beginSlowDownload(push(t, version2))
	r.permit()
	r.await(staging, healthy)
	r.fault(fakebootc.Faults{})
	assert.Equal(t, "2.0", r.await(idle, healthy).Booted.Version)
}

func TestFallBackByTheMenuSurvivesAReboot(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*spec){
		"the permit stands":   func(*spec) {},
		"the pool went back":  func(s *spec) { s.Permit, s.DesiredImage = nil, "" },
		"the node is leaving": func(s *spec) { s.ReleaseRequestedAt = new(metav1.Now()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{})
			r.fault(fakebootc.Faults{BootsEarlierEntry: true, BootDelay: time.Hour})
			r.update(push(t, version2))
			r.eventually("the host is down", func() bool { return len(r.state().Deployments) == 2 })
			r.edit(meanwhile)
			r.fault(fakebootc.Faults{BootsEarlierEntry: true})

			r.eventually("the old image is the default again", func() bool {
				state := r.state()
				return len(r.reboots()) == 1 && !state.RollbackQueued() && !r.has(fakebootc.RebootRequiredPath)
			})
			r.fault(fakebootc.Faults{})
			r.strayReboot()
			assert.Equal(t, fakebootc.InitialVersion, r.reboots()[1].Version)
		})
	}
}

func TestSomeonesQueuedRollbackIsReportedAndKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{poll: 100 * time.Millisecond})
	r.update(push(t, version2))
	r.await(idle, healthy)
	r.administer("bootc", "rollback")
	r.await(idle, v1alpha1.ReasonRollbackQueued)
	r.leave()
	state := r.state()
	assert.True(t, state.RollbackQueued())
}

func TestALockOnShutdownKeepsTheImageLocked(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.host.BlockShutdown("backup (\x1b[2Junfinished)")
	r.update(push(t, version2))
	assert.Contains(t, problem(r.await(rebooting, v1alpha1.ReasonRebootBlocked)), "held by backup (unfinished).")
	assert.True(t, r.staged().Locked)

	r.host.BlockShutdown("")
	assert.Equal(t, "2.0", r.await(idle, healthy).Booted.Version)
}

func TestALockThatOutlastsThePermitStaysItsCause(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.host.BlockShutdown("backup (unfinished)")
	r.stage(push(t, version2))
	r.permit(func(p *v1alpha1.Permit) { p.Deadline = metav1.Now() })
	r.await(staged, v1alpha1.ReasonRebootBlocked)
}

func TestSpaceComesBack(t *testing.T) {
	t.Parallel()
	withdraw := func(r *rig) { r.edit(func(s *spec) { s.DesiredImage = "" }) }
	for name, drop := range map[string]func(*rig){
		"after a discard": withdraw,
		"on leaving":      (*rig).leave,
		"after a reboot that lost the record": func(r *rig) {
			r.host.PowerOff()
			withdraw(r)
			r.host.PowerOn()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{})
			r.stage(push(t, version2))
			require.True(t, len(r.state().Cached) == 2 && r.has(fakebootc.RebootRequiredPath))
			drop(r)
			r.eventually("the layers and the request are gone", func() bool { return len(r.state().Cached) == 1 && !r.has(fakebootc.RebootRequiredPath) })
		})
	}
}

func TestADiskWithRoomForOneUpdateTakesTheCorrectedImage(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.fault(fakebootc.Faults{RoomFor: 2})
	r.stage(push(t, version2))
	r.want(push(t, version3))
	assert.Equal(t, "3.0", r.await(staged, healthy).Staged.Version)
}

func TestLayersAreKeptForTheNextAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.stage(push(t, version2))
	r.strayReboot()
	r.await(staged, healthy)
	assert.Zero(t, r.count("cleanup"))
}

func TestLeavingSaysHowToFollowTheTagAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.update(push(t, version2))
	r.await(idle, healthy)
	// After a second update, not even the rollback deployment has the tag.
	r.want(push(t, version3))
	r.edit(func(s *spec) { s.Permit = nil })
	r.await(staged, healthy)
	r.permit()
	require.Equal(t, "3.0", r.await(idle, healthy).Booted.Version)
	r.leave()
	assert.Contains(t, condition(r.node().Status, v1alpha1.ConditionIdle).Message, `"bootc switch `+fakebootc.InitialImage+`"`)
}

func TestGreenbootsVerdictIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{poll: 100 * time.Millisecond})
	r.join()
	assert.Zero(t, condition(r.await(idle, healthy), v1alpha1.ConditionBootHealthy))
	for _, step := range []struct {
		unit    decide.Unit
		status  metav1.ConditionStatus
		message string
	}{
		{decide.Unit{Active: true}, metav1.ConditionUnknown, "greenboot is still checking this boot"},
		{decide.Unit{Exit: &decide.Exit{Status: 1}}, metav1.ConditionFalse, "greenboot has failed this boot: required script /etc/greenboot/dns.sh failed"},
		{decide.Unit{Exit: &decide.Exit{}}, metav1.ConditionTrue, ""},
	} {
		r.host.SetBootUnit(fakenode.GreenbootUnit, fakenode.BootUnit{Unit: step.unit, Log: failedCheck})
		r.eventually(string(step.status), func() bool {
			verdict := condition(r.node().Status, v1alpha1.ConditionBootHealthy)
			return verdict.Status == step.status && verdict.Message == step.message
		})
	}
}

const failedCheck = " ERROR greenboot > required script error:\n ERROR greenboot > required script /etc/greenboot/dns.sh failed!\ntoken=secret\n"

func TestAFallbackHasItsCause(t *testing.T) {
	t.Parallel()
	for want, test := range map[string]struct {
		faults fakebootc.Faults
		name   string
		unit   fakenode.BootUnit
	}{
		"ostree could not install the image at shutdown: Installing kernel: write failed": {
			fakebootc.Faults{FallsBack: true}, fakenode.BootCompleteUnit, fakenode.BootUnit{
				Unit: decide.Unit{Exit: &decide.Exit{Status: 1}},
				Log:  "error: ostree-finalize-staged.service failed on previous boot: Installing kernel: write failed\n",
			},
		},
		"greenboot went back from the image: required script /etc/greenboot/dns.sh failed": {
			fakebootc.Faults{BootsEarlierEntry: true}, fakenode.GreenbootUnit, fakenode.BootUnit{EarlierLog: failedCheck},
		},
		"the image was installed, and then the boot menu or the host itself went back": {
			fakebootc.Faults{BootsEarlierEntry: true}, fakenode.GreenbootUnit, fakenode.BootUnit{},
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{})
			r.fault(test.faults)
			r.host.SetBootUnit(test.name, test.unit)
			r.update(push(t, version2))
			status := r.await(idle, v1alpha1.ReasonFellBack)
			assert.Equal(t, want, status.FallbackCause)
			assert.Contains(t, problem(status), want)
		})
	}
}

func TestAQueuedEntryThatIsNoImageBlocksNoDownload(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{Config: fakenode.Config{Setup: fakebootc.Setup{Initial: fakebootc.Deployment{Incompatible: true}}}})
	r.join()
	r.await(idle, v1alpha1.ReasonIncompatible)
	r.stageByHand(push(t, version2))
	r.strayReboot()
	r.await(idle, healthy)
	r.administer("ostree", "admin", "set-default", "1")

	r.want(push(t, version3))
	r.await(staged, healthy)
	state := r.state()
	assert.False(t, state.RollbackQueued())
}
