// Package simulation runs the controller's and the daemon's real passes through whole
// rollouts, in an order and under disasters that one seed decides, and has package
// invariants check every step. docs/development/simulation.md says what is real and what is simulated.
package simulation

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/rollout/ledger"
	"bootlace/tests/framework/fakenode/memdisk"
	"bootlace/tests/framework/invariants"
)

// world is one run: a cluster, its hosts, and the programs under test.
type world struct {
	rand       *rand.Rand
	transcript io.Writer // nil for none
	tally      Tally
	checker    *invariants.Checker

	steps, serial int
	stepBegan     instant
	actors        []*actor
	// acting is who takes the present step, and running the same if that is a process.
	acting  string
	running *process
	storm   storm
	faults  invariants.Faults

	revision   int
	pools      *table[*v1alpha1.BootcNodePool]
	nodes      *table[*corev1.Node]
	bootcNodes *table[*v1alpha1.BootcNode]
	configMaps *table[*corev1.ConfigMap]
	// write is set while a leader's is being stored.
	write *invariants.Write

	leaders []*leader
	// settings is the part of a snapshot that all leaders share.
	settings plan.Snapshot
	machines []*machine
	pods     []*pod
	// daemonSet is nil in a cluster that has none.
	daemonSet *app
	// volumes is what the daemons' pods mount.
	volumes *memdisk.Disk
	images  []*image
	// registry has the image behind each reference.
	registry map[string]*image
	answers  map[string]answers
	jobs     map[plan.HookRun]plan.HookState
}

// Run simulates one seed, and returns the first promise that it breaks. It needs a synctest
// bubble of its own. If transcript is not nil, it gets a line for all that happens.
func Run(seed uint64, transcript io.Writer) (tally Tally, err error) {
	w := &world{
		rand: rand.New(rand.NewPCG(seed, 0)), transcript: transcript, tally: Tally{seeds: 1},
		volumes: memdisk.New(nil), registry: map[string]*image{}, answers: map[string]answers{}, jobs: map[plan.HookRun]plan.HookState{},
	}
	w.pools, w.bootcNodes = newTable[*v1alpha1.BootcNodePool](w, "pool"), newTable[*v1alpha1.BootcNode](w, "BootcNode")
	w.nodes, w.configMaps = newTable[*corev1.Node](w, "Node"), newTable[*corev1.ConfigMap](w, "ConfigMap")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic at step %d: %v\n%s", w.steps, cause, debug.Stack())
		}
		w.killAll()
		for _, m := range w.machines {
			err = errors.Join(err, m.host.Close())
		}
	}()
	w.populate()
	for _, act := range []func(){w.runStorm, w.endStorm, w.fixAll, w.tryAgain, w.rollOutAgain, w.restartAll, w.uninstall} {
		if act(); w.failed() {
			return w.tally, fmt.Errorf("step %d: %s", w.steps, w.checker.Violations[0])
		}
	}
	w.tally[steps], w.tally[lateMarks] = w.steps, w.checker.LateMarks
	return w.tally, nil
}

// endStorm ends the disasters, but fixes nothing that they broke.
func (w *world) endStorm() {
	w.heading("The disasters stop")
	w.storm = storm{}
	for _, a := range w.actors {
		a.stalledUntil = 0
	}
	for len(w.leaders) > 1 {
		w.leaders[0].kill()
	}
	w.waitOut(invariants.StallTime)
	w.checker.Undisturbed(time.Now())
	w.runFor(time.Hour)
	done := w.converged()
	w.tally.addIf(done, converged)
	w.tally.addIf(!done, statedReason)
}

// converged checks a cluster at rest, and reports whether all its pools are up to date.
func (w *world) converged() bool {
	w.checker.AtRest(time.Now())
	return !slices.ContainsFunc(w.pools.list(), func(pool *v1alpha1.BootcNodePool) bool { return !upToDate(pool) })
}

