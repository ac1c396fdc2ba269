package distribute

import (
	"fmt"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// State is what the daemons are given. Its Hash and Value are of what is published
// now: beside a Problem, the last good content. Both are empty if there is none.
type State[T any] struct {
	plan.Delivery
	Value T
	// origin is the source's subject, for the log.
	origin string
	// plainHash is Hash without the key.
	plainHash string
}

// entry is a value that can be published. The zero entry is none.
type entry[T any] struct {
	value T
	hash  string
	// file is the value as it is published, if that takes a single key.
	file []byte
}

// verdict is what a source means for its entry.
type verdict int

const (
	absent   verdict = iota // The entry goes.
	unread                  // The last good entry stays.
	onTrial                 // The last good entry stays, until the registries have answered.
	unusable                // The last good entry stays, and a problem is reported.
	usable                  // The entry is replaced.
)

// source is the latest knowledge of one of the administrator's objects.
type source[T any] struct {
	// subject names the object in messages.
	subject  string
	verdict  verdict
	entry    entry[T]
	problem  string
	warnings []string
	// The rest is set for a Secret with credentials for hosts.
	trying          string
	skipsCheck      bool
	ref             v1alpha1.SecretReference
	resourceVersion string
}

// parser validates an object's content. Its errors quote no credential.
type parser[T any] func(files) (_ entry[T], warnings []string, _ error)

// readSource turns what a watch saw into a source.
func readSource[T any](subject string, seen *object, err error, parse parser[T]) source[T] {
	s := source[T]{subject: subject, verdict: unusable}
	switch {
	case err != nil:
		s.problem = subject + " cannot be read: " + DescribeError(err)
	case seen == nil:
		s.verdict, s.problem = absent, subject+" does not exist"
	default:
		if s.entry, s.warnings, err = parse(seen.files); err != nil {
			s.problem = fmt.Sprintf("%s is not usable: %v", subject, err)
		} else {
			s.verdict = usable
		}
	}
	return s
}

// required treats the object's deletion as a mistake, so that the last good entry stays.
func (s source[T]) required() source[T] {
	if s.verdict == absent {
		s.verdict = unusable
	}
	return s
}

// or returns the entry to publish.
func (s source[T]) or(lastGood entry[T]) entry[T] {
	switch s.verdict {
	case usable:
		return s.entry
	case absent:
		return entry[T]{}
	default:
		return lastGood
	}
}

// chosen returns the first source that sets anything. One that is unread or broken might, so it is never skipped.
func chosen[T any](sources ...source[T]) source[T] {
	for _, s := range sources {
		if s.verdict != absent && (s.verdict != usable || s.entry.hash != "") {
			return s
		}
	}
	return source[T]{}
}

// state reports on the source after a pass that left content with liveHash in the
// object. Content that someone else put there gets no hash, so no daemon uses it.
func (s source[T]) state(wanted, lastGood entry[T], liveHash string, result outcome) State[T] {
	state := State[T]{Delivery: plan.Delivery{Pending: s.verdict == unread || !result.known, Problem: s.problem, Trying: s.trying, Warnings: s.warnings}, origin: s.subject}
	for _, e := range []entry[T]{lastGood, wanted} {
		if e.hash == liveHash {
			state.plainHash, state.Value = e.hash, e.value
		}
	}
	state.Hash = pullsecret.Keyed(result.files[pullsecret.HashKey], state.plainHash)
	if !result.known || wanted.hash != liveHash {
		state.Problem = joinProblems(s.problem, result.problem)
	}
	return state
}

func joinProblems(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "; " + second
}
