package agent_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
)

const (
	watchdogTimer = "/etc/systemd/system/bootlace-watchdog.timer"
	armedFile     = "/var/lib/bootlace/armed"
)

func withWatchdog(permit *v1alpha1.Permit) { permit.WatchdogSeconds = 90 }

func (r *rig) watchdog() metav1.Condition {
	return condition(r.await(idle, healthy), v1alpha1.ConditionWatchdog)
}

func (r *rig) stageForWatchdog() metav1.Condition {
	r.stage(push(r.t, version2))
	r.edit(func(s *spec) { s.Watchdog = true })
	return condition(r.await(v1alpha1.ReasonStaged, healthy), v1alpha1.ConditionWatchdog)
}

func TestAWatchdogIsArmedUntilTheNodeHasRejoined(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	assert.Equal(t, v1alpha1.ReasonAvailable, r.stageForWatchdog().Reason)
	assert.False(t, r.has(watchdogTimer))

	r.permit(withWatchdog)
	assert.Equal(t, v1alpha1.ReasonArmed, r.watchdog().Reason)
	timer, err := r.host.ReadFile(watchdogTimer)
	require.NoError(t, err)
	assert.Contains(t, string(timer), "\nOnActiveSec=90\n")
	for _, name := range []string{"bootlace-watchdog.service", "sysinit.target.d/bootlace-watchdog.conf", "bootc-fetch-apply-updates.service.d/bootlace-watchdog.conf"} {
		unit, err := r.host.ReadFile("/etc/systemd/system/" + name)
		require.NoError(t, err)
		assert.Contains(t, string(unit), "[Unit]")
	}

	r.edit(func(s *spec) { s.Rejoined = s.Permit.ID })
	assert.Equal(t, v1alpha1.ReasonAvailable, r.watchdog().Reason)
	assert.False(t, r.has(armedFile))
	r.leave()
}

func TestAHostThatCanHaveNoWatchdogSaysSoOnceItHasStaged(t *testing.T) {
	for cause, prepare := range map[string]func(*rig){
		"transient": func(r *rig) {
			require.NoError(r.t, r.host.WriteFile("/proc/1/mounts", []byte("overlay /etc overlay rw 0 0\n")))
		},
		"greenboot": func(r *rig) {
			r.host.SetBootUnit("greenboot-healthcheck.service", fakenode.BootUnit{Unit: decide.Unit{Exists: true, Exit: &decide.Exit{}}})
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, settings{})
			prepare(r)
			watchdog := r.stageForWatchdog()
			assert.Equal(t, v1alpha1.ReasonUnprotected, watchdog.Reason)
			assert.Contains(t, watchdog.Message, cause)
		})
	}
}

func TestAWatchdogGoesFromAHostThatFellBackWithoutIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.stage(push(t, version2))
	r.fault(fakebootc.Faults{FallsBack: true})
	r.permit(withWatchdog)
	assert.NotContains(t, r.await(idle, v1alpha1.ReasonFellBack).FallbackCause, "watchdog")
	assert.False(t, r.has(armedFile))
	assert.False(t, r.has(watchdogTimer))
}
