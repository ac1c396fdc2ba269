package app

import (
	"crypto/rand"
	"strings"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/distribute"
	"bootlace/controller/internal/hooks"
	"bootlace/controller/internal/registry"
	"bootlace/controller/options"
	"bootlace/controller/plan"
	"bootlace/controller/process"
)

const (
	// nonceLength gives 60 random bits, and an ID that a person can still compare.
	nonceLength = 12
	// maxRoutine keeps a pass short. Adopting or rotating thousands of nodes at once
	// would hold up, for as long, those that are out of service.
	maxRoutine = 250
)

// sources implements rollout.Sources, and gives the resolver what the distributor has read.
type sources struct {
	opts        options.Options
	distributor *distribute.Distributor
	resolver    *registry.Resolver
	inspector   *registry.Inspector
	hooks       *hooks.Checker
	clock       *process.Clock
	// requests are those of the last Gather.
	requests map[string]registry.Request
}

func (s *sources) Gather(pools []*v1alpha1.BootcNodePool, resolveAfter map[string]time.Time) plan.Snapshot {
	s.distributor.SetPools(pools)
	s.hooks.SetPools(pools)

	ca, global, proxy := s.distributor.TrustedCA(), s.distributor.GlobalSecret(), s.distributor.Proxy()
	snapshot := plan.Snapshot{
		Nonce: strings.ToLower(rand.Text()[:nonceLength]), MaxRoutine: maxRoutine,
		TrustedCA: ca.Delivery, GlobalSecret: global.GlobalSecret, Proxy: proxy.Delivery, CopyProblem: s.distributor.Copier.DaemonProblem(),
		MaxUnavailable: s.opts.MaxUnavailable, LeaderNode: s.opts.NodeName, HookNamespaces: s.opts.HookNamespaces, ReleaseTimeout: s.opts.ReleaseTimeout,
	}
	requests := map[string]registry.Request{}
	for i, pool := range pools {
		var secret distribute.PullSecret
		if ref := pool.Spec.PullSecretRef; ref != nil {
			secret = s.distributor.PullSecret(*ref)
		}
		snapshot.Pools = append(snapshot.Pools, plan.Pool{Object: pool, Secret: secret.Delivery, SecretVersion: secret.Version, Hooks: s.hooks.State(pool)})

		var fallback distribute.GlobalSecret
		if pool.Spec.GlobalPullSecret.Enabled {
			fallback = global
		}
		// Asking without the credentials would only bury the cause under a second
		// error, and asking without the proxy would bypass it.
		unready := missing(secret.Delivery) || fallback.Pending && fallback.Problem == "" || missing(proxy.Delivery) || ca.Pending
		if pool.Spec.Image != nil && !unready && i < plan.MaxPools {
			requests[pool.Name] = registry.Request{
				Ref: pool.Spec.Image.Ref, Refresh: pool.Request(v1alpha1.RefreshAnnotation), Since: s.clock.ToLocal(resolveAfter[pool.Name]),
				Credentials: secret.Value.Over(fallback.Value), CredentialsHash: secret.Hash + "/" + fallback.Hash,
				CABundle: ca.Value, CAHash: ca.Hash, Proxy: proxy.Value, Seen: &pool.Status.Seen,
			}
		}
	}
	s.requests = requests
	s.resolver.SetRequests(requests)
	return snapshot
}

func (s *sources) Inspect(inspections []plan.Inspection) { s.inspector.Set(inspections, s.requests) }

func (s *sources) Findings(pool string) map[string]plan.Findings { return s.inspector.Findings(pool) }

// missing reports whether something is unread, or has never been good.
func missing(delivery plan.Delivery) bool {
	return delivery.Pending || delivery.Problem != "" && delivery.Hash == ""
}

func (s *sources) Resolution(pool *v1alpha1.BootcNodePool) (_ plan.Target, answered bool) {
	reference, err := registry.ParseReference(pool.Spec.Image.Ref)
	if err != nil {
		return plan.Target{Invalid: err.Error()}, false
	}
	result, answered := s.resolver.Result(pool.Name)
	return plan.Target{
		Repository: reference.Repository, Pinned: reference.Digest != "", ResolvedAt: s.clock.FromLocal(result.ResolvedAt),
		Digest: result.Digest, Platforms: result.Platforms, Mirror: result.Mirror, Unconfirmed: result.Unconfirmed, Refresh: result.Refresh,
		Problem: result.Problem, Fault: result.Fault, Untried: result.Untried || !answered,
	}, answered
}
