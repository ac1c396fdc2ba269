package simulation

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
	"bootlace/controller/rollout/ledger"
	"bootlace/tests/framework/invariants"
)

// This file holds "kubectl bootlace wait" to the truth.

// answers is what the registry has told the leaders for one pool.
type answers struct {
	// last is nil if the last attempt failed.
	last *image
	to   *request
	// sinceRefresh has the digests that it has given since the pool was last told to ask again.
	sinceRefresh []string
}

func (w *world) noteAnswer(r *request, given *image) {
	known := w.answers[r.pool]
	if known.last, known.to = given, r; given != nil {
		known.sinceRefresh = append(known.sinceRefresh, given.digest)
	}
	w.answers[r.pool] = known
}

func (w *world) refresh(pool string) {
	w.editPool(pool, func(pool *v1alpha1.BootcNodePool) {
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, v1alpha1.RefreshAnnotation, w.unique("refresh"))
	})
	known := w.answers[pool]
	known.sinceRefresh = nil
	w.answers[pool] = known
}

// checkSuccesses follows every step.
func (w *world) checkSuccesses() {
	for _, name := range poolNames {
		pool := w.pools.get(name)
		if pool == nil || pool.Spec.Image == nil || status.VerdictOf(pool, "").Kind != status.UpToDate {
			continue
		}
		w.tally[successes]++
		// The plugin's second look is dear, and matters only if the first was wrong.
		if untruth := cmp.Or(w.staleTarget(pool), w.hostBehind(pool)); untruth != "" && !w.pluginDoubts(name) {
			w.checker.Violations = append(w.checker.Violations, invariants.Violation{Promise: "P7", Kind: invariants.FalseSuccess, Subject: "pool " + name, Detail: untruth})
		}
	}
}

// staleTarget gives the leader time to write down an answer, except one that a refresh has asked for.
func (w *world) staleTarget(pool *v1alpha1.BootcNodePool) string {
	switch known := w.answers[pool.Name]; {
	case v1alpha1.DigestOf(pool.Spec.Image.Ref) == pool.Status.TargetDigest && pool.Status.TargetDigest != "":
		return "" // No answer of a registry changes a pin.
	case pool.Annotations[v1alpha1.RefreshAnnotation] != "" && !slices.Contains(known.sinceRefresh, pool.Status.TargetDigest):
		return "the registry has not given its target since the refresh"
	case !w.hasHadItsTurn(known.to):
		return ""
	case known.last == nil:
		return "the last attempt to ask the registry failed"
	case known.last.digest != pool.Status.TargetDigest:
		return "the registry last gave " + known.last.String()
	default:
		return ""
	}
}

// hasHadItsTurn reports whether the one leader made that request, and has nothing left to do about it.
func (w *world) hasHadItsTurn(r *request) bool {
	if len(w.leaders) != 1 {
		return false
	}
	l := w.leaders[0]
	lags := func(watch *actor) bool { return watch.due() != never }
	return slices.Contains(l.requests, r) && !l.busy && l.wakeAt > clock() && !slices.ContainsFunc(l.watches, lags)
}

// hostBehind excuses a boot of which the API has had no word, since nobody can know of it.
func (w *world) hostBehind(pool *v1alpha1.BootcNodePool) string {
	for _, m := range w.machines {
		node := m.node()
		if node == nil || node.Labels[poolLabel] != pool.Name || held(node) || node.Status.NodeInfo.BootID != m.boot().ID {
			continue
		}
		if runs := w.registry[m.boot().Image]; runs.digest != pool.Status.TargetDigest {
			return m.name + " runs " + runs.String()
		}
	}
	return ""
}

func (w *world) pluginDoubts(pool string) bool {
	snapshot := w.asThePluginSees()
	return snapshot.Ledger.WriteError(pool) != "" || plan.Laggard(snapshot, pool) != ""
}

// asThePluginSees is the API's objects alone, with each pool's target taken from its status.
func (w *world) asThePluginSees() plan.Snapshot {
	snapshot := w.settings
	snapshot.Now, snapshot.Nonce = time.Now(), "preview"
	if stored := w.configMaps.get(ledger.Name); stored != nil {
		snapshot.Ledger, _ = ledger.Decode(stored) // One that was emptied has no slots.
	}
	for _, pool := range slices.SortedFunc(slices.Values(w.pools.list()), plan.ByAge) {
		target := plan.Target{Repository: repository, ResolvedAt: snapshot.Now}
		snapshot.Pools = append(snapshot.Pools, plan.Pool{Object: pool, Target: target})
	}
	for _, m := range w.machines {
		snapshot.Nodes = append(snapshot.Nodes, plan.Node{Name: m.name, Object: m.node(), Bootc: w.bootcNodes.get(m.name), DaemonRunning: m.hasDaemonPod})
	}
	return snapshot
}