// fixAll leaves nothing in a rollout's way but the failures that it has had.
func (w *world) fixAll() {
	w.heading("Every fault is fixed")
	w.faults.HooksFail = false
	w.setRegistryDown(false)
	w.signAll()
	for _, m := range w.machines {
		m.noteAilments()
	}
	w.fixApps()
	for _, image := range w.images {
		image.defect = sound
	}
	for _, m := range w.machines {
		m.host.FixImages()
		m.fix()
	}
	w.openGates()
	w.settle()
	w.converged()
}

// openGates ends every pause, freeze, window, rejection and impossible order, and approves what is behind each tag.
func (w *world) openGates() {
	for _, name := range w.pools.names() {
		w.editPool(name, func(pool *v1alpha1.BootcNodePool) {
			rollout := &pool.Spec.Rollout
			liftRejections(w, &pool.Spec)
			if rollout.Paused, rollout.Freezes, rollout.Windows = false, nil, nil; w.checker.Misordered(name) || !w.hasNodes(otherPool(name)) {
				rollout.After = nil
			}
		})
		w.approve(name)
	}
}

func (w *world) hasNodes(pool string) bool {
	return slices.ContainsFunc(w.nodes.list(), func(node *corev1.Node) bool { return node.Labels[poolLabel] == pool })
}

// tryAgain does what a halted pool's message advises, after which nothing is left to excuse it.
func (w *world) tryAgain() {
	w.heading("Pools that are not up to date are told to go on")
	w.faults.Harmed = false
	memberIsGone := slices.ContainsFunc(w.machines, func(m *machine) bool { return m.role != "" && m.node() == nil })
	for _, pool := range w.pools.list() {
		if memberIsGone || len(pool.Status.FailedDigests) > 0 || len(pool.Spec.Hooks.Finally) > 0 {
			w.retry(pool.Name)
		}
		switch {
		case upToDate(pool):
		case w.checker.MovedByHand(pool.Name) || w.chance(2):
			w.giveImage(pool.Name, w.newImage(sound))
		default:
			w.retry(pool.Name)
		}
	}
	w.openGates()
	if w.settle(); !w.converged() {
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
	}
	for _, name := range w.pools.names() {
		w.giveImage(name, target)
	}
	w.openGates()
	for _, m := range w.machines {
		if m.node() == nil {
			m.register(pool)
		} else if w.pools.get(m.node().Labels[poolLabel]) == nil {
			m.editNode(func(node *corev1.Node) { node.Labels[poolLabel] = pool })
		}
	}
	if w.settle(); !w.converged() || slices.ContainsFunc(w.machines, func(m *machine) bool { return m.boot().Image != target.ref }) {
		w.fail("P7", "with no disaster, not all nodes took %s", target)
	}
}

// restartAll shows that no process knew anything that the API and the hosts do not.
func (w *world) restartAll() {
	w.heading("Every process restarts")
	restart := func() {
		w.killAll()
		w.startLeader()
		w.settle()
	}
	if stored := w.configMaps.get(ledger.Name); stored == nil || stored.Data == nil || w.leaders[0].hadRival {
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
	w.checker.Uninstalled()
}

func (w *world) killAll() {
	for len(w.leaders) > 0 {
		w.leaders[0].kill()
	}
	for _, m := range w.machines {
		m.killDaemon()
	}
}

// fail records that an ending did not go as it must. The run ends once this step has.
func (w *world) fail(promise, format string, args ...any) {
	w.checker.Violations = append(w.checker.Violations, invariants.Violation{Promise: promise, Kind: "bad ending", Subject: "the cluster", Detail: fmt.Sprintf(format, args...)})
}

func (w *world) failed() bool { return len(w.checker.Violations) > 0 }

// chance is true one time in n, and never for 0.
func (w *world) chance(n int) bool { return n > 0 && w.rand.IntN(n) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

// unique returns a name that this run has not used.
func (w *world) unique(prefix string) string {
	w.serial++
	return fmt.Sprint(prefix, w.serial)
}
