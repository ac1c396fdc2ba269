package fakenode_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures/osimage"
)

const (
	image    = "registry.example/os@sha256:v2"
	unitName = "job.service"
	output   = host.RunDir + "/out"
	timeout  = time.Minute
)

type machine struct {
	*fakenode.Host
	t   *testing.T
	ups chan fakebootc.Boot
}

func pull(_ context.Context, request fakebootc.PullRequest) (fakebootc.Image, error) {
	labels := map[string]string{osimage.BootableLabel: "true", osimage.KernelLabel: osimage.DefaultKernel}
	return fakebootc.Image{Digest: "sha256:v2", Architecture: request.Architecture, Labels: labels}, nil
}

func newMachine(t *testing.T, config fakenode.Config) *machine {
	m := &machine{t: t, ups: make(chan fakebootc.Boot, 1000)}
	var up atomic.Bool
	config.Root, config.Puller = t.TempDir(), fakebootc.PullerFunc(pull)
	config.OnDown = func() { assert.True(t, up.Swap(false), "down twice") }
	config.OnUp = func(boot fakebootc.Boot) {
		assert.False(t, up.Swap(true), "up twice")
		m.ups <- boot
	}
	var err error
	m.Host, err = fakenode.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	m.nextBoot()
	return m
}

func (m *machine) nextBoot() fakebootc.Boot {
	select {
	case boot := <-m.ups:
		return boot
	case <-time.After(timeout):
		require.FailNow(m.t, "the host did not come up")
		return fakebootc.Boot{}
	}
}

func (m *machine) launch(ctx context.Context, line string) error {
	return m.Launch(ctx, host.Command{Unit: unitName, Argv: strings.Fields(line), Stdout: output})
}

func (m *machine) unit(name string) decide.Unit {
	unit, err := m.Unit(m.t.Context(), name)
	assert.NoError(m.t, err)
	return unit
}

func (m *machine) exit() decide.Exit {
	require.Eventually(m.t, func() bool { return m.unit(unitName).Exit != nil }, timeout, time.Millisecond)
	return *m.unit(unitName).Exit
}

func (m *machine) exec(line string) {
	_, err := m.Exec(m.t.Context(), strings.Fields(line)...)
	require.NoError(m.t, err)
}

func TestAUnitOutlivesItsCallerAndKeepsItsName(t *testing.T) {
	m := newMachine(t, fakenode.Config{})
	require.NoError(t, m.SetFaults(fakebootc.Faults{PullDelay: time.Hour}))
	caller, die := context.WithCancel(t.Context())
	m.AfterWrite(func(string) { die() })
	require.NoError(t, m.launch(caller, "bootc switch "+image))
	assert.ErrorIs(t, m.Remove(caller, unitName), context.Canceled)
	assert.Equal(t, []string{unitName}, m.RunningUnits())

	require.NoError(t, m.Stop(t.Context(), unitName))
	assert.True(t, m.exit().Killed)
	assert.ErrorContains(t, m.launch(t.Context(), "bootc --version"), "already loaded")
	require.NoError(t, m.Remove(t.Context(), unitName))
	assert.Zero(t, m.unit(unitName))

	require.NoError(t, m.Disk().RemoveAll(output))
	require.NoError(t, m.launch(t.Context(), "bootc --version"))
	assert.Zero(t, m.exit())
	content, err := m.ReadFile(output)
	require.NoError(t, err)
	assert.Equal(t, "bootc 1.16.9\n", string(content))
}

func TestAHostWithoutBootc(t *testing.T) {
	m := newMachine(t, fakenode.Config{NoBootc: true})
	require.NoError(t, m.launch(t.Context(), "bootc status --json"))
	assert.Equal(t, host.ExitNotFound, m.exit().Status)
	assert.Zero(t, m.unit(fakenode.TimerUnit))
	assert.Error(t, m.Stop(t.Context(), fakenode.TimerUnit))
}

func TestOnlyAFullRebootWipesRun(t *testing.T) {
	m := newMachine(t, fakenode.Config{})
	first, err := m.Boot(t.Context())
	require.NoError(t, err)
	require.NoError(t, m.WriteFile("/run/note", nil))
	require.NoError(t, m.Mask(t.Context(), fakenode.TimerUnit))
	m.exec("bootc switch --soft-reboot=required " + image)

	require.NoError(t, m.StrayReboot())
	soft := m.nextBoot()
	assert.Equal(t, image, soft.Image)
	assert.Equal(t, first.ID, soft.ID)
	assert.True(t, soft.Soft())
	assert.FileExists(t, filepath.Join(m.Root(), "run/note"))
	assert.Equal(t, decide.Unit{Exists: true, Masked: true}, m.unit(fakenode.TimerUnit))

	require.NoError(t, m.Reboot(t.Context()))
	assert.NotEqual(t, first.ID, m.nextBoot().ID)
	assert.NoFileExists(t, filepath.Join(m.Root(), "run/note"))
	assert.Equal(t, decide.Unit{Exists: true, Active: true}, m.unit(fakenode.TimerUnit))
}

