// Package simulation drives the real planner and the daemon's real decisions
// through whole rollouts, in an order and under disasters that one seed decides,
// and checks the promises after every step. Only tests use it.
//
// docs/simulation.md says what is real and what is modelled.
package simulation

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// violationError is a broken promise.
type violationError struct {
	// promise is its number, such as "P1".
	promise string
	step    int
	detail  string
}

func (v *violationError) Error() string {
	return fmt.Sprintf("%s is broken at step %d: %s", v.promise, v.step, v.detail)
}

// world is one run: a cluster, its hosts, and the programs under test.
type world struct {
	rand       *rand.Rand
	transcript io.Writer // nil for none
	tally      Tally
	violation  *violationError

	clock  instant
	steps  int
	serial int
	actors []*actor
	// acting is who takes the present step.
	acting string
	storm  storm

	revision   int
	pools      *table[*v1alpha1.BootcNodePool]
	nodes      *table[*corev1.Node]
	bootcNodes *table[*v1alpha1.BootcNode]
	ledger     *corev1.ConfigMap // nil while it is lost

	leaders       []*leader
	leaderNode    string
	machines      []*machine
	images        []*image
	tagged        map[string]*image
	registryDown  bool
	jobs          map[plan.HookRun]plan.HookState
	hooksFail     bool
	globalSecret  []byte
	secretHash    string
	clusterBudget *intstr.IntOrString
	maxRoutine    int

	oracle *oracle
}

// Run plays one seed, and returns the first promise that it breaks. If transcript
// is not nil, it gets a line for all that happens.
func Run(seed uint64, transcript io.Writer) (tally Tally, err error) {
	w := newWorld(seed, transcript)
	defer w.stopAll()
	defer func() {
		if cause := recover(); cause != nil {
			tally, err = w.tally, fmt.Errorf("panic at step %d: %v\n%s", w.steps, cause, debug.Stack())
		}
	}()
	w.populate()
	for _, act := range []func(){w.rage, w.abate, w.heal, w.tryAgain, w.rollOutAgain, w.restartAll, w.uninstall} {
		if act(); w.violation != nil {
			return w.tally, w.violation
		}
	}
	w.tally[Seeds]++
	w.tally[Steps] += w.steps
	return w.tally, nil
}

func newWorld(seed uint64, transcript io.Writer) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), transcript: transcript, tally: Tally{}, jobs: map[plan.HookRun]plan.HookState{}, tagged: map[string]*image{}}
	w.oracle = newOracle(w)
	w.pools = newTable(w, w.oracle.poolChanged)
	w.nodes = newTable(w, w.oracle.nodeChanged)
	w.bootcNodes = newTable(w, w.oracle.bootcNodeChanged)
	return w
}

// abate ends the disasters, but mends nothing that they broke.
func (w *world) abate() {
	w.heading("The disasters stop")
	w.storm = storm{}
	for _, a := range w.actors {
		a.stalledUntil = 0
	}
	for len(w.leaders) > 1 {
		w.leaders[0].die()
	}
	w.runFor(time.Hour)
	if w.oracle.checkReasons() {
		w.tally[Converged]++
	} else {
		w.tally[StatedReason]++
	}
}

// heal leaves nothing in a rollout's way but the failures that it has had.
func (w *world) heal() {
	w.heading("Every fault is mended")
	w.hooksFail = false
	w.setRegistryDown(false)
	for _, image := range w.images {
		image.defect = sound
	}
	for _, m := range w.machines {
		m.mend()
	}
	for _, name := range w.pools.names() {
		w.editPool(name, func(pool *v1alpha1.BootcNodePool) {
			pool.Spec.Rollout.Paused, pool.Spec.Rollout.Freezes, pool.Spec.Rollout.Windows = false, nil, nil
			if w.oracle.misordered(pool) {
				pool.Spec.Rollout.After = nil
			}
		})
		w.approve(name)
	}
	w.settle()
	w.oracle.checkReasons()
}

// tryAgain does what a halted pool's message advises, after which nothing is left to excuse it.
func (w *world) tryAgain() {
	w.heading("Pools that are not up to date are told to go on")
	w.oracle.harmed = false
	for _, name := range w.pools.names() {
		switch pool := w.pools.get(name); {
		case upToDate(pool):
		case w.oracle.movedByHand(pool) || w.chance(2):
			w.giveImage(name, w.newImage(sound))
		default:
			w.retry(name)
		}
	}
	w.approveAll()
	w.settle()
	if !w.oracle.checkReasons() {
		w.fail("P7", "with nothing in their way, the pools did not converge")
	}
}

// rollOutAgain shows that the disasters left nothing behind to trip a later rollout,
// also in runs that converged by losing their nodes or pools.
func (w *world) rollOutAgain() {
	w.heading("All nodes take one more image")
	target, pool := w.newImage(sound), poolNames[0]
	if w.pools.get(pool) == nil {
		w.createPool(pool, target)
		w.editPool(pool, func(pool *v1alpha1.BootcNodePool) { pool.Spec.Rollout.Windows, pool.Spec.Rollout.After = nil, nil })
	}
	for _, name := range w.pools.names() {
		w.giveImage(name, target)
	}
	w.approveAll()
	for _, m := range w.machines {
		if m.node == nil {
			m.register(pool)
		} else if w.pools.get(m.node.Labels[poolLabel]) == nil {
			m.editNode(func(node *corev1.Node) { node.Labels[poolLabel] = pool })
		}
	}
	w.settle()
	if !w.oracle.checkReasons() || slices.ContainsFunc(w.machines, func(m *machine) bool { return m.booted != target }) {
		w.fail("P7", "with no disaster, not all nodes took %s", target)
	}
}

// restartAll shows that no process knew anything that the API and the hosts do not.
func (w *world) restartAll() {
	w.heading("Every process restarts")
	restart := func() {
		w.stopAll()
		w.startLeader()
		w.settle()
	}
	if w.oracle.ledger == nil || w.leaders[0].rivalled {
		restart() // An idle leader does not look at the ledger, so others' damage waits for the next.
	}
	before := w.revision
	if restart(); w.revision != before {
		w.fail("P6", "restarting a settled cluster's processes made %d writes", w.revision-before)
	}
}

func (w *world) uninstall() {
	w.heading("The pools are deleted")
	for _, name := range w.pools.names() {
		w.deletePool(name)
	}
	w.settle()
	w.oracle.checkNothingIsLeft()
}

func (w *world) stopAll() {
	for len(w.leaders) > 0 {
		w.leaders[0].die()
	}
	for _, m := range w.machines {
		m.killDaemon()
	}
}

// fail ends the run once this step has.
func (w *world) fail(promise, format string, args ...any) {
	if w.violation == nil {
		w.violation = &violationError{promise: promise, step: w.steps, detail: fmt.Sprintf(format, args...)}
		w.heading(w.violation.Error())
	}
}

// chance is true one time in n, and never for 0.
func (w *world) chance(n int) bool { return n > 0 && w.rand.IntN(n) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

// unique returns a name that this run has not used.
func (w *world) unique(prefix string) string {
	w.serial++
	return fmt.Sprint(prefix, w.serial)
}
