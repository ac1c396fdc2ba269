package rollout

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// view is the caches at the start of one pass, before it reads the ledger.
type view struct {
	pools      map[string]*v1alpha1.BootcNodePool
	bootcNodes map[string]*v1alpha1.BootcNode
	nodes      map[string]*corev1.Node
	daemons    map[string]bool
}

func (l *Loop) view() *view {
	return &view{l.Caches.Pools.Objects(), l.Caches.BootcNodes.Objects(), l.Caches.Nodes.Objects(), l.Daemons.Running()}
}

func (l *Loop) snapshot(view *view, ledger plan.Ledger) plan.Snapshot {
	now, pools := l.now(), slices.SortedFunc(maps.Values(view.pools), plan.ByAge)
	for i, pool := range pools {
		pools[i] = pool.Steered()
	}
	snapshot := l.Sources.Gather(pools, awaitedSince(pools))
	snapshot.Now, snapshot.Nodes, snapshot.Ledger = now, l.nodes(view, ledger), ledger
	for i := range snapshot.Pools {
		pool := &snapshot.Pools[i]
		pool.Target, pool.WriteError = l.target(pool.Object), l.poolRefusals[pool.Object.Name].message
		pool.Findings = l.Sources.Findings(pool.Object.Name)
	}
	return snapshot
}

func (l *Loop) nodes(view *view, ledger plan.Ledger) []plan.Node {
	// Sorting thousands of names costs more than seeing that they are still the same.
	if len(l.nodeNames) != len(view.nodes) || slices.ContainsFunc(l.nodeNames, func(name string) bool { return view.nodes[name] == nil }) {
		l.nodeNames = slices.Sorted(maps.Keys(view.nodes))
	}
	others := slices.DeleteFunc(ledger.Nodes(), func(name string) bool { return view.nodes[name] != nil })
	for name := range view.bootcNodes {
		if view.nodes[name] == nil {
			others = append(others, name)
		}
	}
	names := l.nodeNames
	if len(others) > 0 {
		names = slices.Compact(slices.Sorted(slices.Values(append(others, names...))))
	}

	pods, hooks := l.Pods.Reports(), l.Hooks.Reports()
	nodes := make([]plan.Node, len(names))
	for i, name := range names {
		nodes[i] = plan.Node{
			Name: name, Object: view.nodes[name], Bootc: view.bootcNodes[name],
			DaemonRunning: view.daemons[name], Pods: pods[name], Hook: hooks[name],
			WriteError: l.refusals[name].message,
		}
	}
	return nodes
}

// awaitedSince has, for each pool that others come after, the time from which they
// need its tag to have been resolved.
func awaitedSince(pools []*v1alpha1.BootcNodePool) map[string]time.Time {
	since := map[string]time.Time{}
	for _, pool := range pools {
		needed := plan.ResolveAfter(pool, pool.Status.TargetDigest)
		// On the same tag, they may not have heard of the digest that this one waits for.
		if newest := pool.Status.Seen.Newest(); newest != nil && !newest.FirstSeen.Time.Before(needed) {
			needed = newest.FirstSeen.Add(time.Second)
		}
		for _, earlier := range pool.Spec.Rollout.After {
			if needed.After(since[earlier]) {
				since[earlier] = needed
			}
		}
	}
	return since
}

// target is the registry's answer. Until there is one, the failure in the pool's status stands.
func (l *Loop) target(pool *v1alpha1.BootcNodePool) plan.Target {
	status := &pool.Status
	if pool.Spec.Image == nil {
		return plan.Target{Refresh: status.LastHandledRefresh}
	}
	target, answered := l.Sources.Resolution(pool)
	// An answer from before a refresh must not pass for the one that another leader has had to it.
	if !answered || pool.Request(v1alpha1.RefreshAnnotation) == "" {
		target.Refresh = cmp.Or(target.Refresh, status.LastHandledRefresh)
	}
	if target.Invalid == "" && !answered {
		target.RecallFailure(pool)
	}
	return target
}
