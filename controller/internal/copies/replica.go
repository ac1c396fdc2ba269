package copies

import (
	"context"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/internal/publish"
	"bootlace/controller/process"
)

// removeAttempts bounds the calls to a namespace that is gone, and its Role with it.
// The pauses between them double from a second.
const removeAttempts = 6

// place identifies a copy.
type place struct {
	namespace string
	kind      kind
}

// replica keeps one copy.
type replica struct {
	place
	keeper    *Keeper
	publisher *publish.Publisher
	woken     process.Wakeup
	// outcome is guarded by the Keeper's lock.
	outcome publish.Outcome
}

// newReplica returns a replica that the daemon's ServiceAccount owns, if owners is nil.
func (k *Keeper) newReplica(at place, owners func() []metav1.OwnerReference) *replica {
	r := &replica{place: at, keeper: k, woken: process.NewWakeup()}
	target := publish.Target{Namespace: at.namespace, ServiceAccount: k.options.DaemonServiceAccount, Owners: owners, OmitEmpty: true}
	switch at.kind {
	case pullSecret:
		target.Name, target.SecretType = PullSecretName, corev1.SecretTypeDockerConfigJson
		r.publisher = publish.Secret(k.client, k.log, target)
	case proxySecret:
		target.Name = proxy.SecretName
		r.publisher = publish.Secret(k.client, k.log, target)
	case caBundle:
		target.Name = cabundle.ConfigMapName
		r.publisher = publish.ConfigMap(k.client, k.log, target)
	}
	return r
}

func (r *replica) wake() {
	r.publisher.Wake()
	r.woken.Notify()
}

// serveJobs keeps the copy while Jobs need it, and otherwise removes it and leaves the namespace alone.
func (r *replica) serveJobs(ctx context.Context) {
	if !r.await(ctx, r.consumersKnown) {
		return
	}
	needed := func() bool { return len(r.keeper.owners(r.place)) > 0 }
	unneeded := func() bool { return !needed() }
	for ctx.Err() == nil {
		if needed() {
			r.runUntil(ctx, unneeded, func(ctx context.Context) { r.publisher.Run(ctx, r) })
			r.Published(publish.Outcome{})
		} else {
			r.runUntil(ctx, needed, r.remove)
		}
	}
}

func (r *replica) consumersKnown() bool {
	r.keeper.mu.Lock()
	defer r.keeper.mu.Unlock()
	return r.keeper.consumers != nil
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

// await returns false if ctx ends before the condition holds.
func (r *replica) await(ctx context.Context, condition func() bool) bool {
	for !condition() {
		select {
		case <-ctx.Done():
			return false
		case <-r.woken:
		}
	}
	return true
}

// remove may give up, since the cluster collects the copy with its owners.
func (r *replica) remove(ctx context.Context) {
	for attempt := range removeAttempts {
		err := r.publisher.Remove(ctx)
		if err == nil {
			return
		}
		if attempt == removeAttempts-1 {
			r.keeper.log.Info("Cannot make sure that an unused copy is gone; if it exists, it goes with its owners", "cause", err.Error())
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second << attempt):
		}
	}
}

// Want implements publish.Content.
func (r *replica) Want(live publish.Data) publish.Data {
	r.keeper.mu.Lock()
	defer r.keeper.mu.Unlock()
	return r.keeper.sources.data(r.kind, live)
}

// Published implements publish.Content.
func (r *replica) Published(outcome publish.Outcome) {
	r.keeper.mu.Lock()
	same := reflect.DeepEqual(r.outcome, outcome)
	r.outcome = outcome
	r.keeper.mu.Unlock()
	if !same {
		r.keeper.changed()
	}
}
