package hooks

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func TestAHookThatCannotRunIsNamedUntilItCan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, pool := newFakeAPI(t), &v1alpha1.BootcNodePool{}
		pool.Spec.Hooks.PostReboot = []v1alpha1.HookReference{{Namespace: "storage", CronJob: "check"}}
		var notices atomic.Int32
		checker := NewChecker(api.client.BatchV1(), []string{"storage"}, func() { notices.Add(1) })
		after := func(pause time.Duration, change func()) plan.Delivery {
			api.with(change)
			time.Sleep(pause)
			synctest.Wait()
			checker.SetPools([]*v1alpha1.BootcNodePool{pool})
			return checker.State(pool)
		}
		assert.Equal(t, plan.Delivery{Pending: true}, after(0, func() {}))

		go func() { assert.NoError(t, checker.Start(t.Context())) }()
		assert.Equal(t, plan.Delivery{Problem: "CronJob storage/check does not exist"}, after(0, func() {}))
		assert.Zero(t, after(problemPoll, func() { api.cronJob = &batchv1.CronJob{} }))
		assert.Zero(t, after(soundPoll, func() { api.refusal = http.StatusInternalServerError }), "an outage is not the hook's fault")
		assert.Contains(t, after(soundPoll, func() { api.refusal = http.StatusForbidden }).Problem, "has lost Bootlace's Role")
		assert.Contains(t, after(problemPoll, func() {
			api.refusal, api.cronJob.Spec.JobTemplate.Spec.Parallelism = 0, new(int32(0))
		}).Problem, "parallelism 0")
		assert.EqualValues(t, 4, notices.Load())

		pool.Spec.Hooks.PostReboot[0].Namespace = "kube-system"
		assert.Zero(t, after(0, func() {}), "the planner refuses it")
		after(time.Hour, func() { api.requests = 0 })
		api.with(func() { assert.Zero(t, api.requests) })
	})
}
