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
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/sandbox"
)

func TestALostLedgerIsRebuiltFromTheNodes(t *testing.T) {
	t.Parallel()
	for name, controllerIsDown := range map[string]bool{"under a running controller": false, "while the controller is down": true} {
		t.Run(name, func(t *testing.T) {
			s := newPrivateScene(t)
			s.addNodes(2)
			release := s.holdShutdowns()
			image := s.push("2.0")
			pool := s.createPool()
			out := s.awaitCordoned(1)[0]
			pool.awaitState(v1alpha1.ReasonRolloutInProgress, "rebooting", "waiting for room in maxUnavailable")

			if controllerIsDown {
				s.Controller().Suspend()
			}
			s.remove(read[corev1.ConfigMap](s, sandbox.Namespace, ledgerName))
			s.Controller().Resume()
			pool.awaitRefresh()
			s.consistently("the other node waits", func() bool { return len(s.cordoned()) == 1 && out.cordoned() })

			release()
			pool.awaitDeployed(image)
			s.requireOneRebootEach("2.0")
		})
	}
}

// programs returns the controller and the scene's daemons.
func (s *scene) programs() []*sandbox.Program {
	programs := []*sandbox.Program{s.Controller()}
	for _, n := range s.nodes {
		programs = append(programs, n.Daemon)
	}
	return programs
}

func (s *scene) writes() (all []sandbox.Write) {
	for _, program := range s.programs() {
		all = append(all, program.Writes()...)
	}
	return all
}

// settledWrites returns the programs' writes once a second has passed without one.
func (s *scene) settledWrites() (writes []sandbox.Write) {
	s.t.Helper()
	// A pool's status can run ahead of these writes by more than a second.
	for _, n := range s.nodes {
		s.eventually(n.Name+" has no restart permit, and its daemon has seen that", func() bool {
			object := n.bootcNode()
			return object.Spec.RestartPermit == nil && object.Status.ObservedGeneration == object.Generation
		})
	}
	s.eventually("the last writes are over", func() bool {
		writes = s.writes()
		time.Sleep(time.Second)
		return len(s.writes()) == len(writes)
	})
	return writes
}

func TestIdleIsSilent(t *testing.T) {
	s := newPrivateScene(t)
	s.upgrade(func(values *chart.Values) {
		values.Controller.ExtraArgs = append(values.Controller.ExtraArgs, "--tag-resolution-interval=1s")
		values.Daemon.ExtraArgs = []string{"--bootc-poll-interval=1s"}
	})
	s.addNodes(2)
	image := s.push("2.0")
	s.createPool().awaitDeployed(image)
	s.createPool(secretRef("default", "refused"), selecting(map[string]string{sceneLabel: "none"})).awaitHealth(v1alpha1.ReasonSecretError)
	before := s.settledWrites()

	requireSilence := func(while string) {
		asked := s.repository.Requests()
		s.eventually("the tag is checked again", func() bool { return s.repository.Requests() > asked })
		time.Sleep(stillness)
		require.Equal(t, before, s.writes(), "there were writes while %s", while)
	}

	requireSilence("the tag and the hosts were polled")
	for _, program := range s.programs() {
		program.Kill()
	}
	requireSilence("the programs started again")
}

func TestAStandbyFinishesTheRolloutOfALeaderThatDies(t *testing.T) {
	s := newPrivateScene(t)
	s.addControllerArgs("--leader-elect=true")
	s.addNodes(2)
	release := s.holdShutdowns()
	image := s.push("2.0")
	pool := s.createPool()
	s.awaitCordoned(1)

	leader, standby := s.Replica(0), s.Replica(1)
	logged, wrote := len(standby.Log.String()), len(standby.Writes())
	s.scaleController(2)
	s.eventually("the standby runs", func() bool { return strings.Contains(standby.Log.String()[logged:], "Starting") })
	pool.awaitRefresh()
	require.Empty(t, standby.Writes()[wrote:], "only the leader acts")

	leader.Suspend()
	defer leader.Resume()
	release()
	pool.awaitDeployed(image)
	s.requireOneRebootEach("2.0")
	assert.NotEmpty(t, standby.Writes()[wrote:])
}

func TestTheControllerAnswersProbesAndGivesUpItsLeaseWhenStopped(t *testing.T) {
	s := newPrivateScene(t)
	ports, err := apiserver.FreePorts(1)
	require.NoError(t, err)
	address := net.JoinHostPort("127.0.0.1", ports[0])
	s.addControllerArgs("--leader-elect=true", "--health-probe-bind-address="+address)
	s.createPool(withoutImage).awaitState(v1alpha1.ReasonNoImage)

	for _, path := range []string{"/healthz", "/readyz"} {
		response, err := http.Get("http://" + address + path)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, http.StatusOK, response.StatusCode, path)
	}
	holder := func() string {
		return *read[coordinationv1.Lease](s, sandbox.Namespace, controllerName).Spec.HolderIdentity
	}
	require.NotEmpty(t, holder())

	logged := len(s.Controller().Log.String())
	s.scaleController(0)
	assert.Empty(t, holder())
	assert.Contains(t, s.Controller().Log.String()[logged:], "exited: <nil>")
	assert.NotContains(t, s.Controller().Log.String()[logged:], "leader election lost")
}

// As when a leader was frozen past its lease, and another has acted meanwhile.
func TestALedgerThatAnotherHasChangedIsReadAgainBeforeAnyWrite(t *testing.T) {
	s := newPrivateScene(t)
	s.addNode()
	image := s.push("2.0")
	s.createPool().awaitDeployed(image)
	s.eventually("the slot is free", func() bool { return !strings.Contains(s.ledger(), s.name) })

	ledger := read[corev1.ConfigMap](s, sandbox.Namespace, ledgerName)
	ledger.Data = map[string]string{"ledger.json": `{"slots":[{"node":"long-gone","nodeUID":"1","id":"theirs"}]}`}
	require.NoError(t, s.Client.Update(s.ctx, ledger))

	// Adopting a node that needs no update writes no ledger by itself.
	s.addHost(fakenode.Config{Setup: fakebootc.Setup{Initial: fakebootc.Deployment{Image: image.Reference, Digest: image.Digest, Version: "2.0"}}})
	s.eventually("the other's slot is seen, and freed", func() bool { return !strings.Contains(s.ledger(), "long-gone") })
}
