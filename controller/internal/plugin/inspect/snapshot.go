package inspect

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/hooks"
	"bootlace/controller/internal/registry"
	"bootlace/controller/plan"
)

// objects are those that a snapshot is made from.
type objects struct {
	pools      []v1alpha1.BootcNodePool
	nodes      []corev1.Node
	bootcNodes []v1alpha1.BootcNode
	ledger     plan.Ledger
}

func (c *Cluster) snapshot(found *objects, now time.Time) plan.Snapshot {
	snapshot := plan.Snapshot{Now: now, Nonce: "preview", Nodes: c.nodes(found), Ledger: found.ledger}
	secretHashes := adoptHashes(&snapshot, found.bootcNodes)
	known := c.Controller != nil && c.Has(SourceArguments)
	if known {
		options := &c.Controller.Options
		snapshot.HookNamespaces, snapshot.MaxUnavailable = options.HookNamespaces, options.MaxUnavailable
		snapshot.ReleaseTimeout, snapshot.LeaderNode = options.ReleaseTimeout, c.Controller.LeaderNode
		snapshot.GlobalSecret.Configured = options.GlobalPullSecret.Name != "" || options.AdditionalPullSecret.Name != ""
	}
	for i := range found.pools {
		object := found.pools[i].Steered()
		pool := plan.Pool{Object: object, Target: Target(object, now), SecretVersion: object.Status.SyncedSecrets.Pool}
		pool.Secret = plan.Delivery{Hash: secretHashes[object.Name], Problem: stoppedBy(object, v1alpha1.ReasonSecretError)}
		pool.Hooks.Problem = stoppedBy(object, v1alpha1.ReasonHookError)
		snapshot.Pools = append(snapshot.Pools, pool)

		snapshot.TrustedCA.Problem = cmp.Or(snapshot.TrustedCA.Problem, stoppedBy(object, v1alpha1.ReasonTrustedCAError))
		snapshot.Proxy.Problem = cmp.Or(snapshot.Proxy.Problem, stoppedBy(object, v1alpha1.ReasonProxyError))
		snapshot.LedgerProblem = cmp.Or(snapshot.LedgerProblem, stoppedBy(object, v1alpha1.ReasonLedgerError))
		snapshot.PassProblem = cmp.Or(snapshot.PassProblem, stoppedBy(object, v1alpha1.ReasonControllerError))
		if !known {
			for _, hook := range hooks.Of(object) {
				snapshot.HookNamespaces = append(snapshot.HookNamespaces, hook.Namespace)
			}
		}
	}
	slices.SortFunc(snapshot.Pools, func(a, b plan.Pool) int { return plan.ByAge(a.Object, b.Object) })
	return snapshot
}

// adoptHashes takes the hashes that the controller has handed out as the current
// ones, so that the planner sees no change in them. It returns those of pools' Secrets.
func adoptHashes(snapshot *plan.Snapshot, bootcNodes []v1alpha1.BootcNode) map[string]string {
	secrets := map[string]string{}
	for i := range bootcNodes {
		if spec := &bootcNodes[i].Spec; spec.ReleaseRequestedAt == nil {
			secrets[spec.Pool] = cmp.Or(secrets[spec.Pool], spec.PullSecretHash)
			snapshot.TrustedCA.Hash = cmp.Or(snapshot.TrustedCA.Hash, spec.TrustedCAHash)
			snapshot.Proxy.Hash = cmp.Or(snapshot.Proxy.Hash, spec.ProxyHash)
			snapshot.GlobalSecret.Hash = cmp.Or(snapshot.GlobalSecret.Hash, spec.KubeletCredentials.Hash)
		}
	}
	return secrets
}

func (c *Cluster) nodes(found *objects) []plan.Node {
	byName := map[string]*plan.Node{}
	named := func(name string) *plan.Node {
		if byName[name] == nil {
			// A daemon that cannot be seen is not reported missing.
			byName[name] = &plan.Node{Name: name, DaemonRunning: !c.Has(SourceDaemons)}
		}
		return byName[name]
	}
	for i := range found.nodes {
		named(found.nodes[i].Name).Object = &found.nodes[i]
	}
	for i := range found.bootcNodes {
		named(found.bootcNodes[i].Name).Bootc = &found.bootcNodes[i]
	}
	for _, name := range found.ledger.Nodes() {
		named(name)
	}
	for i := range c.Daemons {
		pod := &c.Daemons[i]
		if node := byName[pod.Spec.NodeName]; node != nil && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			node.DaemonRunning = true
		}
	}
	nodes := make([]plan.Node, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		nodes = append(nodes, *byName[name])
	}
	return nodes
}

// Target is what a pool's image.ref leads to, as far as the pool itself tells. Its
// Digest is empty for a tag that the controller has not resolved yet.
func Target(pool *v1alpha1.BootcNodePool, now time.Time) plan.Target {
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
	target.Repository, target.Digest, target.Pinned = reference.Repository, reference.Digest, reference.Digest != ""
	if target.RecallFailure(pool); target.Problem == "" {
		target.ResolvedAt = now
	}
	return target
}

// stoppedBy returns what the pool says is wrong, if that reason is what stops it.
func stoppedBy(pool *v1alpha1.BootcNodePool, reason string) string {
	if reported(pool, v1alpha1.ConditionUpToDate, reason) == "" {
		return ""
	}
	return reported(pool, v1alpha1.ConditionDegraded, reason)
}

// reported returns a condition's message, if it has that reason for the current spec.
func reported(pool *v1alpha1.BootcNodePool, kind, reason string) string {
	condition := meta.FindStatusCondition(pool.Status.Conditions, kind)
	if condition == nil || condition.Reason != reason || condition.ObservedGeneration != pool.Generation {
		return ""
	}
	return condition.Message
}
