package sandbox

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// errKilled is all that a killed process gets from the outside world.
var errKilled = errors.New("the process was killed")

// Write is one request by which a program tried to change the API.
type Write struct {
	Method, Path string
	// Status is the HTTP status of the answer.
	Status int
}

// Program is a controller replica or a node's daemon, across its restarts. Like a
// container, it is started again whenever it ends.
type Program struct {
	Log *Log

	// oneWrite is held through each write while a kill is due, so that none overtakes it.
	oneWrite sync.Mutex

	mu        sync.Mutex
	current   *instance
	suspended bool
	writes    []Write
	refusals  []Write
	killIn    int
	killEvery int
	kills     int
}

// instance is one run of a Program.
type instance struct {
	cancel context.CancelFunc
	killed atomic.Bool
}

func (p *instance) kill() {
	p.killed.Store(true)
	p.cancel()
}

// Kill ends the program as SIGKILL would: nothing that it does on its way out has any effect.
func (p *Program) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killLocked()
}

func (p *Program) killLocked() {
	if p.current != nil {
		p.current.kill()
		p.kills++
	}
}

// Suspend kills the program, and keeps it from starting until Resume.
func (p *Program) Suspend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspended = true
	p.killLocked()
}

// Resume lets a suspended program start.
func (p *Program) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspended = false
}

// KillAfter kills the program once, when the API has accepted n more of its
// writes, and before it learns of the last. Events do not count, since nothing
// rests on them. 0 calls any planned kill off.
func (p *Program) KillAfter(n int) { p.PlanKills(n, 0) }

// KillAfterEvery is KillAfter, over and over.
func (p *Program) KillAfterEvery(n int) { p.PlanKills(n, n) }

// PlanKills is KillAfter(first), and from then on KillAfterEvery(every).
func (p *Program) PlanKills(first, every int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killIn, p.killEvery = first, every
}

// Kills counts how often the program was killed.
func (p *Program) Kills() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.kills
}

// Writes returns the program's writes so far, accepted or not, but for those to a Lease.
func (p *Program) Writes() []Write {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.writes)
}

// Refusals returns the requests, reads too, that the API answered with 403 Forbidden.
func (p *Program) Refusals() []Write {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.refusals)
}

// IsEvent reports whether the write only records an Event.
func (w Write) IsEvent() bool { return strings.HasPrefix(w.Path, "/apis/events.k8s.io/") }

// entrypoint is a program's main function. killed reports whether this run of it was killed.
type entrypoint func(ctx context.Context, config *rest.Config, killed func() bool) error

// running is a Program that is being kept alive.
type running struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// stop ends the program as SIGTERM would, and waits for it.
func (r *running) stop() {
	r.cancel()
	<-r.done
}

// start runs main, again and again, until it is stopped.
func (p *Program) start(ctx context.Context, config *rest.Config, main entrypoint) *running {
	ctx, cancel := context.WithCancel(ctx)
	r := &running{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		for ctx.Err() == nil {
			select {
			case <-time.After(p.runOnce(ctx, config, main)):
			case <-ctx.Done():
			}
		}
	}()
	return r
}

// runOnce returns how long to wait before the next run.
func (p *Program) runOnce(ctx context.Context, config *rest.Config, main entrypoint) time.Duration {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	run := &instance{cancel: cancel}
	if !p.admit(run) {
		return pollInterval
	}
	defer p.admit(nil)

	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &transport{program: p, process: run, next: next}
	})
	p.Log.printf("--- started")
	err := main(ctx, config, run.killed.Load)
	if run.killed.Swap(true) {
		p.Log.printf("--- killed")
		return 0
	}
	p.Log.printf("--- exited: %v", err)
	return time.Second
}

// admit makes run the current process, and reports whether it may start.
func (p *Program) admit(run *instance) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.suspended {
		run = nil
	}
	p.current = run
	return run != nil
}

// transport is a process's connection to the API server. It goes dead with the process.
type transport struct {
	program *Program
	process *instance
	next    http.RoundTripper
}

func (w *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/selfsubjectreviews") && !w.process.killed.Load() {
		return w.next.RoundTrip(request) // It is a question, and stores nothing.
	}
	counts := request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/leases")
	if counts && w.program.killIsDue() {
		w.program.oneWrite.Lock()
		defer w.program.oneWrite.Unlock()
	}
	if w.process.killed.Load() {
		return nil, errKilled
	}
	response, err := w.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	w.program.record(Write{Method: request.Method, Path: request.URL.Path, Status: response.StatusCode}, counts)
	if w.process.killed.Load() {
		return nil, errors.Join(errKilled, response.Body.Close())
	}
	return response, nil
}

func (p *Program) killIsDue() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.killIn > 0
}

func (p *Program) record(write Write, counts bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if write.Status == http.StatusForbidden {
		p.refusals = append(p.refusals, write)
	}
	if !counts {
		return
	}
	p.writes = append(p.writes, write)
	if write.Status >= http.StatusMultipleChoices || write.IsEvent() || p.killIn == 0 {
		return
	}
	if p.killIn--; p.killIn == 0 {
		p.Log.printf("--- killing it after %s %s", write.Method, write.Path)
		p.killIn = p.killEvery
		p.killLocked()
	}
}
