package inspect

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

// ReadVerdicts reads what Verdict goes by: the controller and its ledger.
func ReadVerdicts(ctx context.Context, api client.Reader) *Cluster {
	c := ReadController(ctx, api)
	c.Snapshot.Ledger = c.readLedger(ctx, api, nil)
	return c
}

// Verdict is the one that the controller's metrics give too.
func (c *Cluster) Verdict(pool *v1alpha1.BootcNodePool) status.Verdict {
	return status.VerdictOf(pool, c.Snapshot.Ledger.WriteError(pool.Name))
}

// Laggard names a node that keeps the pool from being up to date, though its status may have yet
// to say so; it is empty if there is none, or the nodes could not be read.
func (c *Cluster) Laggard(pool string) string {
	if !c.Has(SourceNodes) || !c.Has(SourceBootcNodes) {
		return ""
	}
	return plan.Laggard(c.Snapshot, pool)
}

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
