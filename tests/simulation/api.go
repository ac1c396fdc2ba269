package simulation

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

var (
	// errConflict also stands for NotFound and AlreadyExists, which all writers treat alike.
	errConflict = apierrors.NewConflict(schema.GroupResource{}, "", errors.New("the object has changed"))
	errTimeout  = errors.New("the request timed out")
)

// object is a pointer to an API object, which nobody changes once it is stored.
type object interface {
	comparable
	metav1.Object
}

// table is the API server's objects of one kind, and their history.
type table[T object] struct {
	w       *world
	objects map[string]T
	events  []event[T]
	// changed gets nil for an object that did not exist, or no longer does.
	changed func(before, after T)
}

type event[T object] struct {
	object   T
	revision int
	deleted  bool
}

func newTable[T object](w *world, changed func(before, after T)) *table[T] {
	return &table[T]{w: w, objects: map[string]T{}, changed: changed}
}

func (t *table[T]) get(name string) T { return t.objects[name] }

func (t *table[T]) names() []string { return slices.Sorted(maps.Keys(t.objects)) }

// current reports whether a write that is based on that object passes the conflict check.
func (t *table[T]) current(base T) bool {
	stored, found := t.objects[base.GetName()]
	return found && stored.GetResourceVersion() == base.GetResourceVersion()
}

func (t *table[T]) put(object T) {
	before, found := t.objects[object.GetName()]
	if !found {
		object.SetUID(types.UID(t.w.unique("uid")))
		object.SetCreationTimestamp(metav1.NewTime(t.w.second()))
		object.SetGeneration(1)
	}
	object.SetResourceVersion(t.w.nextRevision())
	t.objects[object.GetName()] = object
	t.events = append(t.events, event[T]{object: object, revision: t.w.revision})
	t.changed(before, object)
}

func (t *table[T]) remove(name string) {
	var none T
	before := t.objects[name]
	delete(t.objects, name)
	t.w.nextRevision()
	t.events = append(t.events, event[T]{object: before, revision: t.w.revision, deleted: true})
	t.changed(before, none)
}

func (w *world) nextRevision() string {
	w.revision++
	return strconv.Itoa(w.revision)
}

func revisionOf(object metav1.Object) int {
	revision, _ := strconv.Atoi(object.GetResourceVersion()) // All come from nextRevision.
	return revision
}

// request sends one request for a process. In a storm it may fail, before or after
// it has taken effect.
func (w *world) request(p *process, serve func() error) error {
	p.pause()
	if w.chance(w.storm.failedRequests) {
		w.tally[FailedRequests]++
		w.logf("! its request fails")
		return errTimeout
	}
	before := w.revision
	err := serve()
	if w.revision != before && w.chance(w.storm.lostAnswers) {
		w.tally[LostAnswers]++
		w.logf("! but is told that this failed")
		return errTimeout
	}
	if errors.Is(err, errConflict) {
		w.tally[Conflicts]++
	}
	return err
}

// cache is one process's watch of a table. It lags by any amount, never goes back,
// and shows the process's own writes at once, as package mirror does.
type cache[T object] struct {
	table   *table[T]
	objects map[string]T
	// only is the one name that is watched; empty for all.
	only string
	// next is the first event that has not arrived, and watched the revision of the last that has.
	next, watched int
	deleted       map[types.UID]bool
	changed       func()
	watch         *actor
}

func newCache[T object](t *table[T], name, only string, changed func()) *cache[T] {
	c := &cache[T]{
		table: t, objects: maps.Clone(t.objects), only: only, next: len(t.events), watched: t.w.revision,
		deleted: map[types.UID]bool{}, changed: changed,
	}
	c.watch = t.w.addActor(name, func() instant { return when(c.lags()) }, func() {
		for c.deliver(); c.lags() && !t.w.chance(3); {
			c.deliver()
		}
	})
	return c
}

func (c *cache[T]) lags() bool {
	events := c.table.events
	for c.only != "" && c.next < len(events) && events[c.next].object.GetName() != c.only {
		c.next++
	}
	return c.next < len(events)
}

func (c *cache[T]) deliver() {
	event := c.table.events[c.next]
	c.next, c.watched = c.next+1, event.revision
	switch name := event.object.GetName(); {
	case !event.deleted:
		c.put(event.object)
	case !c.hasNewer(name, event.revision):
		delete(c.objects, name)
	}
	c.changed()
}

func (c *cache[T]) hasNewer(name string, revision int) bool {
	known, found := c.objects[name]
	return found && revisionOf(known) > revision
}

func (c *cache[T]) put(object T) {
	if !c.deleted[object.GetUID()] && !c.hasNewer(object.GetName(), revisionOf(object)) {
		c.objects[object.GetName()] = object
	}
}

// observe takes in an object that the API server has just returned.
func (c *cache[T]) observe(object T) {
	if revisionOf(object) > c.watched {
		c.put(object)
	}
	c.changed()
}

func (c *cache[T]) observeDeletion(object T) {
	if known, found := c.objects[object.GetName()]; found && known.GetUID() == object.GetUID() {
		delete(c.objects, object.GetName())
		c.deleted[object.GetUID()] = true
	}
	c.changed()
}
