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

// wholeLife takes the scene's nodes into a pool, through an update and out again,
// and checks the state after each.
func wholeLife(s *scene, settings ...setting) {
	s.t.Helper()
	image := s.push("2.0")
	pool := s.createPool(settings...)
	status := pool.awaitDeployed(image)
	s.requireOneRebootEach("2.0")
	require.EqualValues(s.t, len(s.nodes), status.UpdatedCount)
	pool.awaitHealth(v1alpha1.ReasonHealthy)
	for _, n := range s.nodes {
		n.awaitCredentials(s.passwords[0])
	}

	pool.delete()
	s.requireNoTrace()
	s.requireOneRebootEach("2.0")
}

func acceptedWrites(program *sandbox.Program) int {
	return len(slices.DeleteFunc(program.Writes(), func(write sandbox.Write) bool {
		return write.Status >= http.StatusMultipleChoices || write.IsEvent()
	}))
}

// controllerLife is wholeLife for two nodes that share a budget and a workload.
// It returns how many writes the controller made, and how often it was killed.
func controllerLife(s *scene, planKills func(*sandbox.Program)) (writes, kills int) {
	s.t.Helper()
	s.addNodes(2)
	s.runWorkload(2, 1)
	controller := s.Controller()
	writesBefore, killsBefore := acceptedWrites(controller), controller.Kills()
	planKills(controller)
	defer controller.KillAfter(0)
	wholeLife(s)
	return acceptedWrites(controller) - writesBefore, controller.Kills() - killsBefore
}

func TestKillingTheControllerAfterEachWriteInTurn(t *testing.T) {
	t.Parallel()
	var usual int
	t.Run("never", func(t *testing.T) { usual, _ = controllerLife(setScene(t, private), func(*sandbox.Program) {}) })
	require.Positive(t, usual)

	for n := 1; n <= usual; n++ {
		t.Run(fmt.Sprintf("write %d", n), func(t *testing.T) {
			writes, kills := controllerLife(newPrivateScene(t), func(controller *sandbox.Program) { controller.KillAfter(n) })
			// Writes are batched, so a run may need a few less than another.
			assert.True(t, kills == 1 || writes < n, "%d kills in %d writes", kills, writes)
		})
	}
}

func TestAControllerThatDiesAfterEveryWriteStillFinishes(t *testing.T) {
	writes, kills := controllerLife(newPrivateScene(t), func(controller *sandbox.Program) { controller.KillAfterEvery(1) })
	assert.InDelta(t, writes, kills, 1)
}

// sweepDaemons first counts the steps of an undisturbed daemon. It then runs one
// node for each step, all at once, whose daemon is killed after that step.
// plan arranges such a kill, or none for 0, and returns a count of the steps.
func sweepDaemons(t *testing.T, plan func(n *node, killAfter int) (steps func() int), settings ...setting) {
	t.Helper()
	var usual int
	t.Run("never", func(t *testing.T) {
		s := setScene(t, shared)
		steps := plan(s.addNode(), 0)
		wholeLife(s, settings...)
		usual = steps()
	})
	require.Positive(t, usual)

	const nodesAtOnce = 10
	for first := 1; first <= usual; first += nodesAtOnce {
		count := min(nodesAtOnce, usual-first+1)
		t.Run(fmt.Sprintf("%d to %d", first, first+count-1), func(t *testing.T) {
			s := newScene(t)
			s.rules.MaxUnavailable = count
			var steps []func() int
			for i, n := range s.addNodes(count) {
				steps = append(steps, plan(n, first+i))
			}
			wholeLife(s, append([]setting{maxUnavailable("100%")}, settings...)...)
			for i, n := range s.nodes {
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
	s := newScene(t)
	n := s.addNode()
	release := make(chan struct{})
	var pulls atomic.Int32
	image := s.push("2.0")
	s.repository.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		// Only hosts ask for blobs.
		if !strings.Contains(request.URL.Path, "/blobs/") {
			return false
		}
		pulls.Add(1)
		return sandbox.Hang(release)(w, request)
	})
	pool := s.createPool()
	s.eventually("the download is under way", func() bool { return pulls.Load() == 1 })

	old := n.pods()[0]
	s.remove(&old)
	s.eventually("a new daemon runs", func() bool { return s.pod(&old) == nil && len(n.pods()) == 1 })
	s.consistently("the download is not started again", func() bool { return pulls.Load() == 1 && n.activity() == v1alpha1.ReasonStaging })

	close(release)
	pool.awaitDeployed(image)
	s.requireOneRebootEach("2.0")
}

func TestARestartedControllerRemembersAHalt(t *testing.T) {
	s := newPrivateScene(t)
	s.push("2.0")
	pool, _ := haltOnFirstNode(s, fakebootc.Faults{FallsBack: true})
	s.awaitCordoned(0)

	s.Controller().Kill()
	pool.awaitRefresh()
	s.consistently("no host is rebooted again", func() bool { return s.reboots() == 1 && len(s.cordoned()) == 0 })
	pool.awaitHealth(v1alpha1.ReasonRolloutHalted)
}
