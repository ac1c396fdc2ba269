package simulation

import (
	"iter"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// instant is a time, counted from the start of the run.
type instant = time.Duration

const (
	atOnce instant = 0
	never  instant = math.MaxInt64

	// horizon is later than anything that a run waits for.
	horizon = 365 * 24 * time.Hour

	stepTime = 20 * time.Millisecond
	// maxSteps is many times what any run needs to come to rest.
	maxSteps = 50_000
)

// epoch is when the clock of a synctest bubble starts: a Saturday.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

func clock() instant { return time.Since(epoch) }

// second is the time as the API stores it.
func second() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

// instantOf takes the zero time for never.
func instantOf(t time.Time) instant {
	if t.IsZero() {
		return never
	}
	return t.Sub(epoch)
}

func when(ready bool) instant {
	if ready {
		return atOnce
	}
	return never
}

// actor is anything that takes steps: a process, a watch, a kubelet, a host.
type actor struct {
	name string
	// due is when it next has a step to take.
	due          func() instant
	step         func()
	stalledUntil instant
}

func (w *world) addActor(name string, due func() instant, step func()) *actor {
	a := &actor{name: name, due: due, step: step}
	w.actors = append(w.actors, a)
	return a
}

func (w *world) removeActors(gone ...*actor) {
	w.actors = slices.DeleteFunc(w.actors, func(a *actor) bool { return slices.Contains(gone, a) })
}

// step lets one of the actors that are due take a step. If none is, time passes
// until one is. It reports false if none will be by the limit.
func (w *world) step(limit instant) bool {
	var buffer [32]*actor
	ready, next, now := buffer[:0], never, clock()
	for _, a := range w.actors {
		due := max(a.due(), a.stalledUntil)
		if next = min(next, due); due <= now {
			ready = append(ready, a)
		}
	}
	switch {
	case next > limit:
		return false
	case len(ready) == 0:
		time.Sleep(next - now)
	default:
		a := pick(w, ready...)
		w.take(a.name, a.step)
	}
	return true
}

func (w *world) take(who string, step func()) {
	w.steps++
	time.Sleep(stepTime)
	w.acting, w.stepBegan = who, clock()
	step()
	w.checkSuccesses()
	w.acting = admin
}

// runFor returns early if nothing is left to happen, and else at a pause in the work.
func (w *world) runFor(duration time.Duration) {
	for limit := clock() + duration; !w.failed() && w.step(max(limit, clock()+2*time.Second)); {
		if w.steps > maxSteps {
			w.fail("P7", "the cluster never comes to rest")
		}
	}
}

// waitOut is runFor, but lets all of the time pass.
func (w *world) waitOut(duration time.Duration) {
	end := clock() + duration
	w.runFor(duration)
	time.Sleep(end - clock())
}

// settle runs until nobody has a step left to take, nor a time to wake at. A
// wake-up that the planner or the daemon forgets to ask for never comes.
func (w *world) settle() { w.runFor(horizon) }

// process is a program's loop, run as a coroutine. It pauses before its requests
// and its calls to a host, where others get their turn, and where it may die.
type process struct {
	*actor
	yield  func(struct{}) bool
	stop   func()
	busy   bool
	wakeAt instant
}

// killed unwinds a process.
type killed struct{}

func (w *world) startProcess(name string, pass func()) *process {
	p := &process{}
	resume, stop := iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != (killed{}) {
				panic(cause)
			}
		}()
		for p.yield = yield; ; p.pause() {
			p.busy, p.wakeAt = true, never
			pass()
			p.busy = false
		}
	})
	p.stop = stop
	p.actor = w.addActor(name, func() instant { return min(when(p.busy), p.wakeAt) }, func() {
		w.running = p
		resume()
		w.running = nil
	})
	return p
}

func (p *process) pause() {
	if !p.yield(struct{}{}) {
		panic(killed{})
	}
}

func (p *process) wakeBy(at instant) { p.wakeAt = min(p.wakeAt, at) }

func (p *process) wake() { p.wakeBy(atOnce) }
