// Package registry turns each pool's image reference into a digest, in the
// background, so that a slow registry holds up nothing else.
package registry

import (
	"context"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
)

const (
	// askTimeout bounds the requests to one mirror or source.
	askTimeout = 30 * time.Second
	// sourceTimeout is shorter for a source that has mirrors, since in a closed network it never answers.
	sourceTimeout = 10 * time.Second
	// confirmAfter is when a tag that has moved back is polled again.
	confirmAfter = 10 * time.Second
	// pinnedGrace is how long a pinned digest waits for its platforms, which spare
	// a host that already runs it a download.
	pinnedGrace = 2 * time.Second
	// newcomerPace gathers the pools that come one by one, as a new leader reads their Secrets.
	newcomerPace = time.Second
)

// Options configures a Resolver.
type Options struct {
	// Interval is how often each tag is checked.
	Interval time.Duration
	// AllowInsecure permits plain HTTP and unverified TLS to every host.
	AllowInsecure bool
	// InsecureHosts permits them to each host[:port], as a reference spells it.
	InsecureHosts []string
	// Mirrors are asked in order: about a tag after the source, and about a digest before it.
	Mirrors []Mirror
}

// Request is what one pool wants resolved. The hashes show when the credentials
// or the bundle have changed.
type Request struct {
	Ref string
	// Refresh is the value of the pool's refresh annotation.
	Refresh         string
	Credentials     dockerconfig.Config
	CredentialsHash string
	CABundle        []byte
	CAHash          string
	// Proxy must have been checked. The process's environment plays no part.
	Proxy proxy.Settings
	// Since asks, with each new value, for an attempt that counts as made no earlier.
	Since time.Time
	// Seen is what the pool has seen of Ref.
	Seen *v1alpha1.SeenImages
}

// Result is the answer to a Request. Callers must not modify it.
type Result struct {
	Ref string
	// Digest is the last good one for Ref, or empty if there is none.
	Digest string
	// Platforms are Digest's Linux images if it is an index. They are also empty
	// for a pinned digest whose manifest could not be read yet.
	Platforms []v1alpha1.PlatformDigest
	// Mirror gave Digest, unless it is empty. Unconfirmed means that the source has not given it twice in a row.
	Mirror      string
	Unconfirmed bool
	// Refresh is the value that the last attempt answered.
	Refresh string
	// Problem says why the last attempt failed, if it did, and Fault whether that may pass.
	Problem string
	Fault   v1alpha1.RegistryFault
	// Untried means that it was made with other credentials than the Request now has.
	Untried bool
	// ResolvedAt is when the last good attempt began, or the Since that it was made
	// for if that is later. It is zero if there was none.
	ResolvedAt time.Time
}

// Resolver resolves all pools' references. It is safe for concurrent use.
type Resolver struct {
	log     logr.Logger
	options Options
	changed func()
	wake    process.Wakeup

	mu    sync.Mutex
	pools map[string]*pool
}

// pool is one pool's progress with one Ref.
type pool struct {
	request  Request
	history  history
	image    image // The last that was read from the registry.
	result   Result
	answered bool
	// resolvedAt is apart from result, since a new time alone wakes nobody.
	resolvedAt time.Time
	// began is when its last attempt did, and awaits is that attempt until it ends.
	began  time.Time
	awaits *poll
}

// poll is one attempt, for all pools that have the same question.
type poll struct {
	// requests are as they were when it began.
	requests map[string]Request
	abort    context.CancelFunc
}

// leave takes a pool out of its attempt, which is aborted once no pool awaits it.
func (p *pool) leave(name string) {
	if delete(p.awaits.requests, name); len(p.awaits.requests) == 0 {
		p.awaits.abort()
	}
	p.awaits = nil
}

// New returns a Resolver that calls changed after any Result changes. That must neither block nor call the Resolver.
func New(log logr.Logger, options Options, changed func()) *Resolver {
	return &Resolver{log: log, options: options, changed: changed, wake: process.NewWakeup(), pools: map[string]*pool{}}
}

// SetRequests gives the requests of all pools, by name. Other pools are forgotten.
func (r *Resolver) SetRequests(requests map[string]Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, p := range r.pools {
		request, wanted := requests[name]
		if wanted && request.inputs() == p.request.inputs() {
			p.request.Seen = request.Seen
			continue
		}
		// Credentials that never stop changing would never let an attempt end.
		if p.awaits != nil && (!wanted || !request.inputs().sameButCredentials(p.request.inputs())) {
			p.leave(name)
		}
		if wanted && request.Ref == p.request.Ref {
			p.request = request
			r.wake.Notify()
		} else {
			delete(r.pools, name)
		}
	}
	for name, request := range requests {
		if r.pools[name] == nil {
			r.pools[name] = &pool{request: request}
			r.wake.Notify()
		}
	}
}

// Result returns a pool's result, once its current Ref has had a first attempt,
// or at most pinnedGrace of one if it is a digest.
func (r *Resolver) Result(name string) (result Result, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.pools[name]; p != nil && p.answered {
		result, ok = p.result, true
		result.ResolvedAt, result.Untried = p.resolvedAt, p.history.inputs.credentialsHash != p.request.CredentialsHash
	}
	return result, ok
}

// Start resolves until ctx ends. Only the leader may call it, once.
func (r *Resolver) Start(ctx context.Context) error {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	for ctx.Err() == nil {
		select {
		case <-time.After(r.startDue(ctx, &attempts)):
		case <-r.wake:
		case <-ctx.Done():
		}
	}
	return nil
}

