package distribute

import (
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/proxy"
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
	*publisher
	kind   copyKind
	copier *Copier
	// The Copier's lock guards result.
	result outcome
}

// newReplica returns a copy that the Jobs own, or with nil, the daemon's ServiceAccount.
func (c *Copier) newReplica(at place, jobs func() []metav1.OwnerReference) *replica {
	r := &replica{publisher: newPublisher(c.env, c.store(at.kind.kind, at.namespace, at.kind.name)), kind: at.kind, copier: c}
	r.omitEmpty, r.jobs = true, jobs
	return r
}

// run publishes the copy whenever it has owners. A copy for Jobs is left alone until they are known.
func (r *replica) run(ctx context.Context) {
	if r.jobs != nil {
		select {
		case <-ctx.Done():
		case <-r.copier.consumersKnown:
		}
	}
	for r.idle(ctx); ctx.Err() == nil; r.idle(ctx) {
		r.publish(ctx, r)
		r.published(outcome{})
	}
}

// idle deletes an unowned copy, and then leaves the namespace alone until a Job needs
// one. It may give up deleting, since the cluster collects the copy with its last owners.
func (r *replica) idle(ctx context.Context) {
	for attempt, due := 0, time.After(0); r.unowned() && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-r.wake:
		case <-due:
			switch err := r.pass(ctx, r, &outcome{}); {
			case err == nil, ctx.Err() != nil:
			case attempt < removeAttempts-1:
				attempt, due = attempt+1, time.After(time.Second<<attempt)
			default:
				r.log.Info("Cannot make sure that an unused copy is gone; if it exists, it goes with its owners", "object", r.target.String(), "cause", err.Error())
			}
		}
	}
}

func (r *replica) want(live files) files {
	r.copier.mu.Lock()
	defer r.copier.mu.Unlock()
	return r.wanted(live)
}

// wanted needs the Copier's lock held.
func (r *replica) wanted(live files) files {
	narrow := func(all dockerconfig.Config) dockerconfig.Config {
		if r.jobs == nil {
			return all
		}
		var images []string
		for _, consumer := range r.copier.consumers[r.target.namespace] {
			if consumer.Needs.PullSecret {
				images = append(images, consumer.Images...)
			}
		}
		return all.ForImages(images...)
	}
	return r.copier.sources.files(r.kind, live, narrow)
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
