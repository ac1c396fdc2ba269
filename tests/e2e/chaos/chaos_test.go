//go:build e2e && linux

// Package chaos runs rollouts and rotations in the lab while disasters strike.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

var (
	duration = flag.Duration("duration", 0, "how long to start new rounds for; a run always lasts until it has had each kind of round and disaster")
	seed     = flag.Uint64("seed", 0, "decides the order of rounds and disasters, their victims and their lengths; 0 picks one")
)

const (
	// timeout bounds each wait, on a machine that may be very busy.
	timeout = 10 * time.Minute
	// maxStrikes is the most disasters in one round, after which it has to converge.
	maxStrikes = 4
	// maxMisses is how often in a row a disaster may find nothing to strike.
	maxMisses = 10
)

// installed holds the values of the release.
var installed = chart.Values{PullSecretNamespaces: []string{poolSecret.Namespace}, HookNamespaces: []string{hookNamespace}}

func TestMain(m *testing.M) {
	install := func(ctx context.Context, l *lab.Lab) error { return l.Install(ctx, &installed) }
	labtest.MainWith(m, "chaos", []lab.Option{lab.ForChaos}, install, labtest.NoPasswordLeaked)
}

// run is one run of chaos.
type run struct {
	*fixture
	watcher    *invariants.Watcher
	dice       *rand.Rand
	rounds     *deck[round]
	disasters  *deck[disaster]
	tally      tally
	began, end time.Time
}

func TestPromisesHoldThroughDisasters(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64N(1_000_000) + 1
	}
	t.Logf("-seed=%d", *seed)
	f := newFixture(t)
	untouched := f.describeHosts(t)
	r := &run{
		fixture: f, watcher: f.KeepPromises(invariants.Rules{MaxUnavailable: 1}),
		dice: rand.New(rand.NewPCG(*seed, 0)), rounds: newDeck(rounds, *seed, 1), disasters: newDeck(disasters, *seed, 2),
		tally: newTally(),
	}
	f.createPool()
	stopNarrating := f.narrate()
	defer stopNarrating()
	defer func() { t.Log(r.summary()) }()

	r.began = time.Now()
	r.end = r.began.Add(*duration)
	for number := 1; time.Now().Before(r.end) || !r.rounds.dealtOnce() || !r.disasters.dealtOnce(); number++ {
		r.playRound(number, r.rounds.draw())
	}
	for _, kind := range disasters {
		require.Positive(t, r.tally.strikes[kind.name], "%q never struck", kind.name)
	}

	f.Say("The pool is deleted")
	f.pool.Delete()
	f.requireNothingLeft(untouched)
	f.requireExpectedBoots()
}

// playRound makes a change, strikes for as long as that is under way, and waits for it to converge.
func (r *run) playRound(number int, kind round) {
	r.Say(fmt.Sprintf("===== Round %d: %s", number, kind.name))
	kind.begin(r.fixture)
	for strikes := range maxStrikes {
		time.Sleep(r.upTo(kind.pace))
		busy := !holds(r.converged)
		if !busy && strikes > 0 {
			break
		}
		r.tally.strike(r.strike(), busy)
	}
	r.awaitConverged()
	r.requireExpectedBoots()
	r.requireHooksRan()
	r.revokeOldLogins()
	r.pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Rollout.Windows = nil })
	require.NoError(r.t, r.watcher.Verify(r.Context()))
	r.tally.rounds[kind.name]++
}

// strike returns the next disaster, once it has struck and is healed.
func (r *run) strike() disaster {
	kind := r.disasters.draw()
	for range maxMisses {
		if kind.strike(r) {
			return kind
		}
		r.Say("That missed, and is tried again")
	}
	require.FailNow(r.t, "a disaster keeps missing", kind.name)
	return kind
}

func (r *run) upTo(limit time.Duration) time.Duration {
	return time.Duration(r.dice.Float64() * float64(limit))
}

func (r *run) anyNode() *lab.Node { return r.Nodes[r.dice.IntN(len(r.Nodes))] }
