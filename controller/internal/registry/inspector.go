package registry

import (
	"cmp"
	"context"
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
	jobs map[inspectionKey]*inspection
	// byPool has each pool's jobs, which others may share.
	byPool map[string][]*inspection
}

// inspectionKey is all that can change what a task finds.
type inspectionKey struct {
	// task has no Pool, and policy is the hash of its Verify.
	task   plan.Inspection
	policy string
	inputs inputs
}

// inspection is one task, with the request of a pool that has it.
type inspection struct {
	plan.Inspection

	request Request
	ref     Reference
	found   plan.Findings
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
	in.jobs, in.byPool = map[inspectionKey]*inspection{}, map[string][]*inspection{}
	for _, task := range tasks {
		request := requests[task.Pool]
		ref, err := ParseReference(request.Ref)
		if err != nil {
			continue
		}
		key := inspectionKey{task: task, inputs: request.inputs()}
		if key.task.Pool, key.task.Verify = "", nil; task.Verify != nil {
			key.policy = task.Verify.Hash(ref.Repository)
		}
		job := cmp.Or(in.jobs[key], earlier[key])
		if job == nil {
			job = &inspection{Inspection: task, request: request, ref: Reference{Repository: ref.Repository, Digest: task.Digest}}
			in.added.Notify()
		}
		in.jobs[key], in.byPool[task.Pool] = job, append(in.byPool[task.Pool], job)
	}
	for key, job := range earlier {
		if in.jobs[key] == nil && job.stop != nil {
			job.stop()
		}
	}
}

// Findings returns those of a pool's tasks, by digest.
func (in *Inspector) Findings(pool string) map[string]plan.Findings {
	in.mu.Lock()
	defer in.mu.Unlock()
	found := make(map[string]plan.Findings, len(in.byPool[pool]))
	for _, job := range in.byPool[pool] {
		found[job.Digest] = job.found
	}
	return found
}

// Start inspects until ctx ends. Only the leader may call it, once.
func (in *Inspector) Start(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		in.mu.Lock()
		for _, job := range in.jobs {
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
