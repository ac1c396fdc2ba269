package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"bootlace/controller/api/v1alpha1"
)

// validateAfter refuses an `after` that could never be met.
func (p *pass) validateAfter(pool *pool) *Fault {
	for _, name := range pool.spec.Rollout.After {
		if p.byName[name] == nil {
			return &Fault{v1alpha1.ReasonInvalidSpec, "spec.rollout.after: there is no pool " + name}
		}
	}
	if path := p.pathTo(pool.name, pool, map[string]bool{}); path != nil {
		return &Fault{v1alpha1.ReasonInvalidSpec, "spec.rollout.after has a cycle: " + strings.Join(path, " after ")}
	}
	return nil
}

// pathTo returns a chain of `after` from a pool to the one of that name, if there is any.
func (p *pass) pathTo(name string, from *pool, seen map[string]bool) []string {
	for _, next := range from.spec.Rollout.After {
		if next == name {
			return []string{from.name, name}
		}
		if earlier := p.byName[next]; earlier != nil && !seen[next] {
			seen[next] = true
			if path := p.pathTo(name, earlier, seen); path != nil {
				return append([]string{from.name}, path...)
			}
		}
	}
	return nil
}

// ResolveAfter is the time from which the tags of the pools that this one comes
// after must have been resolved. Before it, they may look up to date only because
// they have not heard of the release that this pool has. It is zero if the pool's
// status has no rollout of that digest yet.
func ResolveAfter(pool *v1alpha1.BootcNodePool, digest string) time.Time {
	if history := pool.Status.History; len(history) > 0 && v1alpha1.DigestOf(history[0].Image) == digest {
		return history[0].StartedAt.Add(time.Second)
	}
	return time.Time{}
}

func earlierPoolBehind(n *node) (explanation, bool) {
	return because(n.pool.queue.earlierPool), n.pool.queue.earlierPool != ""
}

// awaitedPool says which of the pools that must go first has not; empty if all have.
func (p *pass) awaitedPool(pool *pool) string {
	since := ResolveAfter(pool.Object, pool.Target.Digest)
	for _, name := range pool.spec.Rollout.After {
		switch earlier := p.byName[name]; {
		case slices.Contains(pool.promoters, earlier):
		case earlier == nil || !earlier.done() || earlier.awaitsReleaseOf(pool):
			return fmt.Sprintf("waiting for pool %s to be up to date", name)
		case earlier.hasImage() && !earlier.Target.Pinned && (since.IsZero() || earlier.Target.ResolvedAt.Before(since)):
			return fmt.Sprintf("waiting for the tag of pool %s to be checked", name)
		}
	}
	return ""
}

// done reports whether all of the pool's nodes run its target.
func (p *pool) done() bool {
	if p.fault != nil || p.pending || p.halted() || p.withheld != (Hold{}) || p.unclaimed > 0 || p.hasImage() && p.Target.Digest == "" {
		return false
	}
	return !slices.ContainsFunc(p.nodes, (*node).behind)
}

// sameRelease is how far apart two pools may see the images of one release.
const sameRelease = time.Hour

// awaitsReleaseOf reports whether a digest waits here that may belong with the later pool's target.
// One that only ages does not, if it is much newer: with daily builds there always is one.
func (p *pool) awaitsReleaseOf(later *pool) bool {
	if p.waiting.Reason != v1alpha1.ReasonWaitingForAge || p.available != "" || later.target == nil {
		return p.waiting != Hold{} || p.movedBackTo != ""
	}
	return p.held[len(p.held)-1].FirstSeen.Sub(later.target.FirstSeen.Time) < sameRelease
}
