package registry

import (
	"cmp"
	"context"
	"iter"
	"math/rand/v2"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"bootlace/controller/internal/signature"
	"bootlace/controller/plan"
	"bootlace/controller/process"
)

const (
	concurrentInspections = 4
	// A missing signature is looked for at least every eagerPause, for eagerTries times: longer than a pipeline has to sign.
	eagerPause = 30 * time.Second
	eagerTries = 25
)

// Verify judges signatures: see signature.Verifier.
type Verify func(context.Context, signature.Request) (signature.Verdict, error)

// Inspector carries out the planner's inspections in the background. It is safe for concurrent use.
type Inspector struct {
	options Options
	verify  Verify
	changed func()
	added   process.Wakeup
	turns   *semaphore.Weighted

	mu   sync.Mutex
	jobs map[string]map[string]*inspection // By pool and digest.
}

// inspection is one task, with the request of its pool.
type inspection struct {
	plan.Inspection

	request Request
	ref     Reference
	// policy is the hash of Verify.
	policy string
	found  plan.Findings
	// stop is nil until its goroutine has started.
	stop context.CancelFunc
}

// NewInspector returns one that calls changed after any findings change. That must not block.
func NewInspector(options Options, verify Verify, changed func()) *Inspector {
	return &Inspector{options: options, verify: verify, changed: changed, added: process.NewWakeup(), turns: semaphore.NewWeighted(concurrentInspections)}
}

// Set makes these the only tasks. One whose pool has no request must wait for it.
func (in *Inspector) Set(tasks []plan.Inspection, requests map[string]Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	earlier := in.jobs
	in.jobs = map[string]map[string]*inspection{}
	for _, task := range tasks {
		job, err := newInspection(task, requests[task.Pool])
		if err != nil {
			continue
		}
		if running := earlier[task.Pool][task.Digest]; running != nil && running.same(job) {
			job = running
			delete(earlier[task.Pool], task.Digest)
		} else {
			in.added.Notify()
		}
		if in.jobs[task.Pool] == nil {
			in.jobs[task.Pool] = map[string]*inspection{}
		}
		in.jobs[task.Pool][task.Digest] = job
	}
	for job := range each(earlier) {
		if job.stop != nil {
			job.stop()
		}
	}
}

func each(jobs map[string]map[string]*inspection) iter.Seq[*inspection] {
	return func(yield func(*inspection) bool) {
		for _, byDigest := range jobs {
			for _, job := range byDigest {
				if !yield(job) {
					return
				}
			}
		}
	}
}

func newInspection(task plan.Inspection, request Request) (*inspection, error) {
	ref, err := ParseReference(request.Ref)
	job := &inspection{Inspection: task, request: request, ref: Reference{Repository: ref.Repository, Digest: task.Digest}}
	if task.Verify != nil {
		job.policy = task.Verify.Hash(ref.Repository)
	}
	return job, err
}

func (i *inspection) same(other *inspection) bool {
	task := other.Inspection
	task.Verify = i.Verify
	return task == i.Inspection && i.policy == other.policy && i.request.inputs() == other.request.inputs()
}

// Findings returns those of a pool's tasks, by digest.
func (in *Inspector) Findings(pool string) map[string]plan.Findings {
	in.mu.Lock()
	defer in.mu.Unlock()
	found := make(map[string]plan.Findings, len(in.jobs[pool]))
	for digest, job := range in.jobs[pool] {
		found[digest] = job.found
	}
	return found
}

// Start inspects until ctx ends. Only the leader may call it, once.
func (in *Inspector) Start(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		in.mu.Lock()
		for job := range each(in.jobs) {
			if job.stop == nil {
				ctx, stop := context.WithCancel(ctx)
				job.stop = stop
				running.Go(func() { in.follow(ctx, job) })
			}
		}
		in.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-in.added:
		}
	}
	return nil
}

// follow repeats what has not succeeded, and a watch at each poll.
func (in *Inspector) follow(ctx context.Context, job *inspection) {
	var found plan.Findings
	for tries := 1; in.turns.Acquire(ctx, 1) == nil; tries++ {
		visit := &visit{options: in.options, request: job.request, ref: job.ref}
		before := found
		if job.Verify != nil && found.Signature.Signer == "" {
			found.Signature = visit.checkSignatures(ctx, job.Verify, in.verify)
		}
		if job.Describe && found.Build == nil {
			found.Build = visit.describe(ctx, job.Architecture, job.Base)
		}
		if job.Watch {
			found.Missing = cmp.Or(visit.isMissing(ctx), found.Missing)
		}
		if in.turns.Release(1); ctx.Err() != nil {
			return
		}
		in.mu.Lock()
		job.found = found
		in.mu.Unlock()
		if !reflect.DeepEqual(before, found) {
			in.changed()
		}

		interval, failures := in.options.Interval, 0
		if unfinished := job.Verify != nil && found.Signature.Signer == "" || job.Describe && found.Build == nil; !unfinished && !job.Watch {
			return
		} else if unfinished && tries <= eagerTries {
			interval, failures = min(interval, eagerPause), tries
		}
		process.Sleep(ctx, pause(interval, failures, visit.retryAfter, rand.Float64()))
	}
}
