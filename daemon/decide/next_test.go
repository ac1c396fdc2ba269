package decide

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "bootlace/controller/api/v1alpha1"
)

const (
	oldImage, newImage, otherImage = "os@sha256:old", "os@sha256:new", "os@sha256:other"
)

var (
	now      = time.Date(2027, 1, 1, 22, 0, 0, 0, time.UTC)
	thisBoot = api.Boot{ID: "this"}
)

func entry(image string) *BootcEntry {
	return &BootcEntry{Deployment: api.Deployment{Image: image, ImageDigest: api.DigestOf(image)}}
}

type change = func(*Facts)

// facts returns a settled host that has just been asked for newImage.
func facts(changes ...change) Facts {
	f := Facts{
		Now: now,
		Node: &api.BootcNode{Spec: api.BootcNodeSpec{
			NodeUID: "uid", ManageImage: true, DesiredImage: newImage, DesiredImageState: api.ImageStaged,
		}},
		Boot:        Boot{Boot: thisBoot, CountsSoftReboots: true},
		Record:      Record{Timer: TimerRecord{Taken: true, Silenced: true}},
		Timer:       Unit{Exists: true, Masked: true},
		Bootc:       &BootcStatus{Booted: entry(oldImage)},
		Features:    BootcFeatures{OstreeLock: true, ShowsLock: true, SoftReboot: true},
		Credentials: &CredentialHashes{},
	}
	f.Node.Status = api.BootcNodeStatus{Boot: thisBoot, Booted: f.Bootc.Booted.Reported()}
	for _, apply := range changes {
		apply(&f)
	}
	return f
}

func running(f *Facts) {
	f.Bootc, f.Download = nil, Unit{Exists: true, Active: true}
	f.Record.Download = DownloadRecord{Image: newImage, StartedAt: now}
}

func staged(f *Facts) {
	f.Record.Download = DownloadRecord{Image: newImage, EndedAt: now, Attempts: 1}
	f.Bootc.Staged = entry(newImage)
	f.Bootc.Staged.Locked = true
}

func failed(f *Facts) {
	f.Record.Download = DownloadRecord{Image: newImage, EndedAt: now, Attempts: 3, Error: "No luck"}
}

func permit(f *Facts) {
	f.Node.Spec.DesiredImageState = api.ImageBooted
	f.Node.Spec.Permit = &api.Permit{
		ID: "p", Action: api.ActionBootStaged, ImageDigest: "sha256:new", NodeUID: "uid", Boot: thisBoot,
		Deadline: metav1.NewTime(now.Add(time.Hour)),
	}
}

func armed(f *Facts) {
	unlocked(f)
	f.Record.Reboot = RebootRecord{Permit: "p", Boot: thisBoot, Armed: true}
	reported(api.ReasonRebooting)(f)
}

func unlocked(f *Facts)    { f.Bootc.Staged.Locked = false }
func revoked(f *Facts)     { f.Node.Spec.RevokedPermit = "p" }
func rebooted(f *Facts)    { f.Boot.ID = "next" }
func updated(f *Facts)     { f.Bootc.Booted = entry(newImage) }
func retargeted(f *Facts)  { f.Node.Spec.DesiredImage = otherImage }
func leaving(f *Facts)     { f.Node.Spec.ReleaseRequestedAt = &metav1.Time{} }
func unreadable(f *Facts)  { f.Bootc, f.Unreadable = nil, "bootc broke" }
func noDBus(f *Facts)      { f.Boot, f.Bootc, f.Unreadable = Boot{}, nil, "connection refused" }
func timerIsBack(f *Facts) { f.Record.Timer = TimerRecord{} }

func later(d time.Duration) change { return func(f *Facts) { f.Now = now.Add(d) } }
func only(x BootcFeatures) change  { return func(f *Facts) { f.Features = x } }
func asked(times int) change       { return func(f *Facts) { f.Reboots = Reboots{"p", times, now} } }
func failing(a Action) change      { return func(f *Facts) { f.Failure = Failure{a, "no", 1, now} } }

func reported(reason string) change {
	return func(f *Facts) {
		f.Node.Status.Conditions = []metav1.Condition{{Type: api.ConditionIdle, Reason: reason}}
	}
}

