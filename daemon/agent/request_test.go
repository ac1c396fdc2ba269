package agent_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

func (r *rig) permitReboot() {
	boot := r.node().Status.Boot
	r.edit(func(s *spec) {
		s.RebootPermit = &v1alpha1.Permit{
			ID: "reboot-1", Action: v1alpha1.ActionReboot, Why: "a request", NodeUID: s.NodeUID, Boot: boot, Deadline: metav1.NewTime(time.Now().Add(time.Hour)),
		}
	})
}

func TestARequestedRebootNeverEntersOurStage(t *testing.T) {
	forEach(t, fakebootc.Releases(), func(t *testing.T, release fakebootc.Release) {
		r := newRig(t, onRelease(release))
		r.stage(push(t, version2))
		r.permitReboot()
		r.eventually("it has rebooted", func() bool { return len(r.node().Status.Reboots) > 0 })
		status := r.await(v1alpha1.ReasonStaged, healthy)
		require.Len(t, r.reboots(), 1)
		assert.Equal(t, fakebootc.InitialVersion, status.Booted.Version)
		assert.Equal(t, "reboot-1", status.AttemptedPermit)
		assert.Equal(t, "a request", status.Reboots[0].Why)
	})
}

func TestARequestedRebootEntersSomeoneElsesStageOnlyInAPoolWithNoImage(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.join()
	r.await(idle, healthy)
	r.stageByHand(push(t, version2))
	r.permitReboot()
	assert.Contains(t, r.await(idle, v1alpha1.ReasonRebootBlocked).NextBootDiffers, "ostree admin undeploy 0")
	assert.Empty(t, r.reboots())

	r.edit(func(s *spec) { s.ManageImage = false })
	r.eventually("it has rebooted", func() bool { return len(r.node().Status.Reboots) > 0 })
	assert.Equal(t, "2.0", r.node().Status.Reboots[0].To.Version)
}

func TestTheRecordOfRebootsIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.join()
	for range v1alpha1.MaxReboots + 1 {
		r.await(idle, healthy)
		r.strayReboot()
	}
	reboots := r.await(idle, healthy).Reboots
	require.Len(t, reboots, v1alpha1.MaxReboots)
	assert.Equal(t, "not Bootlace's doing", reboots[0].Why)
}
