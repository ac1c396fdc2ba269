package forecast

import (
	"context"
	"slices"
	"strconv"
	"time"

	"bootlace/controller/dryrun"
	"bootlace/controller/plan"
	"bootlace/controller/pods"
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
	pods     pods.Runner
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
		snapshot: snapshot, reports: map[string]*plan.PoolReport{},
		reboots: map[string][]Reboot{}, rounds: map[string][]string{}, disks: map[string]disk{},
		rebooted: map[string]bool{}, canaries: map[string]bool{}, assumed: map[string]bool{},
	}
	for i := range snapshot.Pools {
		snapshot.Pools[i].Object = withoutDelays(snapshot.Pools[i].Object)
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
	for pass := range max(maxWork/max(len(w.snapshot.Nodes), 1), minPasses) {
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
		w.snapshot.Pools[i].Target.ResolvedAt = w.snapshot.Now.Add(time.Hour)
	}
}

// carryOut also simulates the daemons, the drains and the hooks. It reports whether anything changed.
func (w *world) carryOut(next *plan.Plan) bool {
	changed := next.Writes() || !next.Ledger.Equal(w.snapshot.Ledger)
	_, _ = dryrun.Execute(&w.snapshot, next) // A plan from this very snapshot meets no conflict.
	for _, canary := range next.Ledger.Canaries {
		w.canaries[canary.Node] = true
	}
	for i := range next.Pools {
		w.reports[next.Pools[i].Object.Name] = &next.Pools[i]
	}
	for _, change := range next.BootcNodes {
		node := w.snapshot.Node(change.Node)
		if change.After == nil {
			w.disks[node.Name] = disk{change.Before.Spec.NodeUID, change.Before.Status.Booted}
		}
		node.DaemonRunning = node.DaemonRunning || change.Before == nil
		w.answer(node)
	}
	changed = dryrun.RunPodTasks(&w.snapshot, next.PodTasks, w.runPodTask) || changed
	for _, run := range next.Hooks {
		node, done := w.snapshot.Node(run.Node), plan.HookReport{Run: run, State: plan.HookSucceeded}
		changed, node.Hook = changed || node.Hook != done, done
	}
	return changed
}

// runPodTask previews a drain on the pods as they are. One that starts ends at once, and all recovers from it.
func (w *world) runPodTask(task plan.PodTask) *plan.PodReport {
	if task.Queued {
		return w.pods.Run(context.Background(), task, w.snapshot.Now)
	}
	node := w.snapshot.Node(task.Node)
	node.Object = node.Object.DeepCopy()
	node.Object.Status.VolumesAttached = nil
	return &plan.PodReport{ID: task.ID}
}

func (w *world) recordReboot(node, pool, slotID string) {
	if !slices.Contains(w.rounds[pool], slotID) {
		w.rounds[pool] = append(w.rounds[pool], slotID)
	}
	w.rebooted[node] = true
	w.reboots[pool] = append(w.reboots[pool], Reboot{Node: node, Round: slices.Index(w.rounds[pool], slotID) + 1})
}
