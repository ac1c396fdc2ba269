package integration

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/apiserver"
	"bootlace/tests/framework/sandbox"
)

func TestALostLedgerIsRebuiltFromTheNodes(t *testing.T) {
	t.Parallel()
	for name, controllerIsDown := range map[string]bool{"under a running controller": false, "while the controller is down": true} {
		t.Run(name, func(t *testing.T) {
			f := newPrivateFixture(t)
			f.addNodes(2)
			release := f.holdShutdowns()
			image := f.push("2.0")
			pool := f.createPool(noCanary)
			out := f.awaitCordoned(1)[0]
			pool.awaitState(v1alpha1.ReasonRolloutInProgress, "rebooting", "waiting for room in maxUnavailable")

			if controllerIsDown {
				f.Controller().Suspend()
			}
			f.remove(read[corev1.ConfigMap](f, sandbox.Namespace, ledgerName))
			f.Controller().Resume()
			pool.awaitRefresh()
			pool.holdsThroughPasses("the other node waits", func() bool { return len(f.cordoned()) == 1 && out.cordoned() })

			release()
			pool.awaitDeployed(image)
			f.requireOneRebootEach("2.0")
		})
	}
}

// programs returns the controller and the fixture's daemons.
func (f *fixture) programs() []*sandbox.Program {
	programs := []*sandbox.Program{f.Controller()}
	for _, n := range f.nodes {
		programs = append(programs, n.Daemon)
	}
	return programs
}

func (f *fixture) writes() (all []sandbox.Write) {
	for _, program := range f.programs() {
		all = append(all, program.Writes()...)
	}
	return all
}

// settledWrites returns the programs' writes once a second has passed without one.
func (f *fixture) settledWrites() (writes []sandbox.Write) {
	f.t.Helper()
	// A pool's status can run ahead of these writes by more than a second.
	for _, n := range f.nodes {
		f.eventually(n.Name+" has no restart permit, and its daemon has seen that", func() bool {
			object := n.bootcNode()
			return object.Spec.RestartPermit == nil && object.Status.ObservedGeneration == object.Generation
		})
	}
	f.eventually("the last writes are over", func() bool {
		writes = f.writes()
		time.Sleep(time.Second)
		return len(f.writes()) == len(writes)
	})
	return writes
}

func TestIdleIsSilentUntilTheTagMoves(t *testing.T) {
	f := newPrivateFixture(t)
	f.upgrade(func(values *chart.Values) {
		values.Controller.ExtraArgs = append(values.Controller.ExtraArgs, "--tag-resolution-interval=1s")
		values.Daemon.ExtraArgs = []string{"--bootc-poll-interval=1s"}
	})
	f.addNodes(2)
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitDeployed(image)
	f.createPool(secretRef("default", "refused"), selecting(map[string]string{fixtureLabel: "none"})).awaitHealth(v1alpha1.ReasonSecretError)
	before := f.settledWrites()

	requireSilence := func(while string) {
		asked := f.repository.Requests()
		f.eventually("the tag is checked again", func() bool { return f.repository.Requests() > asked })
		time.Sleep(quietPeriod)
		require.Equal(t, before, f.writes(), "there were writes while %s", while)
	}

	requireSilence("the tag and the hosts were polled")
	for _, program := range f.programs() {
		program.Kill()
	}
	requireSilence("the programs started again")

	pool.set(paused)
	pool.awaitStatus("has seen the pause", func(status v1alpha1.BootcNodePoolStatus) bool { return status.TargetDigest == image.Digest })
	next := f.push("3.0")
	pool.awaitStatus("follows the tag", func(status v1alpha1.BootcNodePoolStatus) bool { return status.TargetDigest == next.Digest })
}

func TestAStandbyFinishesTheRolloutOfALeaderThatDies(t *testing.T) {
	f := newPrivateFixture(t)
	f.addControllerArgs("--leader-elect=true")
	f.addNodes(2)
	release := f.holdShutdowns()
	image := f.push("2.0")
	pool := f.createPool()
	f.awaitCordoned(1)

	leader, standby := f.Replica(0), f.Replica(1)
	logged, wrote := len(standby.Log.String()), len(standby.Writes())
	f.scaleController(2)
	f.eventually("the standby runs", func() bool { return strings.Contains(standby.Log.String()[logged:], "Starting") })
	pool.awaitRefresh()
	require.Empty(t, standby.Writes()[wrote:], "only the leader acts")

	leader.Suspend()
	defer leader.Resume()
	release()
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
	assert.NotEmpty(t, standby.Writes()[wrote:])
}

func TestTheControllerAnswersProbesAndGivesUpItsLeaseWhenStopped(t *testing.T) {
	f := newPrivateFixture(t)
	ports, err := apiserver.FreePorts(1)
	require.NoError(t, err)
	address := net.JoinHostPort("127.0.0.1", ports[0])
	f.addControllerArgs("--leader-elect=true", "--health-probe-bind-address="+address)
	f.createPool(withoutImage).awaitState(v1alpha1.ReasonNoNodes)

	for _, path := range []string{"/healthz", "/readyz"} {
		response, err := http.Get("http://" + address + path)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, http.StatusOK, response.StatusCode, path)
	}
	holder := func() string {
		return *read[coordinationv1.Lease](f, sandbox.Namespace, controllerName).Spec.HolderIdentity
	}
	require.NotEmpty(t, holder())

	logged := len(f.Controller().Log.String())
	f.scaleController(0)
	assert.Empty(t, holder())
	assert.Contains(t, f.Controller().Log.String()[logged:], "exited: <nil>")
	assert.NotContains(t, f.Controller().Log.String()[logged:], "leader election lost")
}

// As when a leader was frozen past its lease, and another has acted meanwhile.
func TestALedgerThatAnotherHasChangedIsReadAgainBeforeAnyWrite(t *testing.T) {
	f := newPrivateFixture(t)
	f.addNode()
	image := f.push("2.0")
	f.createPool().awaitDeployed(image)
	f.eventually("the slot is free", func() bool { return !strings.Contains(f.ledger(), f.name) })

	ledger := read[corev1.ConfigMap](f, sandbox.Namespace, ledgerName)
	ledger.Data = map[string]string{"ledger.json": `{"slots":[{"node":"long-gone","nodeUID":"1","id":"theirs"}]}`}
	require.NoError(t, f.Client.Update(f.ctx, ledger))

	// Adopting a node that needs no update writes no ledger by itself.
	f.addHost(runningImage(image, "2.0"))
	f.eventually("the other's slot is seen, and freed", func() bool { return !strings.Contains(f.ledger(), "long-gone") })
}