func TestAnOverdueTimerRebootsIntoALockedStage(t *testing.T) {
	m := newMachine(t, fakenode.Config{})
	m.exec("bootc switch " + image)
	m.exec("bootc upgrade --download-only")
	require.NoError(t, m.Stop(t.Context(), fakenode.TimerUnit))
	require.NoError(t, m.Mask(t.Context(), fakenode.TimerUnit))
	assert.False(t, m.FireTimer())
	assert.ErrorContains(t, m.Start(t.Context(), fakenode.TimerUnit), "masked")
	require.NoError(t, m.Unmask(t.Context(), fakenode.TimerUnit))
	require.NoError(t, m.Start(t.Context(), fakenode.TimerUnit))
	assert.Equal(t, image, m.nextBoot().Image)
}

func TestAPowerCutWhileStoppingFinalizesNothing(t *testing.T) {
	m := newMachine(t, fakenode.Config{})
	m.exec("bootc switch " + image)
	release := m.HoldShutdown()
	require.NoError(t, m.Reboot(t.Context()))
	boot, err := m.Boot(t.Context())
	require.NoError(t, err)
	assert.True(t, boot.Stopping)
	assert.ErrorContains(t, m.launch(t.Context(), "bootc --version"), "destructive")

	m.PowerOff()
	release()
	_, err = m.Boot(t.Context())
	assert.ErrorIs(t, err, fakenode.ErrDown)
	m.PowerOn()
	assert.Equal(t, fakebootc.InitialImage, m.nextBoot().Image)
}

func TestRebootFaults(t *testing.T) {
	m := newMachine(t, fakenode.Config{})
	require.NoError(t, m.SetFaults(fakebootc.Faults{IgnoresReboot: true, FailsToBoot: true}))
	require.NoError(t, m.Reboot(t.Context()))
	boot, err := m.Boot(t.Context())
	require.NoError(t, err)
	assert.False(t, boot.Stopping)

	require.NoError(t, m.StrayReboot())
	require.Eventually(t, func() bool {
		journal, err := m.Journal()
		return err == nil && len(journal) == 2 && journal[1].Hung
	}, timeout, time.Millisecond)
	assert.False(t, m.Up())

	require.NoError(t, m.SetFaults(fakebootc.Faults{}))
	m.PowerOff()
	m.PowerOn()
	assert.False(t, m.nextBoot().Hung)
}

func TestLeftoversAreWhatTheHostDidNotDoItself(t *testing.T) {
	m := newMachine(t, fakenode.Config{})
	require.NoError(t, m.WriteFile("/run/ostree/auth.json", []byte("{}")))
	m.exec("bootc switch registry.example/os:own")
	assert.Empty(t, m.Leftovers())

	require.NoError(t, m.launch(t.Context(), "bootc switch "+image))
	require.Zero(t, m.exit())
	require.NoError(t, m.Stop(t.Context(), fakenode.TimerUnit))
	require.NoError(t, m.Mask(t.Context(), fakenode.TimerUnit))
	require.NoError(t, os.Remove(filepath.Join(m.Root(), "run/ostree/auth.json")))
	assert.ElementsMatch(t, []string{
		"change to /run/ostree/auth.json", "file " + output, "unit " + unitName, "staged image " + image,
		"mask on " + fakenode.TimerUnit, fakenode.TimerUnit + " left with active=false",
	}, m.Leftovers())
}

func TestAnythingMayHappenAtOnce(t *testing.T) {
	m := newMachine(t, fakenode.Config{})
	var actors sync.WaitGroup
	for _, act := range []func(){
		func() { _ = m.StrayReboot() },
		func() { _ = m.SoftReboot(t.Context()) },
		func() { _ = m.launch(t.Context(), "bootc switch "+image) },
		func() { _ = m.Remove(t.Context(), unitName) },
		func() { m.FireTimer() },
		func() { m.PowerOff(); m.PowerOn(); time.Sleep(5 * time.Millisecond) },
	} {
		actors.Go(func() {
			for range 50 {
				act()
				time.Sleep(time.Millisecond)
			}
		})
	}
	actors.Wait()
	assert.Eventually(t, m.Up, timeout, time.Millisecond)
}

func TestAFolderInUseIsRefused(t *testing.T) {
	_, err := fakenode.New(fakenode.Config{Root: newMachine(t, fakenode.Config{}).Root()})
	assert.ErrorContains(t, err, "in use")
}
