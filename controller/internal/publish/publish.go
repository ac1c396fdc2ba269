// Package publish keeps a Secret or ConfigMap that pods mount at the content its
// one writer wants. The object always has an owner, so the cluster collects it.
// Someone else's object of the same name is never changed.
package publish

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"bootlace/controller/internal/watchone"
	"bootlace/controller/process"
)

const (
	fieldManager = "bootlace"
	passTimeout  = 30 * time.Second
	// gonePause is the wait after finding a namespace terminating or missing, which no retry mends.
	gonePause = 2 * time.Minute
)

var (
	errRaced     = errors.New("it changed meanwhile")
	errNoOwner   = errors.New("its owner does not exist")
	errImmutable = errors.New("it was marked immutable; delete it, and it is made again")
	errForeign   = errors.New("one of that name exists that Bootlace did not make; it is left alone, so rename or delete it")
	errGone      = errors.New("its namespace is terminating or does not exist")
	errTooLarge  = errors.New("it would be too large")
)

// Data is an object's content by key.
type Data map[string][]byte

// check counts as the API server does, for Secrets and ConfigMaps alike. Its own refusal would not give the size.
func (d Data) check() error {
	size := 0
	for _, value := range d {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return fmt.Errorf("%w: its content has %d bytes, and the limit is %d", errTooLarge, size, corev1.MaxSecretSize)
	}
	return nil
}

// Target names the object, and the ServiceAccount beside it that owns it.
type Target struct {
	Namespace, Name, ServiceAccount string
	// NeverCreate means that the object is kept only if it exists.
	NeverCreate bool
	// OmitEmpty means that the object exists only while it has data.
	OmitEmpty bool
	// Owners, if set, gives the owners in the ServiceAccount's place. With none, the object is deleted.
	Owners func() []metav1.OwnerReference
	// SecretType is Opaque if unset.
	SecretType corev1.SecretType
}

// Outcome is how a pass ended.
type Outcome struct {
	// Known is false until the object has been read once.
	Known bool
	// Data is what the object held when it was last read or written. Someone else's holds nothing.
	Data Data
	// Owners are those that it had then.
	Owners []metav1.OwnerReference
	// Problem says why the pass failed, if it did.
	Problem string
}

// Content decides what the object holds. Its methods are called from one goroutine.
type Content interface {
	// Want returns the whole of the data, given what is there now.
	Want(live Data) Data
	// Published is told the outcome of each pass.
	Published(Outcome)
}

// Publisher keeps one object.
type Publisher struct {
	client kubernetes.Interface
	log    logr.Logger
	target Target
	store  store
	wake   process.Wakeup
	// uid is of the object last known to be ours, which stays so even if an edit removes every mark.
	uid types.UID
}

func newPublisher(client kubernetes.Interface, log logr.Logger, target Target, store store) *Publisher {
	return &Publisher{client: client, log: log, target: target, store: store, wake: process.NewWakeup()}
}

// Wake asks for a pass. It never blocks, and calls coalesce.
func (p *Publisher) Wake() {
	p.wake.Notify()
}

// Run makes a pass at once, after each Wake and whenever the object changes, until ctx ends.
func (p *Publisher) Run(ctx context.Context, content Content) {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() { p.store.watch(ctx, p.log, p.Wake) })

	var outcome Outcome
	for backoff := watchone.Backoff(); ; {
		err := p.pass(ctx, content, &outcome)
		if ctx.Err() != nil {
			return
		}
		var retry <-chan time.Time
		switch {
		case errors.Is(err, errGone):
			retry = time.After(gonePause)
		case err != nil:
			retry = time.After(backoff.Step())
		default:
			backoff = watchone.Backoff()
		}
		// Losing a race with an edit or a deletion is no fault: the next pass sees it.
		if !errors.Is(err, errRaced) {
			p.note(&outcome, err)
			content.Published(outcome)
		}
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		case <-retry:
		}
	}
}

// note records a pass's error as the outcome's problem, and logs it if it is new.
func (p *Publisher) note(outcome *Outcome, err error) {
	if err == nil {
		outcome.Problem = ""
		return
	}
	cause := watchone.Describe(err)
	if errors.Is(err, errNoOwner) || errors.Is(err, errImmutable) || errors.Is(err, errForeign) || errors.Is(err, errGone) || errors.Is(err, errTooLarge) {
		cause = err.Error()
	}
	problem := fmt.Sprintf("%s %s/%s cannot be written: %s", p.store.kind(), p.target.Namespace, p.target.Name, cause)
	if problem != outcome.Problem {
		p.log.Error(err, "Cannot publish an object", "kind", p.store.kind(), "namespace", p.target.Namespace, "name", p.target.Name)
	}
	outcome.Problem = problem
}
