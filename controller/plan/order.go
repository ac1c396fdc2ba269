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
	// awaitedCanary is why a node that canary.nodeSelector does not select must wait; zero if it need not.
	awaitedCanary explanation
	// inSlot is a node that has a slot, and so decides the topology domain.
	inSlot *node
	// downloading is the first node in the order that keeps its turn.
	downloading *node
	// earlierPool says which pool must go first; empty if none.
	earlierPool string
	// noOtherCanGo means that only nodes whose pods have yet to finish are left.
	noOtherCanGo bool
	// stuckReboot is a node that has not come back well from a requested reboot.
	stuckReboot *node
}

func (p *pass) measureQueue(pool *pool) queue {
	q := queue{proving: pool.provesTarget(), earlierPool: p.awaitedPool(pool)}
	if q.proving {
		q.canaries = int(pool.canarySpec().Nodes) - len(pool.canaries)
		q.awaitedCanary = pool.awaitedCanary()
	}
	for _, n := range pool.nodes {
		if n.slot != nil {
			q.enter(n, n.slot.Kind())
		}
		if n.inSlotFor(Reboot) && n.stuck() {
			q.stuckReboot = n
		}
	}
	return q
}

// enter counts a node that has a slot, or is about to.
func (q *queue) enter(n *node, kind SlotKind) {
	if kind != FirstUpdate {
		q.inSlot = n
	}
	if kind.In(downloads | repairs) {
		q.canaries--
	}
}

// sortNodes puts a pool's nodes in the order in which they take their turns: those that wait to enter
// service, and then the furthest behind, so that a short window starves none. Among equals it goes domain by domain,
// with nodes that were skipped late, and the leader's last.
func (p *pool) sortNodes() {
	p.dateImages()
	last := ""
	if leader := slices.IndexFunc(p.nodes, func(n *node) bool { return n.leads }); leader >= 0 {
		last = p.nodes[leader].domain
	}
	slices.SortStableFunc(p.nodes, func(a, b *node) int {
		return cmp.Or(
			falseFirst(!a.outdated, !b.outdated), a.behindSince.Compare(b.behindSince), falseFirst(a.leads, b.leads), falseFirst(a.skip != nil, b.skip != nil),
			falseFirst(a.domain == last, b.domain == last), cmp.Compare(a.domain, b.domain))
	})
}

// dateImages gives nodes on the same image the same date, so that their order does not depend on the last rollout's.
func (p *pool) dateImages() {
	since := map[string]time.Time{}
	for _, n := range p.nodes {
		image, taken := n.imageAge()
		if first, known := since[image]; !known || taken.Before(first) {
			since[image] = taken
		}
	}
	for _, n := range p.nodes {
		image, _ := n.imageAge()
		n.behindSince = since[image]
	}
}

// imageAge returns the image that an update gave the node, and when. Those that
// came with their nodes cannot be dated, and count as one and as the oldest.
func (n *node) imageAge() (digest string, taken time.Time) {
	if previous := &n.spec.Previous; n.host.Booted.Is(previous.ReplacedBy) {
		return previous.ReplacedBy, previous.ReplacedAt.Time
	}
	return "", time.Time{}
}

// poolsByNeed orders the pools by their queued nodes, so that none starves in a budget that all share.
func (p *pass) poolsByNeed() []*pool {
	since := make(map[*pool]time.Time, len(p.pools))
	for _, pool := range p.pools {
		if i := slices.IndexFunc(pool.nodes, func(n *node) bool { return n.stage == stageQueued }); i >= 0 {
			since[pool] = pool.nodes[i].behindSince
		}
	}
	return slices.SortedStableFunc(slices.Values(p.pools), func(a, b *pool) int { return since[a].Compare(since[b]) })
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
	if began.IsZero() || n.slot != nil || n.skip != nil || n.problem() != "" || n.outage() != "" {
		return false
	}
	if _, passedOver := notAChosenCanary(n); passedOver {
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
	ahead := func(other *node) bool {
		return other != n && !other.behindSince.After(n.behindSince) && (other.inLine() || other.disrupted() && other.problem() == "")
	}
	awaited := n.pool.queue.awaitedCanary != explanation{} && n.chosenAsCanary()
	return because("and goes last, since the controller runs there"), n.leads && !awaited && slices.ContainsFunc(n.pool.nodes, ahead)
}

// inLine reports whether the node is on its way to a slot, and nothing of its own holds it up.
func (n *node) inLine() bool {
	switch n.outcome.wait {
	case WaitDownload, WaitStagingLimit, WaitPreview, WaitBudget, WaitTurn, WaitCanary, WaitDaemon:
		return !n.disrupted() && n.DaemonRunning && n.problem() == "" && n.outage() == ""
	default:
		return false
	}
}
