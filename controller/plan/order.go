package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
)

const (
	// turnPatience is how long into a rollout its order is kept. After that, a slow
	// download holds up no other node.
	turnPatience = 15 * time.Minute
	// joinPatience is how long a new member's daemon has to report before it loses its turn.
	joinPatience = 30 * time.Second
)

// keepsItsTurn reports whether later nodes should wait for one that is not staged
// yet. That makes the order one that can be told beforehand.
func (p *planner) keepsItsTurn(m *member) bool {
	began := ResolveAfter(m.pool.Object, m.pool.Target.Digest)
	if began.IsZero() || m.slot != nil || m.skip != nil || m.problem() != "" {
		return false
	}
	switch wait := m.state.Wait; {
	case wait == WaitDownload, wait == WaitStagingLimit, wait == WaitTurn:
	case wait == WaitDaemon && !m.reported() && (m.Bootc == nil || !p.passed(m.Bootc.CreationTimestamp.Add(joinPatience))):
	default:
		return false
	}
	return !p.passed(began.Add(turnPatience))
}

// checkOrder refuses an `after` that could never be met.
func (p *planner) checkOrder(pool *pool) {
	if pool.fault != nil {
		return
	}
	for _, name := range pool.spec.Rollout.After {
		if p.byName[name] == nil {
			pool.fault = &Fault{v1alpha1.ReasonInvalidSpec, "spec.rollout.after: there is no pool " + name}
			return
		}
	}
	if path := p.pathTo(pool.name, pool, map[string]bool{}); path != nil {
		pool.fault = &Fault{v1alpha1.ReasonInvalidSpec, "spec.rollout.after has a cycle: " + strings.Join(path, " after ")}
	}
}

// pathTo returns a chain of `after` from a pool to the one of that name, if there is any.
func (p *planner) pathTo(name string, from *pool, seen map[string]bool) []string {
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

// awaitedPool says which of the pools that must go first has not; empty if all have.
func (p *planner) awaitedPool(pool *pool) string {
	since := ResolveAfter(pool.Object, pool.Target.Digest)
	for _, name := range pool.spec.Rollout.After {
		switch earlier := p.byName[name]; {
		case earlier == nil || !earlier.upToDate():
			return fmt.Sprintf("waiting for pool %s to be up to date", name)
		case earlier.hasImage() && !earlier.Target.Pinned && (since.IsZero() || earlier.Target.ResolvedAt.Before(since)):
			return fmt.Sprintf("waiting for the tag of pool %s to be checked", name)
		}
	}
	return ""
}

func (p *pool) upToDate() bool {
	if p.fault != nil || p.pending || p.halted() || p.available != "" || p.unclaimed > 0 || p.hasImage() && p.Target.Digest == "" {
		return false
	}
	return !slices.ContainsFunc(p.members, func(m *member) bool { return m.state.Phase.Behind() })
}

// sortMembers puts a pool's nodes in the order in which they take their turns:
// domain by domain, with nodes that were skipped late, and the leader's last.
func (p *planner) sortMembers(pool *pool) {
	key, last := pool.spec.Rollout.TopologyKey, ""
	for _, m := range pool.members {
		if key != "" && m.Object != nil {
			m.domain = m.Object.Labels[key]
		}
		if m.leads {
			last = m.domain
		}
	}
	slices.SortStableFunc(pool.members, func(a, b *member) int {
		return cmp.Or(
			falseFirst(a.leads, b.leads), falseFirst(a.skip != nil, b.skip != nil),
			falseFirst(a.domain == last, b.domain == last), cmp.Compare(a.domain, b.domain))
	})
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

// aheadOfLeader reports whether the leader's node should still let this one go
// first. It does not wait for one that is stuck, or has nowhere to go.
func (m *member) aheadOfLeader() bool {
	if m.leads || m.problem() != "" || !m.state.Phase.Behind() || m.state.Phase == PhaseSoaking {
		return false
	}
	switch m.state.Wait {
	case WaitPool, WaitNotReady, WaitHost:
		return false
	default:
		return m.DaemonRunning
	}
}

func runsControlPlane(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	_, current := node.Labels["node-role.kubernetes.io/control-plane"]
	_, older := node.Labels["node-role.kubernetes.io/master"]
	return current || older
}

// busyControlPlane says which other control-plane node, of any pool or none, keeps
// this one waiting. A download competes with etcd for its disk.
func (p *planner) busyControlPlane(m *member) string {
	if !m.controlPlane {
		return ""
	}
	for _, other := range p.controlPlane {
		if other != m && (other.usesBudget() || other.downloading()) {
			return "waiting for control-plane node " + other.Name
		}
	}
	return ""
}
