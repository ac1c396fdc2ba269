// Package drain evicts the pods of the nodes that the planner names, in short
// passes that can be repeated by any process at any time.
package drain

import (
	"context"
	"sync"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"

	"bootlace/controller/plan"
)

const (
	workers     = 16
	firstPause  = 100 * time.Millisecond
	maxPause    = 2 * time.Second
	passTimeout = time.Minute
)

// Drainer runs drains in the background.
type Drainer struct {
	client       kubernetes.Interface
	ownNamespace string
	changed      func()
	queue        workqueue.TypedRateLimitingInterface[plan.Drain]

	mu     sync.Mutex
	drains map[plan.Drain]*progress
}

type progress struct {
	report plan.DrainReport
	// stop ends the pass that is under way.
	stop context.CancelFunc
}

// New returns a Drainer that calls changed whenever a report has.
func New(client kubernetes.Interface, ownNamespace string, changed func()) *Drainer {
	return &Drainer{
		client: client, ownNamespace: ownNamespace, changed: changed,
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[plan.Drain](firstPause, maxPause)),
		drains: map[plan.Drain]*progress{},
	}
}

// Set makes these the only drains. One that stops forgets its report.
func (d *Drainer) Set(drains []plan.Drain) {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := make(map[plan.Drain]*progress, len(drains))
	for _, drain := range drains {
		if next[drain] = d.drains[drain]; next[drain] == nil {
			next[drain] = &progress{stop: func() {}}
			d.queue.Add(drain)
		}
	}
	for drain, progress := range d.drains {
		if next[drain] == nil {
			progress.stop()
		}
	}
	d.drains = next
}

// Reports returns the latest report of each drain, by node.
func (d *Drainer) Reports() map[string]plan.DrainReport {
	d.mu.Lock()
	defer d.mu.Unlock()
	reports := make(map[string]plan.DrainReport, len(d.drains))
	for drain, progress := range d.drains {
		reports[drain.Node] = progress.report
	}
	return reports
}

// Start works until ctx ends.
func (d *Drainer) Start(ctx context.Context) error {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for drain, stopped := d.queue.Get(); !stopped; drain, stopped = d.queue.Get() {
				d.advance(ctx, drain)
				d.queue.Done(drain)
			}
		})
	}
	<-ctx.Done()
	d.queue.ShutDown()
	running.Wait()
	return nil
}

// advance makes one pass. A drain that is done is still repeated until it is
// stopped, so that a permit that has to wait never depends on an old report.
func (d *Drainer) advance(ctx context.Context, drain plan.Drain) {
	ctx, stop := context.WithTimeout(ctx, passTimeout)
	defer stop()
	d.mu.Lock()
	progress := d.drains[drain]
	if progress != nil {
		progress.stop = stop
	}
	d.mu.Unlock()
	if progress == nil {
		d.queue.Forget(drain)
		return
	}

	pass := pass{client: d.client, ownNamespace: d.ownNamespace, budgets: map[string][]policyv1.PodDisruptionBudget{}}
	report := pass.run(ctx, drain)

	d.mu.Lock()
	changed := progress.report != report
	progress.report = report
	d.mu.Unlock()
	if changed {
		d.changed()
	}
	if report.Done {
		d.queue.AddAfter(drain, maxPause)
	} else {
		d.queue.AddRateLimited(drain)
	}
}