func TestNextAction(t *testing.T) {
	for name, test := range map[string]struct {
		facts Facts
		want  Action
	}{
		"a new target":             {facts(), StartDownload},
		"the timer goes first":     {facts(func(f *Facts) { f.Timer.Active = true }), SilenceTimer},
		"but not before a lock":    {facts(staged, unlocked, func(f *Facts) { f.Timer.Active = true }), Lock},
		"a mask that does nothing": {facts(func(f *Facts) { f.Timer.Masked = false }), StartDownload},
		"even if bootc is busy":    {facts(unreadable, func(f *Facts) { f.Timer.Active = true }), SilenceTimer},
		"a queued rollback":        {facts(func(f *Facts) { f.Bootc.RollbackQueued = true }), UnqueueRollback},
		"a foreign stage":          {facts(func(f *Facts) { f.Bootc.Staged = entry(otherImage) }), StartDownload},

		"the download ends":      {facts(running, func(f *Facts) { f.Download.Active = false }), EndDownload},
		"it hangs":               {facts(running, later(downloadTimeout)), EndDownload},
		"it is no longer wanted": {facts(running, retargeted), EndDownload},
		"a retry is due":         {facts(failed, later(30*time.Second)), StartDownload},
		"new credentials":        {facts(failed, func(f *Facts) { f.Record.Download.Credentials.TrustedCA = "old" }), StartDownload},
		"a failure left a stage": {facts(staged, failed), Discard},
		"the stage vanished":     {facts(staged, func(f *Facts) { f.Bootc.Staged = nil }), StartDownload},
		"it is abandoned":        {facts(staged, retargeted), Discard},
		"only switch can lock":   {facts(staged, unlocked, only(BootcFeatures{SwitchLocked: true})), Discard},

		"a permit":               {facts(staged, permit), Arm},
		"with nothing staged":    {facts(permit), StartDownload},
		"once armed":             {facts(staged, permit, armed), Reboot},
		"no shutdown followed":   {facts(staged, permit, armed, asked(1), later(shutdownTimeout)), Reboot},
		"revoked":                {facts(staged, permit, armed, revoked), Disarm},
		"past its deadline":      {facts(staged, permit, armed, later(time.Hour)), Disarm},
		"replaced":               {facts(staged, permit, armed, func(f *Facts) { f.Node.Spec.Permit.ID = "q" }), Disarm},
		"a reboot while revoked": {facts(permit, revoked, rebooted), StartDownload},

		"leaving with a stage":  {facts(staged, leaving), Discard},
		"and then":              {facts(leaving), RestoreTimer},
		"even if bootc is down": {facts(leaving, unreadable), RestoreTimer},
		"no BootcNode":          {facts(staged, func(f *Facts) { f.Node = nil }), Discard},
		"a failed step is due":  {facts(failing(StartDownload), later(firstRetry)), StartDownload},
	} {
		assert.Equal(t, test.want, Next(test.facts).Action, name)
	}
}

func TestWaiting(t *testing.T) {
	remembered := func(f *Facts) { f.Record = Next(*f).Record }
	for name, test := range map[string]struct {
		facts          Facts
		state, problem string
		until          time.Duration
	}{
		"on the target":       {facts: facts(updated), state: "Idle"},
		"by platform digest":  {facts: facts(func(f *Facts) { f.Node.Spec.PlatformDigest = "sha256:old" }), state: "Idle"},
		"downloading":         {facts(running), "Staging", "", downloadTimeout},
		"downloading again":   {facts(running, func(f *Facts) { f.Record.Download.Error = "x" }), "Staging", "StagingFailed", downloadTimeout},
		"backing off":         {facts(failed), "Staging", "StagingFailed", downloadPause(facts(failed))},
		"never stays staged":  {facts(failed, func(f *Facts) { f.Record.Download.Error = "" }), "Staging", "StagingFailed", downloadPause(facts(failed))},
		"a volume lags":       {facts: facts(func(f *Facts) { f.Node.Spec.TrustedCAHash = "new" }), state: "Staging"},
		"bad credentials":     {facts(func(f *Facts) { f.CredentialsError = "x" }), "Staging", "CredentialsError", 0},
		"staged":              {facts: facts(staged), state: "Staged"},
		"cannot lock":         {facts: facts(staged, unlocked, only(BootcFeatures{})), state: "Staged"},
		"a late drain":        {facts(staged, func(f *Facts) { f.Node.Spec.OverdueDrain = "x" }), "Staged", "DrainTimeout", 0},
		"another Node's":      {facts: facts(staged, permit, func(f *Facts) { f.Node.Spec.Permit.NodeUID = "x" }), state: "Staged"},
		"asked to reboot":     {facts(staged, permit, armed, asked(1)), "Rebooting", "", shutdownTimeout},
		"asked enough":        {facts(staged, permit, armed, asked(3), later(time.Minute)), "Rebooting", "RebootFailed", time.Hour},
		"never rebooted":      {facts(staged, permit, later(time.Hour)), "Staged", "RebootFailed", 0},
		"shutting down":       {facts: facts(leaving, func(f *Facts) { f.Boot.Stopping = true }), state: "Rebooting"},
		"D-Bus has stopped":   {facts(staged, permit, asked(1), noDBus), "Rebooting", "", time.Hour},
		"stopped too long":    {facts(staged, permit, asked(1), noDBus, reported("Rebooting"), later(time.Hour)), "Rebooting", "HostError", 0},
		"stopped unasked":     {facts(staged, permit, noDBus), "Idle", "HostError", 0},
		"back on the target":  {facts: facts(permit, rebooted, updated), state: "Idle"},
		"fell back":           {facts(permit, rebooted), "Idle", "FellBack", 0},
		"fell back softly":    {facts(permit, func(f *Facts) { f.Boot.SoftReboots++ }), "Idle", "FellBack", 0},
		"booted unapproved":   {facts(rebooted, updated, remembered), "Idle", "UnapprovedBoot", 0},
		"no bootc":            {facts(func(f *Facts) { f.Bootc.Booted = nil }), "Idle", "NotBootc", 0},
		"changes are staged":  {facts(func(f *Facts) { f.Bootc.Staged = &BootcEntry{Incompatible: true} }), "Idle", "Incompatible", 0},
		"an ostree remote":    {facts(func(f *Facts) { f.Bootc.Booted.Signature = SignatureOther }), "Idle", "Incompatible", 0},
		"no longer sure":      {facts(staged, reported("Staged"), unreadable), "Idle", "HostError", 0},
		"may still reboot":    {facts(staged, permit, armed, revoked, unreadable), "Rebooting", "HostError", 0},
		"cannot call it off":  {facts(staged, permit, armed, revoked, failing(Disarm)), "Rebooting", "HostError", firstRetry},
		"revoked when due":    {facts(staged, permit, revoked, later(time.Hour)), "Staged", "RebootFailed", 0},
		"cannot unlock":       {facts(staged, permit, failing(Arm)), "Rebooting", "RebootFailed", firstRetry},
		"may have a stage":    {facts(staged, leaving, unreadable), "Idle", "HostError", 0},
		"credentials remain":  {facts: facts(leaving, timerIsBack, func(f *Facts) { f.Credentials.PullSecret = "x" }), state: "Idle"},
		"a foreign stage too": {facts: facts(leaving, timerIsBack, func(f *Facts) { f.Bootc.Staged = entry(newImage) }), state: "Released"},
	} {
		t.Run(name, func(t *testing.T) {
			plan := Next(test.facts)
			assert.Equal(t, Wait, plan.Action)
			assert.Equal(t, test.state, plan.State.Reason)
			assert.Equal(t, test.problem, plan.Problem.Reason)
			if test.until == 0 {
				assert.Zero(t, plan.Until)
			} else {
				assert.Equal(t, now.Add(test.until), plan.Until)
			}
		})
	}
}

