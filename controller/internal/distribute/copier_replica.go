package distribute

import (
	"context"
	"reflect"
	"sync"
	"time"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/process"
)

// removeAttempts bounds the calls to a namespace that is gone, and its Role with it.
// The pauses between them double from a second.
const removeAttempts = 6

// copyKind is one of the objects that are copied.
type copyKind struct {
	kind kind
	name string
}

var (
	imagePullCopy = copyKind{dockerSecretKind, ImagePullSecretName}
	proxyCopy     = copyKind{secretKind, proxy.SecretName}
	caCopy        = copyKind{configMapKind, cabundle.ConfigMapName}
	copyKinds     = []copyKind{imagePullCopy, proxyCopy, caCopy}
)

// place identifies a copy.
type place struct {
	namespace string
	kind      copyKind
}

// replica publishes one copy.
type replica struct {
	place
	copier    *Copier
	publisher *publisher
	woken     process.Wakeup
	// The Copier's lock guards result.
	result outcome
}

func (c *Copier) newReplica(at place) *replica {
	r := &replica{place: at, copier: c, woken: process.NewWakeup(), publisher: c.publisher(c.store(at.kind.kind, at.namespace, at.kind.name))}
	r.publisher.omitEmpty = true
	return r
}

func (r *replica) wake() {
	r.publisher.wake.Notify()
	r.woken.Notify()
}

// serveJobs publishes the copy while Jobs need it, and otherwise removes it and leaves the namespace alone.
func (r *replica) serveJobs(ctx context.Context) {
	r.await(ctx, r.consumersKnown)
	needed := func() bool { return len(r.copier.owners(r.place)) > 0 }
	unneeded := func() bool { return !needed() }
	for ctx.Err() == nil {
		if needed() {
			r.runUntil(ctx, unneeded, func(ctx context.Context) { r.publisher.run(ctx, r) })
			r.published(outcome{})
		} else {
			r.runUntil(ctx, needed, r.remove)
		}
	}
}

func (r *replica) consumersKnown() bool {
	r.copier.mu.Lock()
	defer r.copier.mu.Unlock()
	return r.copier.consumers != nil
}

// runUntil starts work, and returns once the condition holds and work has stopped.
func (r *replica) runUntil(ctx context.Context, condition func() bool, work func(context.Context)) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { work(ctx) })
	r.await(ctx, condition)
}

// await returns when the condition holds, or ctx ends.
func (r *replica) await(ctx context.Context, condition func() bool) {
	for !condition() && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-r.woken:
		}
	}
}

// remove may give up, since the cluster collects the copy with its owners.
func (r *replica) remove(ctx context.Context) {
	err := r.publisher.remove(ctx)
	for retry := 0; err != nil && retry < removeAttempts-1; retry++ {
		sleep(ctx, time.Second<<retry)
		err = r.publisher.remove(ctx)
	}
	if err != nil && ctx.Err() == nil {
		r.copier.log.Info("Cannot make sure that an unused copy is gone; if it exists, it goes with its owners", "cause", err.Error())
	}
}

func (r *replica) want(live files) files {
	r.copier.mu.Lock()
	defer r.copier.mu.Unlock()
	return r.copier.sources.files(r.kind, live)
}

func (r *replica) published(result outcome) {
	r.copier.mu.Lock()
	same := reflect.DeepEqual(r.result, result)
	r.result = result
	r.copier.mu.Unlock()
	if !same {
		r.copier.changed()
	}
}
