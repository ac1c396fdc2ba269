package integration

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/sandbox"
)

func rollingBack(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.OnFailure = v1alpha1.RollBack }

func oneCanary(soakSeconds int32) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Canary = &v1alpha1.Canary{Nodes: 1, SoakSeconds: soakSeconds}
	}
}

// failCanary has the first node take an image and stop being Ready during its soak.
func failCanary(f *fixture) (p *pool, canary *node, bad osimage.Pushed) {
	f.t.Helper()
	f.addNodes(2)
	bad = f.push("2.0")
	p = f.createPool(rollingBack, oneCanary(3600))
	p.awaitState(v1alpha1.ReasonSoaking)
	updated := f.nodesWhere(func(n *node) bool { return n.reboots() == 1 })
	require.Len(f.t, updated, 1)

	f.repository.Intercept(sandbox.Refuse(http.StatusBadGateway))
	p.set(paused)
	updated[0].setReady(false)
	p.awaitHealth(v1alpha1.ReasonRolloutHalted, "is being rolled back", updated[0].Name)
	updated[0].setReady(true)
	updated[0].awaitActivity(v1alpha1.ReasonStaged)
	return p, updated[0], bad
}

func TestABadCanaryGoesBackWithoutTheRegistryAndAGoodImageFollows(t *testing.T) {
	f := newFixture(t)
	pool, canary, bad := failCanary(f)
	canary.Daemon.KillAfterEvery(2)
	pool.set(resumed)

	status := pool.awaitHealth(v1alpha1.ReasonRolledBack, canary.Name, "did not stay Ready")
	assert.Equal(t, []string{bad.Digest}, status.RejectedDigests)
	assert.Equal(t, []string{oldVersion, "2.0", oldVersion}, canary.versions())
	assert.Equal(t, 2, f.reboots())
	assert.Empty(t, f.cordoned())
	f.eventually("no host has the image staged", func() bool { return f.nodes[0].staged() == nil && f.nodes[1].staged() == nil })

	canary.Daemon.KillAfterEvery(0)
	f.repository.Intercept(nil)
	good := f.push("2.1")
	pool.set(oneCanary(1))
	pool.refresh()
	history := pool.awaitDeployed(good).History
	require.Len(t, history, 2)
	assert.Equal(t, []string{"2.1", "Completed", "2.0", "RolledBack"},
		[]string{history[0].Version, string(history[0].Outcome), history[1].Version, string(history[1].Outcome)})
}

func TestARollbackThatIsCalledOffIsNotLeftQueued(t *testing.T) {
	f := newFixture(t)
	pool, canary, _ := failCanary(f)
	queued := func() bool {
		state, err := canary.Host.State()
		require.NoError(t, err)
		return state.RollbackQueued()
	}
	require.False(t, queued(), "there is no permit yet")

	canary.setFaults(fakebootc.Faults{IgnoresReboot: true})
	pool.set(resumed)
	f.eventually("the rollback is queued", queued)
	canary.setHold("true")
	f.awaitCordoned(0)
	assert.False(t, queued())
}

func TestAHostThatWasRolledBackByHandStaysThere(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	pool := f.createPool(imageRef(f.push("2.0").Reference))
	pool.awaitState(v1alpha1.ReasonAllUpdated, "1 of 1")

	f.rules.Excused[n.Name] = []invariants.Kind{invariants.UnapprovedImage}
	_, err := n.Host.Exec(f.ctx, "bootc", "rollback")
	require.NoError(t, err)
	n.strayReboot()
	pool.awaitHealth(v1alpha1.ReasonNodeDegraded, n.Name, "by hand")
	pool.retry()
	f.consistently("it is not updated again", func() bool { return n.reboots() == 2 && !n.cordoned() && n.staged() == nil })
}
