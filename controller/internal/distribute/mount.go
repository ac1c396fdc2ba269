package distribute

import (
	"context"
	"reflect"
	"sync"
)

// mount publishes one of the objects that daemons mount, and keeps its last good
// content. Watches update the Sources, each pass of the publisher turns those into
// Content, and anyone may read the resulting Status.
type mount[Sources, Content, Status any] struct {
	env
	publisher *publisher
	watches   []watch

	// adopt reads what an earlier controller published. It is called once, so that
	// an edit or a deletion is repaired even while a source is broken.
	adopt func(live files) Content
	// next returns the content to publish. It takes from lastGood what a source cannot give.
	next   func(sources Sources, lastGood Content) Content
	encode func(Content) files
	report func(sources Sources, wanted, lastGood Content, result outcome) Status

	mu sync.Mutex
	// A pass reads a shallow copy of sources without the lock, so a slice in it must be replaced, not edited.
	sources Sources
	status  Status

	// Only the publisher's goroutine uses these.
	adopted          bool
	planned          Sources
	wanted, lastGood Content
}

func (m *mount[_, _, _]) run(ctx context.Context) {
	var watches sync.WaitGroup
	defer watches.Wait()
	for _, w := range m.watches {
		watches.Go(func() { w.run(ctx, m.log) })
	}
	m.publisher.run(ctx, m)
}

// update lets edit change the sources, and asks for a pass.
func (m *mount[_, _, _]) update(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
	m.publisher.wake.Notify()
}

func (m *mount[_, _, Status]) current() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

func (m *mount[_, _, _]) plan() {
	m.mu.Lock()
	m.planned = m.sources
	m.mu.Unlock()
	m.wanted = m.next(m.planned, m.lastGood)
}

func (m *mount[_, _, _]) want(live files) files {
	if !m.adopted {
		m.adopted, m.lastGood = true, m.adopt(live)
	}
	m.plan()
	return m.encode(m.wanted)
}

func (m *mount[_, _, _]) published(result outcome) {
	if result.problem == "" {
		m.lastGood = m.wanted
	} else {
		m.plan() // The pass may have failed before it called want.
	}
	status := m.report(m.planned, m.wanted, m.lastGood, result)
	m.mu.Lock()
	same := reflect.DeepEqual(m.status, status)
	m.status = status
	m.mu.Unlock()
	if !same {
		m.changed()
	}
}

// daemonPublisher returns the publisher of an object in the daemon's namespace, which its ServiceAccount owns.
func (e env) daemonPublisher(kind kind, name string) *publisher {
	return e.publisher(e.store(kind, e.options.DaemonNamespace, name))
}
