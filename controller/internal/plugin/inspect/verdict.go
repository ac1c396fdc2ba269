package inspect

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

// Verdict says whether a pool is done, and if not, why.
type Verdict struct {
	Done bool
	// Stalled means that waiting will not help.
	Stalled bool
	Message string
}

// VerdictOf says from a pool alone whether it is up to date with its spec and its annotations.
func VerdictOf(pool *v1alpha1.BootcNodePool) Verdict {
	status := &pool.Status
	find := func(kind string) metav1.Condition {
		if found := meta.FindStatusCondition(status.Conditions, kind); found != nil {
			return *found
		}
		return metav1.Condition{Reason: "Unknown", Message: "The pool has no condition " + kind}
	}
	unanswered := func(key, handled string) bool { return pool.Annotations[key] != "" && pool.Annotations[key] != handled }
	upToDate, synced, stalled := find(v1alpha1.ConditionUpToDate), find(v1alpha1.ConditionCredentialsSynced), find(v1alpha1.ConditionStalled)

	// Under any other stall the registry is not asked, or its answer changes nothing.
	refreshHelps := stalled.Status != metav1.ConditionTrue || slices.Contains([]string{
		v1alpha1.ReasonTagResolutionError, v1alpha1.ReasonRolloutHalted, v1alpha1.ReasonRolledBack, v1alpha1.ReasonNodeDegraded,
	}, stalled.Reason)
	switch {
	case status.ObservedGeneration != pool.Generation:
		return Verdict{Message: "Waiting for the controller to see the pool's spec"}
	case unanswered(v1alpha1.RetryAnnotation, status.LastHandledRetry):
		return Verdict{Message: "Waiting for the controller to see the request to retry"}
	case unanswered(v1alpha1.RefreshAnnotation, status.LastHandledRefresh) && pool.Spec.Image != nil && refreshHelps:
		return Verdict{Message: "Waiting for the tag to be resolved again"}
	case stalled.Status == metav1.ConditionTrue:
		return Verdict{Stalled: true, Message: describe(stalled)}
	case slices.Contains([]string{v1alpha1.ReasonNotConfigured, v1alpha1.ReasonSecretError, v1alpha1.ReasonSyncFailed}, synced.Reason):
		return Verdict{Stalled: true, Message: describe(synced)}
	case upToDate.Status != metav1.ConditionTrue:
		return Verdict{Message: describe(upToDate)}
	case synced.Status != metav1.ConditionTrue:
		return Verdict{Message: describe(synced)}
	default:
		return Verdict{Done: true, Message: upToDate.Message}
	}
}

func describe(condition metav1.Condition) string { return condition.Reason + ": " + condition.Message }

// UnsyncedSecret names a source Secret whose present version the pool's nodes do
// not use yet; it is empty if there is none. It reads metadata only.
func (c *Cluster) UnsyncedSecret(ctx context.Context, api client.Reader, pool *v1alpha1.BootcNodePool) (string, error) {
	for _, source := range c.secretSources(pool) {
		var secret metav1.PartialObjectMetadata
		secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
		err := api.Get(ctx, client.ObjectKey{Namespace: source.ref.Namespace, Name: source.ref.Name}, &secret)
		switch {
		case client.IgnoreNotFound(err) != nil:
			return "", fmt.Errorf("cannot tell whether the nodes use the current Secret %s: %w", source.ref, err)
		case err != nil && source.optional && source.synced.ResourceVersion == "":
		case source.synced != v1alpha1.SecretVersion{SecretReference: source.ref, ResourceVersion: secret.ResourceVersion}:
			return source.ref.String(), nil
		}
	}
	return "", nil
}

type secretSource struct {
	ref      v1alpha1.SecretReference
	synced   v1alpha1.SecretVersion
	optional bool
}

// secretSources falls back on those that the status names, if the controller's arguments are unread.
func (c *Cluster) secretSources(pool *v1alpha1.BootcNodePool) []secretSource {
	var sources []secretSource
	synced := &pool.Status.SyncedSecrets
	if ref := pool.Spec.PullSecretRef; ref != nil {
		sources = append(sources, secretSource{ref: *ref, synced: synced.Pool})
	}
	if pool.Spec.GlobalPullSecret.Enabled {
		platform, additional := synced.Platform.SecretReference, synced.Additional.SecretReference
		if c.Controller != nil && c.Has(SourceArguments) {
			platform, additional = c.Controller.Options.GlobalPullSecret, c.Controller.Options.AdditionalPullSecret
		}
		sources = append(sources, secretSource{ref: platform, synced: synced.Platform}, secretSource{additional, synced.Additional, true})
	}
	return slices.DeleteFunc(sources, func(source secretSource) bool { return source.ref.Name == "" })
}
