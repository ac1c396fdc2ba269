package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	api "bootlace/controller/api/v1alpha1"
)

// anyFacts starts from a phase of an update, and lets a few things happen to it.
func anyFacts(t *rapid.T) Facts {
	f := facts(rapid.SampledFrom([][]change{
		{}, {failed}, {staged}, {permit}, {staged, permit}, {staged, permit, armed}, {staged, permit, armed, asked(1)},
	}).Draw(t, "phase")...)
	onPermit := func(edit func(*api.Permit)) change {
		return func(f *Facts) {
			if f.Node.Spec.Permit != nil {
				edit(f.Node.Spec.Permit)
			}
		}
	}
	events := []change{
		revoked, rebooted, updated, retargeted, leaving, timerIsBack, failed, later(time.Minute), later(time.Hour),
		only(BootcFeatures{}), only(BootcFeatures{SwitchLocked: true}),
		failing(Lock), failing(Discard), failing(Disarm), failing(Arm), failing(SilenceTimer),
		onPermit(func(p *api.Permit) { p.ID = "q" }),
		onPermit(func(p *api.Permit) { p.NodeUID = "other" }),
		onPermit(func(p *api.Permit) { p.ImageDigest = "sha256:other" }),
		onPermit(func(p *api.Permit) { p.Action = "Unknown" }),
		onPermit(func(p *api.Permit) { p.AllowSoftReboot = true }),
		func(f *Facts) { f.Node.Spec.Permit = nil },
		func(f *Facts) { f.Node.Spec.ManageImage = false },
		func(f *Facts) { f.Node.Spec.TrustedCAHash = "new" },
		func(f *Facts) { f.Boot.SoftReboots++ },
		func(f *Facts) { f.Boot.Stopping = true },
		func(f *Facts) { f.Timer.Active = true },
		func(f *Facts) { f.Bootc.RollbackQueued = true },
		func(f *Facts) { f.Bootc.Staged = nil },
		func(f *Facts) { f.Bootc.Staged = entry(newImage); f.Bootc.Staged.CanSoftReboot = true },
		func(f *Facts) { f.Bootc.Staged = entry(otherImage) },
	}
	for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(events)-1), 0, 4).Draw(t, "events") {
		events[i](&f)
	}
	switch rapid.IntRange(0, 9).Draw(t, "view") {
	case 8:
		running(&f)
	case 9:
		unreadable(&f)
	}
	return f
}

// check tries many facts for each of rapid's runs, since each is cheap.
func check(t *testing.T, property func(*rapid.T, Facts, Plan)) {
	rapid.Check(t, func(t *rapid.T) {
		for range 200 {
			f := anyFacts(t)
			property(t, f, Next(f))
		}
	})
}

func TestOnlyALivePermitDisrupts(t *testing.T) {
	check(t, func(t *rapid.T, f Facts, plan Plan) {
		if !plan.Action.Disruptive() {
			return
		}
		spec, p := f.Node.Spec, f.Node.Spec.Permit
		require.NotNil(t, p)
		assert.Equal(t, api.ReasonRebooting, plan.State.Reason)
		assert.True(t, spec.ManageImage && spec.ReleaseRequestedAt == nil && !f.Boot.Stopping)
		assert.True(t, p.ID != spec.RevokedPermit && p.NodeUID == spec.NodeUID && p.Action == api.ActionBootStaged)
		assert.True(t, p.Boot == f.Boot.Boot && f.Now.Before(p.Deadline.Time))
		assert.Equal(t, p.ImageDigest, api.DigestOf(spec.DesiredImage))
		assert.Equal(t, p.ImageDigest, f.Bootc.Staged.ImageDigest)
		assert.NotEqual(t, p.ImageDigest, f.Bootc.Booted.ImageDigest)
		assert.True(t, !plan.Soft || p.AllowSoftReboot && f.Bootc.Staged.CanSoftReboot)
		assert.True(t, plan.Action != Reboot || !f.Bootc.Staged.Locked)
	})
}

func TestOurStageNeverRestsUnlockedInSilence(t *testing.T) {
	check(t, func(t *rapid.T, f Facts, plan Plan) {
		if plan.Action != Wait || f.Bootc == nil || !f.stageIsOurs() || f.Bootc.Staged.Locked || !f.Features.CanLock() {
			return
		}
		if plan.State.Reason != api.ReasonRebooting {
			assert.NotEmpty(t, plan.Problem.Reason)
			permitsBoot := f.Boot.Boot == thisBoot
			assert.False(t, permitsBoot && f.Reported() == api.ReasonRebooting, "the controller would free the node")
			assert.NotEqual(t, api.ReasonStaged, plan.State.Reason)
		}
	})
}

func TestActionsMeetTheirConditions(t *testing.T) {
	check(t, func(t *rapid.T, f Facts, plan Plan) {
		switch plan.Action {
		case Discard, Lock:
			assert.Equal(t, f.Record.Download.Image, f.Bootc.Staged.Image)
		case UnqueueRollback:
			assert.True(t, f.Bootc.RollbackQueued)
		case StartDownload:
			assert.False(t, f.Download.Exists || f.Bootc.RollbackQueued || f.Timer.Active || f.stageIsOurs())
			assert.Equal(t, f.Node.Spec.TrustedCAHash, f.Credentials.TrustedCA)
		case RestoreTimer:
			assert.Zero(t, f.Record.Download)
		case Wait:
			assert.NotEmpty(t, plan.State.Reason)
			assert.True(t, plan.Until.IsZero() || plan.Until.After(f.Now), "the loop would spin")
			if plan.State.Reason == api.ReasonReleased {
				assert.Zero(t, f.Record)
			}
		default:
		}
	})
}

func TestStatusSettlesAndKeepsABootWithItsDeployments(t *testing.T) {
	check(t, func(t *rapid.T, f Facts, plan Plan) {
		if plan.Action != Wait {
			return
		}
		status := Status(f, plan)
		if status.Boot != f.Node.Status.Boot {
			require.NotNil(t, f.Bootc)
			assert.Equal(t, f.Bootc.Booted.Reported(), status.Booted)
		}
		f.Node.Status, f.Now = status, f.Now.Add(time.Second)
		assert.Equal(t, status, Status(f, Next(f)))
	})
}