func TestFailedDownloadSaysWhenItIsTriedAgain(t *testing.T) {
	plan := Next(facts(failed))
	assert.Equal(t, "No luck. Attempt 4 is at "+plan.Until.Format(time.DateTime)+" UTC.", plan.Problem.Message)
}

func TestHostsThatFailedTogetherRetryApart(t *testing.T) {
	for _, test := range []struct {
		attempts  int
		throttled bool
		least     time.Duration
	}{{1, false, 5 * time.Second}, {3, false, 20 * time.Second}, {1, true, time.Minute}, {2, true, 2 * time.Minute}, {99, true, 15 * time.Minute}} {
		var pauses []time.Duration
		for host := range 100 {
			f := facts(failed)
			f.Node.Name, f.Record.Download.Attempts, f.Record.Download.Throttled = fmt.Sprint("n", host), test.attempts, test.throttled
			plan := Next(f)
			pauses = append(pauses, plan.Until.Sub(now))
			f.Node.Status, f.Now = Status(f, plan), now.Add(time.Second)
			assert.Equal(t, test.throttled, f.Node.Status.Throttled)
			assert.Equal(t, f.Node.Status, Status(f, Next(f)), "waiting writes nothing")
		}
		assert.GreaterOrEqual(t, slices.Min(pauses), test.least)
		assert.Less(t, slices.Max(pauses), test.least*3/2)
		assert.Greater(t, slices.Max(pauses)-slices.Min(pauses), test.least*2/5)
	}
}

func TestBackoff(t *testing.T) {
	for failures, want := range map[int]time.Duration{1: 5 * time.Second, 2: 10 * time.Second, 9: 15 * time.Minute, 1 << 30: 15 * time.Minute} {
		assert.Equal(t, want, Backoff(failures))
	}
}

func TestAShutdownKeepsTheEvidenceOfOurDownload(t *testing.T) {
	for was, want := range map[string]string{api.ReasonStaging: api.ReasonUnapprovedBoot, api.ReasonIdle: ""} {
		stopping := facts(reported(was), func(f *Facts) { f.Boot, f.Bootc = Boot{Stopping: true}, nil })
		for range 2 {
			stopping.Node.Status = Status(stopping, Next(stopping))
		}
		back := facts(rebooted, updated, func(f *Facts) { f.Node.Status, f.Node.Spec.DesiredImage = stopping.Node.Status, otherImage })
		back.Record = withUnapprovedBoot(back)
		plan := Next(back)
		assert.Equal(t, want, plan.Problem.Reason, "after %s", was)
		assert.Nil(t, Status(back, plan).Download)
	}
}
