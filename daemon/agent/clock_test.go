package agent_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakenode"
)

func TestPermitsGoByTheAPIServersClock(t *testing.T) {
	t.Parallel()
	for name, ahead := range map[string]time.Duration{"the host is behind": 31 * time.Minute, "the host is ahead": -31 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newKubeletRig(t, fakenode.Config{})
			r.api.ahead.Store(int64(ahead))
			expired, fresh := metav1.NewTime(r.api.now().Add(-time.Minute)), metav1.NewTime(r.api.now().Add(30*time.Minute))
			r.await(idle, healthy)
			r.want(push(t, version2))
			r.await(staged, healthy)

			r.setGlobal(login(password))
			assert.WithinDuration(t, r.api.now().Add(5*time.Minute), r.awaitKubelet(v1alpha1.KubeletWritten).InUseAt.Time, time.Minute)
			r.permitRestart(func(p *v1alpha1.Permit) { p.Deadline = expired })
			r.permit(func(p *v1alpha1.Permit) { p.Deadline = expired })
			status := r.await(staged, v1alpha1.ReasonRebootFailed)
			assert.WithinDuration(t, r.api.now(), condition(status, v1alpha1.ConditionDegraded).LastTransitionTime.Time, time.Minute)
			time.Sleep(aWhile)
			assert.Empty(t, r.reboots())
			assert.Len(t, r.host.KubeletStarts(), 1)

			r.permitRestart(func(p *v1alpha1.Permit) { p.Deadline = fresh })
			r.awaitKubelet(v1alpha1.KubeletInUse)
			assert.Len(t, r.host.KubeletStarts(), 2)
			r.permit(func(p *v1alpha1.Permit) { p.Deadline = fresh })
			assert.Equal(t, "2.0", r.await(idle, healthy).Booted.Version)
		})
	}
}

func TestAHostThatWasSuspendedUsesNoExpiredPermit(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{})
	r.stage(push(t, version2))
	r.api.ahead.Store(int64(2 * time.Hour))
	r.permit()
	r.await(staged, v1alpha1.ReasonRebootFailed)
	assert.Zero(t, r.count("--unlock"))
	assert.Empty(t, r.reboots())
}
