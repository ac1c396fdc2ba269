package forecast

import (
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

const (
	// Each pass looks at every node, so a whole rollout costs the square of the
	// cluster's size. maxWork bounds passes times nodes.
	maxWork = 100_000
	// minPasses is enough for the first rounds of any cluster.
	minPasses = 24
)

// world is a copy of the cluster, in which plans are carried out.
type world struct {
	snapshot plan.Snapshot
	// nodes points into the snapshot. Their objects are replaced, never changed.
	nodes map[string]*plan.Node
	// reports and reboots are by pool.
	reports map[string]*plan.PoolReport
	reboots map[string][]Reboot
	// rounds has the IDs of each pool's slots. Those of one pass share theirs.
	rounds map[string][]string
	// disks has what the hosts of deleted BootcNodes run.
	disks                       map[string]disk
	rebooted, canaries, assumed map[string]bool
	cutShort                    bool
}

func newWorld(snapshot plan.Snapshot) *world {
	snapshot.Nodes, snapshot.Pools = slices.Clone(snapshot.Nodes), slices.Clone(snapshot.Pools)
	w := &world{
		snapshot: snapshot, nodes: map[string]*plan.Node{}, reports: map[string]*plan.PoolReport{},
		reboots: map[string][]Reboot{}, rounds: map[string][]string{}, disks: map[string]disk{},
		rebooted: map[string]bool{}, canaries: map[string]bool{}, assumed: map[string]bool{},
	}
	for i := range snapshot.Pools {
		snapshot.Pools[i].Object = unhindered(snapshot.Pools[i].Object)
	}
	for i := range snapshot.Nodes {
		w.nodes[snapshot.Nodes[i].Name] = &snapshot.Nodes[i]
	}
	return w
}

// run plans until nothing more would happen, skipping over every wait for a time.
func (w *world) run() {
	w.finishReboots()
	for i := range w.snapshot.Nodes {
		w.answer(&w.snapshot.Nodes[i])
	}
	quiet := 0
	for pass := range max(maxWork/max(len(w.nodes), 1), minPasses) {
		w.snapshot.Nonce = "forecast-" + strconv.Itoa(pass)
		w.resolveTags()
		next := plan.Next(w.snapshot)
		if w.carryOut(&next) {
			quiet = 0
			continue
		}
		// The first quiet pass may still have stored a status that others wait for.
		if quiet++; quiet < 2 {
			continue
		}
		if next.WakeAt.IsZero() {
			return
		}
		w.snapshot.Now = next.WakeAt
	}
	w.cutShort = true
}

// resolveTags has every registry answer as it last did.
func (w *world) resolveTags() {
	for i := range w.snapshot.Pools {
		if pool := &w.snapshot.Pools[i]; pool.Object.Status.AvailableDigest == "" {
			pool.Target.ResolvedAt = w.snapshot.Now.Add(time.Hour)
		}
	}
}

// carryOut plays the API server, the drainer and the hooks, and reports whether anything changed.
func (w *world) carryOut(next *plan.Plan) bool {
	changed := !next.Ledger.Equal(w.snapshot.Ledger) || len(next.Nodes) > 0 || len(next.BootcNodes) > 0
	w.snapshot.Ledger = next.Ledger
	for _, canary := range next.Ledger.Canaries {
		w.canaries[canary.Node] = true
	}
	for i := range next.Pools {
		pool := &next.Pools[i]
		pool.Object.Status = status.Of(pool, w.snapshot.Now)
		w.reports[pool.Object.Name] = pool
	}
	for _, change := range next.Nodes {
		w.nodes[change.After.Name].Object = change.After
	}
	for _, change := range next.BootcNodes {
		w.store(change)
	}
	for _, drain := range next.Drains {
		done := plan.DrainReport{SlotID: drain.SlotID, Done: true}
		changed = changed || w.nodes[drain.Node].Drain != done
		w.nodes[drain.Node].Drain = done
		detachVolumes(w.nodes[drain.Node])
	}
	for _, run := range next.Hooks {
		done := plan.HookReport{Run: run, State: plan.HookSucceeded}
		changed = changed || w.nodes[run.Node].Hook != done
		w.nodes[run.Node].Hook = done
	}
	return changed
}

func (w *world) store(change plan.BootcNodeChange) {
	node := w.nodes[change.Node]
	node.Bootc = change.After
	if change.After == nil {
		w.disks[node.Name] = disk{change.Before.Spec.NodeUID, change.Before.Status.Booted}
		return
	}
	if change.Before == nil {
		node.Bootc.CreationTimestamp, node.DaemonRunning = metav1.NewTime(w.snapshot.Now), true
	}
	node.Bootc.Generation++
	w.answer(node)
}

func (w *world) recordReboot(node, pool, slotID string) {
	if !slices.Contains(w.rounds[pool], slotID) {
		w.rounds[pool] = append(w.rounds[pool], slotID)
	}
	w.rebooted[node] = true
	w.reboots[pool] = append(w.reboots[pool], Reboot{Node: node, Round: slices.Index(w.rounds[pool], slotID) + 1})
}
