package distribute

import (
	"context"
	"crypto/rand"
	"reflect"
	"sync"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/process"
)

const hashKeySize = 32

// feed keeps one of a mount's sources up to date.
type feed[T any] struct {
	// from is nil for a source that never changes.
	from watchable
	read func(*object, error) source[T]

	// The mount's lock guards these. stop is nil until the watch has started.
	latest source[T]
	stop   context.CancelFunc
}

func newFeed[T any](from watchable, read func(*object, error) source[T]) *feed[T] {
	return &feed[T]{from: from, read: read, latest: source[T]{verdict: unread}}
}

// policy says how sources of T become the Content of one object, and a Status. Its functions are pure.
type policy[T, Content, Status any] struct {
	// adopt reads what an earlier controller published. It is called once, so that
	// an edit or a deletion is repaired even while a source is broken.
	adopt func(live files) Content
	// screen, if set, may hold back a source. It alone is not pure.
	screen func(sources []source[T], lastGood Content)
	// next returns the content to publish. It takes from lastGood what a source cannot give.
	next   func(sources []source[T], lastGood Content) Content
	encode func(Content) files
	report func(sources []source[T], wanted, lastGood Content, result outcome) Status
}

// singleValue publishes the chosen source, whole. hash is that of the value in an object's files.
func singleValue[T any](parse parser[T], encode func(T) files, hash func(files) string) policy[T, entry[T], State[T]] {
	return policy[T, entry[T], State[T]]{
		adopt: func(live files) entry[T] {
			adopted, _, _ := parse(live) // A copy that does not parse leaves nothing to adopt.
			return adopted
		},
		next:   func(sources []source[T], lastGood entry[T]) entry[T] { return chosen(sources...).or(lastGood) },
		encode: func(e entry[T]) files { return encode(e.value) },
		report: func(sources []source[T], wanted, lastGood entry[T], result outcome) State[T] {
			return chosen(sources...).state(wanted, lastGood, hash(result.files), result)
		},
	}
}

// mount publishes one of the objects that daemons mount, and keeps its last good content.
type mount[T, Content, Status any] struct {
	*publisher
	policy[T, Content, Status]
	newFeeds process.Wakeup
	// loginTrials, if set, run as long as the mount does.
	loginTrials *trials

	mu     sync.Mutex
	feeds  []*feed[T]
	status Status

	// Only the publisher's goroutine uses these. sources is nil while feeds is.
	adopted          bool
	hashKey          []byte
	sources          []source[T]
	wanted, lastGood Content
}

// newMount returns the mount of an object in the daemon's namespace.
func newMount[T, C, S any](e env, kind kind, name string, p policy[T, C, S], feeds ...*feed[T]) *mount[T, C, S] {
	target := e.store(kind, e.options.DaemonNamespace, name)
	return &mount[T, C, S]{publisher: newPublisher(e, target), policy: p, feeds: feeds, newFeeds: process.NewWakeup()}
}

// waitFor has a write wait for the trials that are under way, and each answer bring a pass.
func (m *mount[_, _, _]) waitFor(t *trials) {
	m.loginTrials, m.moreComing, t.answered = t, t.underWay, m.wake.Notify
}

func (m *mount[_, _, _]) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { m.publish(ctx, m) })
	if m.loginTrials != nil {
		running.Go(func() { m.loginTrials.run(ctx) })
	}
	for ctx.Err() == nil {
		m.mu.Lock()
		for _, f := range m.feeds {
			if f.from != nil && f.stop == nil {
				ctx, stop := context.WithCancel(ctx)
				f.stop = stop
				running.Go(func() { m.follow(ctx, f) })
			}
		}
		m.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-m.newFeeds:
		}
	}
}

func (m *mount[T, _, _]) follow(ctx context.Context, f *feed[T]) {
	watch(ctx, m.log, f.from, func(seen *object, err error) {
		latest := f.read(seen, err)
		m.mu.Lock()
		defer m.mu.Unlock()
		f.latest = latest
		m.wake.Notify()
	})
}

func (m *mount[_, _, Status]) current() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

func (m *mount[T, _, _]) plan() {
	m.mu.Lock()
	if m.feeds != nil {
		m.sources = make([]source[T], len(m.feeds))
	}
	for i, f := range m.feeds {
		m.sources[i] = f.latest
	}
	m.mu.Unlock()
	if m.screen != nil && m.adopted {
		m.screen(m.sources, m.lastGood)
	}
	m.wanted = m.next(m.sources, m.lastGood)
}

func (m *mount[_, _, _]) want(live files) files {
	if !m.adopted {
		m.adopted, m.lastGood = true, m.adopt(live)
		if m.hashKey = live[pullsecret.HashKey]; len(m.hashKey) != hashKeySize {
			m.hashKey = make([]byte, hashKeySize)
			rand.Read(m.hashKey)
		}
	}
	m.plan()
	wanted := m.encode(m.wanted)
	if len(wanted) > 0 && m.target.kind == secretKind {
		wanted[pullsecret.HashKey] = m.hashKey
	}
	return wanted
}

func (m *mount[_, _, _]) published(result outcome) {
	if result.problem == "" {
		m.lastGood = m.wanted
	} else {
		m.plan() // The pass may have failed before it called want.
	}
	status := m.report(m.sources, m.wanted, m.lastGood, result)
	m.mu.Lock()
	same := reflect.DeepEqual(m.status, status)
	m.status = status
	m.mu.Unlock()
	if !same {
		m.changed()
	}
}
