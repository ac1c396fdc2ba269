package distribute

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/registry"
	"bootlace/controller/process"
)

const (
	// A source that is edited without pause is published once in editPace, or no host would ever catch up with it.
	editPace  = 10 * time.Second
	editBurst = 5
	// editWindow is how long an edit waits for others, of any source, so that a rotation is published once.
	editWindow = time.Second
	// unreachableAfter is when a registry that has given no answer at all is taken for one that only hosts reach.
	unreachableAfter = 10 * time.Minute
)

// newTrialBackoff soon gets long, since a registry may lock an account after many wrong passwords.
func newTrialBackoff() wait.Backoff {
	return wait.Backoff{Duration: 2 * time.Second, Factor: 3, Steps: 10, Cap: 5 * time.Minute}
}

// TryLogins asks the registries about a change of credentials.
type TryLogins func(context.Context, registry.Change) registry.Finding

// candidate is an edit of a source that has yet to be published.
type candidate struct {
	source secretSource
	old    credentials
	images []string
}

func (c *candidate) same(other *candidate) bool {
	return other != nil && c.source.entry.hash == other.source.entry.hash && c.source.skipsCheck == other.source.skipsCheck &&
		c.old.hash == other.old.hash && slices.Equal(c.images, other.images)
}

// trial follows one source's edits.
type trial struct {
	// asked is nil while nothing waits, and tried is what finding is about.
	asked, tried *candidate
	finding      registry.Finding
	woken        process.Wakeup
	// stop is nil until its goroutine has started.
	stop context.CancelFunc
}

func (t *trial) passed() bool {
	return t.tried != nil && t.finding.Refused == "" && t.finding.Unanswered == ""
}

// trials keeps a login that a registry refuses from replacing one that it accepts.
type trials struct {
	try TryLogins
	// forPods means that the sources serve any image.
	forPods bool
	// answered must not block.
	answered func()
	added    process.Wakeup
	// busy counts the sources that wait for a trial, or are in one.
	busy atomic.Int32

	mu    sync.Mutex
	byRef map[v1alpha1.SecretReference]*trial
	// images are those that each source serves, and under the zero reference those that all do.
	images map[v1alpha1.SecretReference][]string
	// windowEnd is when the edits that wait are tried.
	windowEnd time.Time
}

func newTrials(try TryLogins, forPods bool) *trials {
	return &trials{try: try, forPods: forPods, added: process.NewWakeup(), byRef: map[v1alpha1.SecretReference]*trial{}}
}

func (t *trials) setImages(images map[v1alpha1.SecretReference][]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !maps.EqualFunc(t.images, images, slices.Equal) {
		t.images = images
		t.answered()
	}
}

// screen returns the source as it may be published over old.
func (t *trials) screen(s secretSource, old credentials) secretSource {
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.byRef[s.ref]
	// A pool's first login replaces nothing, and resolving its tag tries it.
	if s.verdict != usable || s.entry.hash == old.hash || old.hash == "" && !t.forPods {
		if current != nil {
			if current.asked = nil; current.tried != nil && current.tried.source.entry.hash != s.entry.hash {
				current.tried = nil
			}
			s.warnings = slices.Concat(s.warnings, current.untried())
		}
		return s
	}
	if current == nil {
		current = &trial{woken: process.NewWakeup()}
		t.byRef[s.ref] = current
		t.added.Notify()
	}
	wanted := &candidate{s, old, slices.Concat(t.images[s.ref], t.images[v1alpha1.SecretReference{}])}
	if !wanted.same(current.asked) {
		current.asked = wanted
		current.woken.Notify()
	}
	return current.verdictOn(wanted)
}

func (t *trial) untried() []string {
	if !t.passed() {
		return nil
	}
	return t.finding.Untried
}

func (t *trial) verdictOn(wanted *candidate) secretSource {
	s := wanted.source
	switch subject, isAnswered := s.subject, wanted.same(t.tried); {
	case t.passed() && t.tried.old.hash == wanted.old.hash:
		if t.tried.source.entry.hash != s.entry.hash {
			s = t.tried.source // It has been edited again, and that edit comes next.
		}
		s.warnings = slices.Concat(s.warnings, t.untried())
		return s
	case isAnswered && t.finding.Refused != "":
		s.verdict, s.problem = unusable, fmt.Sprintf("%s is held back: %s. Revoke nothing, and correct it; or, if the registry refuses only the controller, annotate it with %s=true",
			subject, t.finding.Refused, v1alpha1.SkipLoginCheckAnnotation)
	case wanted.old.hash == "":
		s.verdict = unread
	case isAnswered:
		s.verdict, s.trying = onTrial, subject+" is held back for now: "+t.finding.Unanswered
	default:
		s.verdict, s.trying = onTrial, "Trying the new logins of "+subject
	}
	s.entry = credentials{}
	return s
}

// keep forgets all other sources.
func (t *trials) keep(sources []secretSource) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ref, gone := range t.byRef {
		if !slices.ContainsFunc(sources, func(s secretSource) bool { return s.ref == ref }) {
			if delete(t.byRef, ref); gone.stop != nil {
				gone.stop()
			}
		}
	}
}

func (t *trials) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		t.mu.Lock()
		for _, one := range t.byRef {
			if one.stop == nil {
				ctx, stop := context.WithCancel(ctx)
				one.stop = stop
				running.Go(func() { t.follow(ctx, one) })
			}
		}
		t.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-t.added:
		}
	}
}

// follow tries each edit to its end, however many come meanwhile. One that fails is tried again.
func (t *trials) follow(ctx context.Context, one *trial) {
	pace := rate.NewLimiter(rate.Every(editPace), editBurst)
	var retry <-chan time.Time
	var backoff wait.Backoff
	var since time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-retry:
			t.busy.Add(1)
		case <-one.woken:
			t.busy.Add(1)
			backoff, since = newTrialBackoff(), time.Now()
			process.Sleep(ctx, max(t.joinWindow(), pace.Reserve().Delay()))
			select {
			case <-one.woken: // Those edits are tried now.
			default:
			}
		}
		if retry = nil; t.attempt(ctx, one, time.Since(since) >= unreachableAfter) {
			retry = time.After(backoff.Step())
		}
		t.busy.Add(-1)
		t.answered()
	}
}

// underWay reports whether some edit has yet to be answered.
func (t *trials) underWay() bool { return t.busy.Load() > 0 }

// joinWindow opens a window unless one is open, and returns what is left of it.
func (t *trials) joinWindow() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now := time.Now(); !now.Before(t.windowEnd) {
		t.windowEnd = now.Add(editWindow)
	}
	return time.Until(t.windowEnd)
}

// attempt tries the edit that waits, and reports whether it still does.
func (t *trials) attempt(ctx context.Context, one *trial, overdue bool) (waits bool) {
	t.mu.Lock()
	asked := one.asked
	done := asked == nil || asked.same(one.tried) && one.passed()
	t.mu.Unlock()
	if done {
		return false
	}
	var finding registry.Finding
	if !asked.source.skipsCheck {
		finding = t.try(ctx, registry.Change{Old: asked.old.value, New: asked.source.entry.value, Images: asked.images, ForPods: t.forPods})
	}
	if ctx.Err() != nil {
		return false
	}
	if finding.Unanswered != "" && !finding.Overloaded && overdue {
		finding.Untried, finding.Unanswered = append(finding.Untried, finding.Unanswered), ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	one.tried, one.finding = asked, finding
	return !one.passed()
}
