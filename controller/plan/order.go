package plan

import (
	"cmp"
	"slices"
	"time"
)

const (
	// turnTimeout is how long into a rollout its order is kept. After that, a slow
	// download holds up no other node.
	turnTimeout = 15 * time.Minute
	// joinTimeout is how long a new node's daemon has to report before it loses its turn.
	joinTimeout = 30 * time.Second
)

// queue is what decides, beside the budgets, which of a pool's nodes may go next.
type queue struct {
	// canaries is how many more may start, while the target is being proved.
	canaries int
	proving  bool
	// inSlot is a node that has a slot, and so decides the topology domain.
	inSlot *node
	// downloading is the first node in the order that keeps its turn.
	downloading *node
	// earlierPool says which pool must go first; empty if none.
	earlierPool string
}

func (p *pass) measureQueue(pool *pool) queue {
	q := queue{proving: pool.provesTarget(), earlierPool: p.awaitedPool(pool)}
	if q.proving {
		q.canaries = pool.wantedCanaries() - len(pool.canaries)
	}
	for _, n := range pool.nodes {
		if n.slot != nil {
			q.enter(n)
		}
	}
	return q
}

// enter counts a node that has a slot.
func (q *queue) enter(n *node) {
	q.inSlot = n
	if n.updating() {
		q.canaries--
	}
}

// sortNodes puts a pool's nodes in the order in which they take their turns:
// domain by domain, with nodes that were skipped late, and the leader's last.
func (p *pool) sortNodes() {
	last := ""
	if leader := slices.IndexFunc(p.nodes, func(n *node) bool { return n.leads }); leader >= 0 {
		last = p.nodes[leader].domain
	}
	slices.SortStableFunc(p.nodes, func(a, b *node) int {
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

func otherDomainOut(n *node) (explanation, bool) {
	if other := n.pool.queue.inSlot; other != nil && other.domain != n.domain {
		return because("waiting for " + n.pool.spec.Rollout.TopologyKey + "=" + other.domain), true
	}
	return explanation{}, false
}

func earlierNodeDownloading(n *node) (explanation, bool) {
	if earlier := n.pool.queue.downloading; earlier != nil {
		return because("and lets " + earlier.Name + " go first"), true
	}
	return explanation{}, false
}

// keepsItsTurn reports whether later nodes should wait for one that is not staged
// yet. That makes the order one that can be forecast.
func (n *node) keepsItsTurn() bool {
	began := ResolveAfter(n.pool.Object, n.pool.Target.Digest)
	if began.IsZero() || n.slot != nil || n.skip != nil || n.problem() != "" {
		return false
	}
	switch wait := n.outcome.wait; {
	case wait == WaitDownload, wait == WaitStagingLimit, wait == WaitTurn:
	case wait == WaitDaemon && !n.reported() && (n.Bootc == nil || !n.pass.reached(n.Bootc.CreationTimestamp.Add(joinTimeout))):
	default:
		return false
	}
	return !n.pass.reached(began.Add(turnTimeout))
}

func leaderGoesLast(n *node) (explanation, bool) {
	return because("and goes last, since the controller runs there"), n.leads && slices.ContainsFunc(n.pool.nodes, (*node).aheadOfLeader)
}

// aheadOfLeader reports whether the leader's node should still let this one go
// first. It does not wait for one that is stuck, or has nowhere to go.
func (n *node) aheadOfLeader() bool {
	switch n.outcome.wait {
	case WaitPool, WaitNotReady, WaitHost, WaitSoak:
		return false
	default:
		return !n.leads && n.behind() && n.DaemonRunning && n.problem() == ""
	}
}
