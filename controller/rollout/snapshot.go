package rollout

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/proxy"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/distribute"
	"bootlace/controller/internal/registry"
	"bootlace/controller/plan"
)

const (
	// nonceLength gives 60 random bits, and an ID that a person can still compare.
	nonceLength = 12
	// maxRoutine keeps a pass short. Adopting or rotating thousands of nodes at once
	// would hold up, for as long, those that are out of service.
	maxRoutine = 250
)

// shared is what all pools' ways to their registries have in common.
type shared struct {
	ca     distribute.State[[]byte]
	global distribute.GlobalSecret
	proxy  distribute.State[proxy.Settings]
}

func (l *Loop) snapshot(view *view, ledger plan.Ledger) plan.Snapshot {
	ca, global, proxy := l.Distributor.TrustedCA(), l.Distributor.GlobalSecret(), l.Distributor.Proxy()
	return plan.Snapshot{
		Now:            time.Now(),
		Nonce:          strings.ToLower(rand.Text()[:nonceLength]),
		Pools:          l.poolInputs(view, shared{ca, global, proxy}),
		Nodes:          l.nodeInputs(view, ledger),
		Ledger:         ledger,
		TrustedCA:      ca.Delivery,
		GlobalSecret:   global.GlobalSecret,
		Proxy:          proxy.Delivery,
		CopyProblem:    l.Distributor.Copier.DaemonProblem(),
		MaxUnavailable: l.MaxUnavailable,
		LeaderNode:     l.NodeName,
		HookNamespaces: l.HookNamespaces,
		ReleaseTimeout: l.ReleaseTimeout,
		MaxRoutine:     maxRoutine,
	}
}

func (l *Loop) nodeInputs(view *view, ledger plan.Ledger) []plan.Node {
	names := slices.Collect(maps.Keys(view.nodes))
	for name := range view.bootcNodes {
		if view.nodes[name] == nil {
			names = append(names, name)
		}
	}
	for _, slot := range ledger.Slots {
		names = append(names, slot.Node)
	}
	slices.Sort(names)
	names = slices.Compact(names)

	drains, hooks := l.Drainer.Reports(), l.Hooks.Reports()
	nodes := make([]plan.Node, len(names))
	for i, name := range names {
		nodes[i] = plan.Node{
			Name: name, Object: view.nodes[name], Bootc: view.bootcNodes[name],
			DaemonRunning: view.daemons[name] != nil, Drain: drains[name], Hook: hooks[name],
			WriteError: l.refusals[name].message,
		}
	}
	return nodes
}

// poolInputs tells the aggregator and the resolver what the pools now need, and
// gathers what those two have found so far.
func (l *Loop) poolInputs(view *view, common shared) []plan.Pool {
	objects := slices.SortedFunc(maps.Values(view.pools), plan.ByAge)
	var references []v1alpha1.SecretReference
	for _, object := range objects {
		if ref := object.Spec.PullSecretRef; ref != nil {
			references = append(references, *ref)
		}
	}
	l.Distributor.SetReferences(references)

	pools := make([]plan.Pool, len(objects))
	requests, since := map[string]registry.Request{}, awaitedSince(objects)
	for i, object := range objects {
		var secret distribute.PullSecret
		if ref := object.Spec.PullSecretRef; ref != nil {
			secret = l.Distributor.PullSecret(*ref)
		}
		pools[i] = plan.Pool{
			Object:        object,
			Secret:        secret.Delivery,
			SecretVersion: secret.Version,
		}
		if request, ready := common.resolveRequest(object, secret); ready && i < plan.MaxPools {
			request.Since = since[object.Name]
			requests[object.Name] = request
		}
	}
	l.Resolver.SetRequests(requests)

	for i, object := range objects {
		result, answered := l.Resolver.Result(object.Name)
		pools[i].Target = target(object, result, answered)
		pools[i].Target.ResolvedAt = l.Resolver.ResolvedAt(object.Name)
	}
	return pools
}

// awaitedSince has, for each pool that others come after, the time from which they
// need its tag to have been resolved.
func awaitedSince(pools []*v1alpha1.BootcNodePool) map[string]time.Time {
	since := map[string]time.Time{}
	for _, pool := range pools {
		needed := plan.ResolveAfter(pool, pool.Status.TargetDigest)
		for _, earlier := range pool.Spec.Rollout.After {
			if needed.After(since[earlier]) {
				since[earlier] = needed
			}
		}
	}
	return since
}

// resolveRequest says what to ask the registry for a pool. Asking without the
// credentials would only bury the cause under a second error, and asking without
// the proxy would go round it.
func (s shared) resolveRequest(pool *v1alpha1.BootcNodePool, secret distribute.PullSecret) (_ registry.Request, ready bool) {
	global := s.global
	if !pool.Spec.GlobalPullSecret.Enabled {
		global = distribute.GlobalSecret{}
	}
	lacksCredentials := secret.Pending || secret.Problem != "" && secret.Hash == "" || global.Pending && global.Problem == ""
	lacksProxy := s.proxy.Pending || s.proxy.Problem != "" && s.proxy.Hash == ""
	if pool.Spec.Image == nil || lacksCredentials || lacksProxy || s.ca.Pending {
		return registry.Request{}, false
	}
	return registry.Request{
		Ref: pool.Spec.Image.Ref, Refresh: pool.Annotations[v1alpha1.RefreshAnnotation],
		Credentials: secret.Value.Over(global.Value), CredentialsHash: secret.Hash + "/" + global.Hash,
		CABundle: s.ca.Value, CAHash: s.ca.Hash, Proxy: s.proxy.Value,
	}, true
}

// target combines the resolver's answer with the one in the pool's status, which
// stands until there is a better one, also across a restart.
func target(pool *v1alpha1.BootcNodePool, result registry.Result, answered bool) plan.Target {
	status := &pool.Status
	target := plan.Target{Refresh: status.LastHandledRefresh}
	if pool.Spec.Image == nil {
		return target
	}
	reference, err := registry.ParseReference(pool.Spec.Image.Ref)
	if err != nil {
		target.Invalid = err.Error()
		return target
	}
	target.Repository, target.Pinned = reference.Repository, reference.Digest != ""
	if status.TargetRef == pool.Spec.Image.Ref {
		target.Digest, target.Platforms = status.TargetDigest, status.TargetPlatforms
	}
	if !answered {
		target.Problem = reportedResolutionProblem(pool)
		return target
	}

	target.Problem = result.Problem
	if result.Refresh != "" {
		target.Refresh = result.Refresh
	}
	if result.Digest != "" && (result.Digest != target.Digest || len(result.Platforms) > 0) {
		target.Digest, target.Platforms = result.Digest, result.Platforms
	}
	return target
}

// reportedResolutionProblem keeps a restart from making a pool look healthy.
func reportedResolutionProblem(pool *v1alpha1.BootcNodePool) string {
	degraded := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionDegraded)
	if degraded != nil && degraded.Reason == v1alpha1.ReasonTagResolutionError && degraded.ObservedGeneration == pool.Generation {
		return "the last attempt to resolve " + pool.Spec.Image.Ref + " failed, and another is under way"
	}
	return ""
}