// startDue starts the attempts that are due, and returns how long until the next is.
func (r *Resolver) startDue(ctx context.Context, attempts *sync.WaitGroup) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	askers := map[question][]string{}
	for name, p := range r.pools {
		asked := p.request.inputs().question
		askers[asked] = append(askers[asked], name)
	}
	now, sleep := time.Now(), time.Hour
	for asked, names := range askers {
		switch why, next := r.dueForAny(names, now); {
		case why != "":
			r.log.V(1).Info("Resolving", "ref", asked.ref, "reason", why)
			r.start(ctx, attempts, names, now)
		case !next.IsZero():
			sleep = min(sleep, next.Sub(now))
		}
	}
	return sleep
}

// dueForAny says why one of the pools needs an attempt, or else when the first will; zero for never.
func (r *Resolver) dueForAny(names []string, now time.Time) (reason string, next time.Time) {
	var latest time.Time
	for _, name := range names {
		if began := r.pools[name].began; began.After(latest) {
			latest = began
		}
	}
	for _, name := range names {
		p := r.pools[name]
		why, at := due(p.request.inputs(), p.history, now), p.history.next
		if p.began.IsZero() && now.Before(latest.Add(newcomerPace)) {
			why, at = "", latest.Add(newcomerPace)
		}
		switch {
		case p.awaits != nil:
		case why != "":
			return why, time.Time{}
		case !at.IsZero() && (next.IsZero() || at.Before(next)):
			next = at
		}
	}
	return "", next
}

// start takes along each of the pools that awaits no other attempt, due or not, so that they stay in step.
func (r *Resolver) start(ctx context.Context, attempts *sync.WaitGroup, names []string, now time.Time) {
	ctx, abort := context.WithCancel(ctx)
	running := &poll{requests: map[string]Request{}, abort: abort}
	var request Request
	var known image
	for _, name := range names {
		if p := r.pools[name]; p.awaits == nil {
			p.awaits, p.began, running.requests[name], request = running, now, p.request, p.request
			if p.image.digest != "" {
				known = p.image
			}
		}
	}
	if ref, err := ParseReference(request.Ref); err == nil && ref.Digest != "" {
		attempts.Go(func() { r.answerPinned(ctx, running, ref.Digest) })
	}
	attempts.Go(func() { r.finish(ctx, running, attempt(ctx, r.options, request, known)) })
}

// answerPinned gives a digest as its own result if the attempt, which ends ctx, is slow.
func (r *Resolver) answerPinned(ctx context.Context, running *poll, digest string) {
	process.Sleep(ctx, pinnedGrace)
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	for name := range running.requests {
		if p := r.pools[name]; !p.answered || p.result.Refresh != p.request.Refresh {
			p.result, p.answered = Result{Ref: p.request.Ref, Digest: digest, Platforms: p.image.platforms, Refresh: p.request.Refresh}, true
			r.changed()
		}
	}
}

// finish gives the answer to the pools that still await it.
func (r *Resolver) finish(ctx context.Context, running *poll, a answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer running.abort()
	if ctx.Err() != nil {
		return
	}
	r.wake.Notify()
	now, jitter := time.Now(), rand.Float64()
	for name, request := range running.requests {
		r.answer(name, request, a, now, jitter)
	}
}

func (r *Resolver) answer(name string, request Request, a answer, now time.Time, jitter float64) {
	p := r.pools[name]
	p.awaits = nil
	before, awaited := p.result, !p.answered || p.resolvedAt.Before(p.request.Since)
	awaited = awaited || p.history.inputs.credentialsHash != request.CredentialsHash
	p.record(request, a, r.options.Interval, now, jitter)
	if a.problem == "" {
		p.resolvedAt = slices.MaxFunc([]time.Time{p.began, p.request.Since}, time.Time.Compare)
	} else if p.history.failures == 1 {
		r.log.Info("Cannot read the image from its registry", "pool", name, "problem", a.problem)
	}
	if p.result.Digest != before.Digest {
		r.log.Info("Resolved", "pool", name, "ref", p.result.Ref, "digest", p.result.Digest)
	}
	if awaited || !reflect.DeepEqual(before, p.result) {
		r.changed()
	}
}

func (p *pool) record(request Request, a answer, interval time.Duration, now time.Time, jitter float64) {
	next, before := history{tried: true, inputs: request.inputs()}, p.result
	p.result = Result{Ref: p.request.Ref, Refresh: p.request.Refresh, Problem: a.problem, Fault: a.fault, Mirror: before.Mirror, Unconfirmed: before.Unconfirmed}
	switch {
	case a.problem == "":
		repeated := a.image.digest == p.image.digest && before.Mirror == "" && (before.Problem == "" || !before.Unconfirmed)
		p.image, p.result.Mirror, p.result.Unconfirmed = a.image, a.mirror, a.mirror != "" || !repeated
		if a.mirror == "" && !repeated && p.request.replaced(a.image.digest) {
			interval = min(interval, confirmAfter)
		}
	case next.inputs == p.history.inputs:
		next.failures = p.history.failures + 1
	default:
		next.failures = 1
	}
	if !a.final {
		next.next = now.Add(pause(interval, next.failures, a.retryAfter, jitter))
	}
	p.history, p.answered, p.result.Digest, p.result.Platforms = next, true, p.image.digest, p.image.platforms
	if a.pinned != "" {
		// Hosts may reach the image where the controller cannot, as through a mirror.
		p.result.Digest, p.result.Problem, p.result.Fault = a.pinned, "", ""
	}
}

// replaced reports whether the pool has seen the tag move on from that digest.
func (r Request) replaced(digest string) bool {
	return r.Seen != nil && r.Seen.Ref == r.Ref && r.Seen.Find(digest) != nil && r.Seen.Find(digest) != r.Seen.Newest()
}
