package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/sandbox"
)

// wholeLife takes the fixture's nodes into a pool, through an update and out again,
// and checks the state after each.
func wholeLife(f *fixture, settings ...setting) {
	f.t.Helper()
	image := f.push("2.0")
	pool := f.createPool(settings...)
	status := pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
	require.EqualValues(f.t, len(f.nodes), status.UpdatedCount)
	pool.awaitHealth(v1alpha1.ReasonHealthy)
	for _, n := range f.nodes {
		n.awaitCredentials(f.passwords[0])
	}

	pool.delete()
	f.requireNoTrace()
	f.requireOneRebootEach("2.0")
}

func acceptedWrites(program *sandbox.Program) int {
	return len(slices.DeleteFunc(program.Writes(), func(write sandbox.Write) bool {
		return write.Status >= http.StatusMultipleChoices || write.IsEvent()
	}))
}

// controllerLife is wholeLife for two nodes that share a budget and a workload.
// It returns how many writes the controller made, and how often it was killed.
func controllerLife(f *fixture, firstKill, killEvery int) (writes, kills int) {
	f.t.Helper()
	f.addNodes(2)
	f.runWorkload(2, 1)
	controller := f.Controller()
	writesBefore, killsBefore := acceptedWrites(controller), controller.Kills()
	controller.PlanKills(firstKill, killEvery)
	defer controller.KillAfter(0)
	wholeLife(f)
	return acceptedWrites(controller) - writesBefore, controller.Kills() - killsBefore
}

// Each run kills the controller after every fifth write, and starts one write later than the last.
func TestKillingTheControllerAfterEachWriteInTurn(t *testing.T) {
	t.Parallel()
	const stride = 5
	for first := 1; first <= stride; first++ {
		t.Run(fmt.Sprintf("from write %d", first), func(t *testing.T) {
			writes, kills := controllerLife(newPrivateFixture(t), first, stride)
			require.Greater(t, writes, 2*stride)
			assert.InDelta(t, (writes-first)/stride+1, kills, 1, "the kills in %d writes", writes)
		})
	}
}

func TestAControllerThatDiesAfterEveryWriteStillFinishes(t *testing.T) {
	writes, kills := controllerLife(newPrivateFixture(t), 1, 1)
	assert.InDelta(t, writes, kills, 1)
}

// sweepDaemons first counts the steps of an undisturbed daemon. It then runs one
// node for each step, all at once, whose daemon is killed after that step.
// plan arranges such a kill, or none for 0, and returns a count of the steps.
func sweepDaemons(t *testing.T, plan func(n *node, killAfter int) (steps func() int), settings ...setting) {
	t.Helper()
	var usual int
	t.Run("never", func(t *testing.T) {
		f := newFixtureIn(t, takeCluster(t, shared))
		steps := plan(f.addNode(), 0)
		wholeLife(f, settings...)
		usual = steps()
	})
	require.Positive(t, usual)

	const nodesAtOnce = 10
	for first := 1; first <= usual; first += nodesAtOnce {
		count := min(nodesAtOnce, usual-first+1)
		t.Run(fmt.Sprintf("%d to %d", first, first+count-1), func(t *testing.T) {
			f := newFixture(t)
			f.rules.MaxUnavailable = count
			var steps []func() int
			for i, n := range f.addNodes(count) {
				steps = append(steps, plan(n, first+i))
			}
			wholeLife(f, append([]setting{maxUnavailable("100%"), noCanary}, settings...)...)
			for i, n := range f.nodes {
				assert.True(t, n.Daemon.Kills() == 1 || steps[i]() < first+i, "the daemon on %s was not killed", n.Name)
			}
		})
	}
}

func TestKillingADaemonAfterEachAPIWriteInTurn(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]setting{"full reboot": nil, "soft reboot": {softReboots}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sweepDaemons(t, func(n *node, killAfter int) func() int {
				n.Daemon.KillAfter(killAfter)
				return func() int { return acceptedWrites(n.Daemon) }
			}, settings...)
		})
	}
}

func TestKillingADaemonAfterEachCallToItsHostInTurn(t *testing.T) {
	t.Parallel()
	sweepDaemons(t, func(n *node, killAfter int) func() int {
		var calls atomic.Int64
		n.Host.AfterWrite(func(string) {
			if int(calls.Add(1)) == killAfter {
				n.Daemon.Kill()
			}
		})
		return func() int { return int(calls.Load()) }
	})
}

func TestARestartedDaemonFindsItsDownloadAgain(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	release := make(chan struct{})
	var pulls atomic.Int32
	image := f.push("2.0")
	f.repository.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		// Only hosts ask for blobs.
		if !strings.Contains(request.URL.Path, "/blobs/") {
			return false
		}
		pulls.Add(1)
		return sandbox.Hang(release)(w, request)
	})
	pool := f.createPool()
	f.eventually("the download is under way", func() bool { return pulls.Load() == 1 })

	old := n.pods()[0]
	f.remove(&old)
	f.eventually("a new daemon runs", func() bool { return f.pod(&old) == nil && len(n.pods()) == 1 })
	f.consistently("the download is not started again", func() bool { return pulls.Load() == 1 && n.activity() == v1alpha1.ReasonStaging })

	close(release)
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
}

func TestARestartedControllerRemembersAHalt(t *testing.T) {
	f := newPrivateFixture(t)
	f.push("2.0")
	pool, _ := haltOnFirstNode(f, fakebootc.Faults{FallsBack: true})
	f.awaitCordoned(0)

	f.Controller().Kill()
	pool.awaitRefresh()
	pool.holdsThroughPasses("no host is rebooted again", func() bool { return f.reboots() == 1 && len(f.cordoned()) == 0 })
	pool.awaitHealth(v1alpha1.ReasonRolloutHalted)
}
