package status

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// credentialsCondition answers "do all nodes use the current credentials?".
func credentialsCondition(pool *plan.PoolReport) metav1.Condition {
	answer := func(synced bool, reason string, parts ...string) metav1.Condition {
		return condition(v1alpha1.ConditionCredentialsSynced, synced, reason, sentences(parts...))
	}
	spec := &pool.Object.Spec
	var stale grouping
	behind, failed := 0, false
	for i := range pool.Nodes {
		if state := pool.Nodes[i].Credentials; state.Stale != "" {
			stale.add(pool.Nodes[i].Name, state.Stale+until(state.Until))
			behind, failed = behind+1, failed || state.Failed
		}
	}
	progress := fmt.Sprintf("%d of %d nodes use the current credentials", len(pool.Nodes)-behind, len(pool.Nodes))
	warnings, trying := "", pool.Secret.Trying
	if spec.GlobalPullSecret.Enabled {
		warnings, trying = clean(sentences(pool.GlobalSecret.Warnings...)), sentences(trying, pool.GlobalSecret.Trying)
	}

	switch problem := sentences(pool.Secret.Problem, globalSecretProblem(pool)); {
	case spec.GlobalPullSecret.Enabled && !pool.GlobalSecret.Configured:
		return answer(false, v1alpha1.ReasonNotConfigured, globalSecretProblem(pool))
	case problem != "":
		return answer(false, v1alpha1.ReasonSecretError, clean(problem), stale.String())
	case loginRefused(pool):
		return answer(false, v1alpha1.ReasonLoginRefused, pool.Resolution.Failure.Message)
	case failed:
		return answer(false, v1alpha1.ReasonSyncFailed, progress, stale.String(), warnings)
	case trying != "":
		return answer(false, v1alpha1.ReasonSyncing, clean(trying))
	case !allSynced(pool):
		return answer(false, v1alpha1.ReasonSyncing, progress, stale.String(), warnings)
	case unproven(pool) && versionsInUse(pool) != pool.Object.Status.SyncedSecrets:
		return answer(false, v1alpha1.ReasonSyncing, progress, "The pool's registry has yet to accept them")
	case spec.PullSecretRef == nil && !spec.GlobalPullSecret.Enabled:
		return answer(true, v1alpha1.ReasonNoCredentials, "The pool has no credentials")
	default:
		return answer(true, v1alpha1.ReasonAllSynced, progress, warnings)
	}
}

func globalSecretProblem(pool *plan.PoolReport) string {
	switch {
	case !pool.Object.Spec.GlobalPullSecret.Enabled:
		return ""
	case !pool.GlobalSecret.Configured:
		return "The pool enables globalPullSecret, but the chart's value globalPullSecret.secretRef is not set. " +
			"Hosts keep what they have: set that value, or withdraw the credentials with spec.globalPullSecret.enabled: false"
	default:
		return pool.GlobalSecret.Problem
	}
}

// loginRefused reports whether the pool has credentials, and its registry does not take them.
func loginRefused(pool *plan.PoolReport) bool {
	spec := &pool.Object.Spec
	return pool.Resolution.Failure.Fault == v1alpha1.FaultRefused && (spec.PullSecretRef != nil || spec.GlobalPullSecret.Enabled)
}

func allSynced(pool *plan.PoolReport) bool {
	return !pool.Pending && pool.Unclaimed == 0 &&
		!slices.ContainsFunc(pool.Nodes, func(node plan.NodeState) bool { return node.Credentials.Stale != "" })
}

// unproven reports whether the pool has credentials, and its registry's last word on them is no yes.
func unproven(pool *plan.PoolReport) bool {
	spec := &pool.Object.Spec
	silent := pool.Target.Untried || pool.Resolution.Failure.Fault == v1alpha1.FaultPassing
	return silent && (spec.PullSecretRef != nil || spec.GlobalPullSecret.Enabled) || loginRefused(pool)
}

// syncedSecrets is the signal to revoke an old password.
func syncedSecrets(pool *plan.PoolReport) v1alpha1.SyncedSecrets {
	if unproven(pool) {
		return pool.Object.Status.SyncedSecrets
	}
	return versionsInUse(pool)
}

// versionsInUse moves on to a source's version only when every node uses it. A
// broken source does not hold up the others.
func versionsInUse(pool *plan.PoolReport) v1alpha1.SyncedSecrets {
	synced, done := pool.Object.Status.SyncedSecrets, allSynced(pool)
	advance := func(stored *v1alpha1.SecretVersion, used bool, current v1alpha1.SecretVersion) {
		switch {
		case !used:
			*stored = v1alpha1.SecretVersion{}
		case done && current.ResourceVersion != "":
			*stored = current
		}
	}
	spec, global := &pool.Object.Spec, &pool.GlobalSecret
	advance(&synced.Pool, spec.PullSecretRef != nil, pool.SecretVersion)
	advance(&synced.Platform, spec.GlobalPullSecret.Enabled && global.Configured, global.Platform)
	advance(&synced.Additional, spec.GlobalPullSecret.Enabled && global.Configured, global.Additional)
	if done && global.Problem == "" && global.Trying == "" && global.Additional.ResourceVersion == "" {
		synced.Additional = v1alpha1.SecretVersion{} // It was deleted, and no node has its entries any more.
	}
	return synced
}
