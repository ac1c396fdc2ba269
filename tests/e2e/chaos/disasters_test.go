//go:build e2e && linux

package chaos

import (
	"errors"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/lab"
)

// disaster is a kind of trouble.
type disaster struct {
	name string
	// strike causes it and heals it. It reports whether it was seen to take effect.
	strike func(*run) bool
}

const (
	controllerKilled = "controller killed"
	daemonKilled     = "daemon killed"
)

var disasters = []disaster{
	{controllerKilled, func(r *run) bool { return r.awaitKill("/controller") }},
	{daemonKilled, func(r *run) bool { return r.awaitKill("/daemon") }},
	{"API server stopped", (*run).stopAPIServer},
	{"network cut", (*run).cutBriefly},
	{"network cut until NotReady", (*run).cutUntilNotReady},
	{"disk full under config.json", func(r *run) bool { return r.fillUnder(kubeletFile) }},
	{"disk full under auth.json", func(r *run) bool { return r.fillUnder(bootcFile) }},
}

// awaitKill waits for its victim, which may not be back from the last disaster yet.
func (r *run) awaitKill(program string) bool {
	for deadline := time.Now().Add(timeout / maxMisses); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if r.kill(program) {
			return true
		}
	}
	return false
}

// kill reports whether the program ran on any node.
func (r *run) kill(program string) bool {
	for _, i := range r.dice.Perm(len(r.Nodes)) {
		err := r.Nodes[i].Kill(r.Context(), program)
		if !errors.Is(err, lab.ErrNotRunning) && !errors.Is(err, lab.ErrNodeDown) {
			require.NoError(r.t, err)
			r.Say("!! " + program + " is killed on " + r.Nodes[i].Name)
			return true
		}
	}
	return false
}

// endure lets a disaster that has taken effect go on, though not past the end of
// the run. Half of them have a process killed on top.
func (r *run) endure(limit time.Duration) {
	pause := func() { time.Sleep(min(r.upTo(limit/2), time.Until(r.end))) }
	pause()
	switch roll := r.dice.IntN(4); {
	case roll == 0 && r.kill("/controller"):
		r.tally.onTop[controllerKilled]++
	case roll == 1 && r.kill("/daemon"):
		r.tally.onTop[daemonKilled]++
	}
	pause()
}

// mayRotate puts a rotation into half of the outages. Otherwise that of the pool's
// Secret, which takes a moment, would seldom meet one.
func (r *run) mayRotate() {
	if r.dice.IntN(2) == 0 {
		r.rotate(r.poolLogin)
		r.Say("The pool's pull secret is rotated meanwhile")
	}
}

func (r *run) stopAPIServer() bool {
	require.NoError(r.t, r.StopAPIServer(r.Context()))
	r.Say("!! The API server is stopped")
	r.mayRotate()
	r.endure(40 * time.Second) // often longer than the controller's lease
	require.Error(r.t, r.PingAPIServer(r.Context()), "the API server still answers")
	require.NoError(r.t, r.StartAPIServer(r.Context()))
	r.Say("The API server is back")
	return true
}

func (r *run) cutBriefly() bool {
	return r.whileCut(func(node *lab.Node) {
		r.Await(node.Name+" has lost packets", func(t *assert.CollectT) {
			lost, err := node.LostPackets(r.Context())
			require.NoError(t, err)
			assert.True(t, lost)
		})
		r.endure(30 * time.Second)
	})
}

func (r *run) cutUntilNotReady() bool {
	return r.whileCut(func(node *lab.Node) {
		r.Await(node.Name+" is NotReady", func(t *assert.CollectT) { assert.False(t, fixtures.IsReady(r.NodeObject(t, node))) })
		r.endure(100 * time.Second) // at times long enough for the controller's pod to be moved
	})
}

func (r *run) whileCut(wait func(*lab.Node)) bool {
	node := r.victim()
	require.NoError(r.t, node.CutNetwork(r.Context()))
	r.Say("!! The network of " + node.Name + " is cut")
	defer func() {
		require.NoError(r.t, node.RestoreNetwork(r.Context()))
		r.Say("The network of " + node.Name + " is back")
	}()
	r.mayRotate()
	wait(node)
	return true
}

// victim is any node, but more often the one that has a slot, where most can go wrong.
func (r *run) victim() *lab.Node {
	chosen, targeted := r.anyNode(), r.dice.IntN(2) == 0
	for _, node := range r.Nodes {
		if _, out := r.NodeObject(r.t, node).Annotations[v1alpha1.SlotAnnotation]; out && targeted {
			return node
		}
	}
	return chosen
}
