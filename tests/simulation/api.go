package simulation

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/tests/framework/invariants"
)

var (
	// errConflict also stands for NotFound and AlreadyExists, which all writers treat alike.
	errConflict = apierrors.NewConflict(schema.GroupResource{}, "", errors.New("the object has changed"))
	errTimeout  = errors.New("the request timed out")
)

// object is a pointer to an API object, which nobody changes once it is stored.
type object[T any] interface {
	metav1.Object
	DeepCopy() T
}

// table is the API server's objects of one kind, and their history.
type table[T object[T]] struct {
	w       *world
	kind    string
	objects map[string]T
	events  []event[T]
}

type event[T any] struct {
	object   T
	revision int
	deleted  bool
}

func newTable[T object[T]](w *world, kind string) *table[T] {
	return &table[T]{w: w, kind: kind, objects: map[string]T{}}
}

func (t *table[T]) get(name string) T { return t.objects[name] }

func (t *table[T]) names() []string { return slices.Sorted(maps.Keys(t.objects)) }

func (t *table[T]) list() (objects []T) {
	for _, name := range t.names() {
		objects = append(objects, t.objects[name])
	}
	return objects
}

// check is the conflict check of a write that is based on that object.
func (t *table[T]) check(base T) error {
	if stored, found := t.objects[base.GetName()]; !found || stored.GetResourceVersion() != base.GetResourceVersion() {
		t.w.logf("has a conflict on %s %s", t.kind, base.GetName())
		return errConflict
	}
	return nil
}

func (t *table[T]) put(object T) {
	if _, found := t.objects[object.GetName()]; !found {
		object.SetUID(types.UID(t.w.unique("uid")))
		object.SetCreationTimestamp(second())
		object.SetGeneration(1)
	}
	if t.w.transcript != nil {
		t.w.logWrite(t.kind+" "+object.GetName(), t.get(object.GetName()), object)
	}
	t.objects[object.GetName()] = object
	t.publish(object, false)
}

func (t *table[T]) remove(name string) {
	t.w.logf("%s %s is deleted", t.kind, name)
	last := t.objects[name].DeepCopy()
	delete(t.objects, name)
	t.publish(last, true)
}

func (t *table[T]) publish(object T, deleted bool) {
	w := t.w
	w.revision++
	object.SetResourceVersion(strconv.Itoa(w.revision))
	t.events = append(t.events, event[T]{object, w.revision, deleted})
	w.checker.Apply(invariants.Change{Seen: time.Now(), Object: object, Deleted: deleted, Write: w.write})
}

// watch adds an actor that delivers the table's later events, with any lag. only is the one name to watch, or empty.
func (t *table[T]) watch(name, only string, deliver func(event[T])) *actor {
	next := len(t.events)
	lags := func() bool {
		for only != "" && next < len(t.events) && t.events[next].object.GetName() != only {
			next++
		}
		return next < len(t.events)
	}
	return t.w.addActor(name, func() instant { return when(lags()) }, func() {
		for more := true; more; more = lags() && !t.w.chance(3) {
			deliver(t.events[next])
			next++
		}
	})
}

// request serves one request of the running process. In a storm it may fail, before or after it has taken effect.
func (w *world) request(serve func() error) error {
	w.running.pause()
	if w.chance(w.storm.failedRequests) {
		w.tally[failedRequests]++
		w.logf("! its request fails")
		return errTimeout
	}
	before := w.revision
	err := serve()
	if w.revision != before && w.chance(w.storm.lostAnswers) {
		w.tally[lostAnswers]++
		w.logf("! but is told that this failed")
		return errTimeout
	}
	w.tally.addIf(errors.Is(err, errConflict), conflicts)
	return err
}
