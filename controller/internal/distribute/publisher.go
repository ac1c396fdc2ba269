package distribute

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/process"
)

const (
	passTimeout = 30 * time.Second
	// gonePause is the wait after finding a namespace terminating or missing, which no retry fixes.
	gonePause = 2 * time.Minute
	// gatherTime is the longest that new files wait for more. The API server sends each write to every node.
	gatherTime = time.Second
)

// publishError is a cause that a status may quote, unlike an error of the API server's.
type publishError string

func (e publishError) Error() string { return string(e) }

const (
	errRaced     publishError = "it changed meanwhile"
	errGathering publishError = "more changes may follow"
	errNoOwner   publishError = "its owner does not exist"
	errImmutable publishError = "it was marked immutable; delete it, and it is made again"
	errForeign   publishError = "one of that name exists that Bootlace did not make; it is left alone, so rename or delete it"
	errGone      publishError = "its namespace is terminating or does not exist"
	errTooLarge  publishError = "it would be too large"
)

// outcome is how a publisher's pass ended.
type outcome struct {
	// known is false until the object has been read once.
	known bool
	// files and owners are the object's, as it was last read or written. A foreign object has neither.
	files  files
	owners []metav1.OwnerReference
	// problem says why the pass failed, if it did.
	problem string
}

// content decides what a publisher's object holds. Its methods are called from one goroutine.
type content interface {
	// want returns all the files, given those that are there now.
	want(live files) files
	published(outcome)
}

// publisher keeps one object at the content that its one writer wants. The object always
// has an owner, so the cluster collects it. Someone else's object of the same name is never changed.
type publisher struct {
	env
	target store
	// wake asks for a pass.
	wake process.Wakeup
	// neverCreate means that the object is kept only if it exists, and omitEmpty that it exists only while it has files.
	neverCreate, omitEmpty bool
	// jobs, if set, gives the owners in place of the daemon's ServiceAccount. With none, the object is deleted.
	jobs func() []metav1.OwnerReference

	// uid is of the object last known to be ours, which stays so even if an edit removes its label and owners.
	uid types.UID
	// moreComing, if set, has new files wait while it holds, though not past writeAt.
	moreComing func() bool
	writeAt    time.Time
}

func newPublisher(e env, target store) *publisher {
	return &publisher{env: e, target: target, wake: process.NewWakeup()}
}

// unowned reports whether the object is for Jobs, and none needs it.
func (p *publisher) unowned() bool { return p.jobs != nil && len(p.jobs()) == 0 }

// publish makes a pass at once, after each wake and whenever the object changes, until ctx ends or the object is unowned.
func (p *publisher) publish(ctx context.Context, content content) {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher.Go(func() { watch(ctx, p.log, p.target, func(*object, error) { p.wake.Notify() }) })

	var result outcome
	for backoff := newBackoff(); !p.unowned(); {
		err := p.pass(ctx, content, &result)
		if ctx.Err() != nil {
			return
		}
		var retry <-chan time.Time
		switch {
		case errors.Is(err, errGathering):
			retry = time.After(time.Until(p.writeAt))
		case errors.Is(err, errGone):
			retry = time.After(gonePause)
		case err != nil:
			retry = time.After(backoff.Step())
		default:
			backoff, p.writeAt = newBackoff(), time.Time{}
		}
		// Losing a race with an edit or a deletion is not reported: the next pass sees it.
		if !errors.Is(err, errRaced) && !errors.Is(err, errGathering) {
			p.note(&result, err)
			content.published(result)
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
func (p *publisher) note(result *outcome, err error) {
	if err == nil {
		result.problem = ""
		return
	}
	problem := fmt.Sprintf("%s cannot be written: %s", p.target, DescribeError(err))
	if problem != result.problem {
		p.log.Error(err, "Cannot publish an object", "object", p.target.String())
	}
	result.problem = problem
}
