package simulation

import (
	"time"

	"bootlace/controller/api/v1alpha1"
)

// storm is the disasters of one run. Each run has only some kinds, so that those
// meet each other often. The zero value is calm.
type storm struct {
	disasters []disaster
	// One step in pace is a disaster.
	pace int
	// A step is critical if it follows a write to the ledger, a mark, a permit, or a
	// change to a host that has a slot. One in criticalPace of those is a disaster too.
	critical     bool
	criticalPace int
	// One request in so many fails, or succeeds and seems not to.
	failedRequests, lostAnswers int
}

// disaster is one kind of thing that can happen at any step.
type disaster struct {
	name Count
	// harms means that it can make a node fail its update.
	harms bool
	// strike reports false if it found nothing to strike.
	strike func(*world) bool
}

func (w *world) runStorm() {
	w.heading("The disasters begin")
	w.storm = storm{pace: pick(w, 20, 60, 150), criticalPace: pick(w, 2, 4, 10), failedRequests: pick(w, 0, 0, 10, 40), lostAnswers: pick(w, 0, 0, 10, 40)}
	for _, family := range families {
		share := pick(w, 0, 2, 2, 4, 8)
		for _, d := range family {
			if w.chance(share) {
				w.storm.disasters = append(w.storm.disasters, d)
			}
		}
	}
	for end := w.steps + pick(w, 400, 900, 1400); w.steps < end && !w.failed(); {
		due := w.chance(w.storm.pace) || w.storm.critical && w.chance(w.storm.criticalPace)
		switch w.storm.critical = false; {
		case due && len(w.storm.disasters) > 0:
			w.storm.critical = true // Disasters seldom come alone.
			w.take(admin, func() { w.strike(pick(w, w.storm.disasters...)) })
		case !w.step(clock() + 2*rebootTimeout):
			w.take(admin, w.giveWork)
		}
	}
}

func (w *world) strike(d disaster) {
	w.acting = "DISASTER (" + string(d.name) + ")"
	if d.strike(w) {
		w.tally[d.name]++
		w.faults.Harmed = w.faults.Harmed || d.harms
	}
}

// giveWork gives a cluster that has come to rest in a storm something to do.
func (w *world) giveWork() {
	time.Sleep(time.Minute)
	m, pool := pick(w, w.machines...), pick(w, poolNames...)
	switch {
	case m.faulty() && w.chance(2):
		w.logf("fixes %s", m.name)
		m.fix()
	case m.off:
		m.bringBack()
	case m.node() == nil:
		m.register(pool)
	case w.pools.get(pool) != nil:
		w.editPool(pool, func(pool *v1alpha1.BootcNodePool) { pool.Spec.Rollout.Paused = false })
		if w.giveImage(pool, w.newImage(sound)); w.chance(2) {
			w.approve(pool)
			w.setRegistryDown(false)
		}
	case m.node().Labels[poolLabel] == pool:
		w.createPool(pool, pick(w, w.images...))
	}
}
