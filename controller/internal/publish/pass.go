package publish

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const managedByLabel = "app.kubernetes.io/managed-by"

func mark() map[string]string { return map[string]string{managedByLabel: fieldManager} }

// Remove deletes the object, if it exists and is ours. It must not be called during Run.
func (p *Publisher) Remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	live, err := p.store.get(ctx)
	if err == nil && p.isOurs(live.meta) {
		err = p.delete(ctx, live)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing %s %s/%s: %w", p.store.kind(), p.target.Namespace, p.target.Name, err)
	}
	return nil
}

// pass reads the object afresh, since a cache could lag behind our own last write.
func (p *Publisher) pass(ctx context.Context, content Content, outcome *Outcome) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	live, err := p.store.get(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	exists := err == nil
	foreign := exists && !p.isOurs(live.meta)
	if foreign {
		live, exists = object{}, false
	}
	if exists {
		p.uid = live.meta.UID
	}
	outcome.Known, outcome.Data, outcome.Owners = true, live.data, live.meta.OwnerReferences

	want := content.Want(live.data)
	if !exists && p.target.NeverCreate {
		return nil
	}
	owners, ownerErr := p.owners(ctx)
	unwanted := p.target.OmitEmpty && len(want) == 0 || ownerErr == nil && len(owners) == 0
	switch {
	case unwanted && !exists:
		return nil
	case unwanted:
		want, owners, err = nil, nil, p.delete(ctx, live)
	case foreign:
		return errForeign
	case !exists && ownerErr != nil:
		return ownerErr
	case !exists:
		err = p.create(ctx, owners, want)
	default:
		// Trouble with the owner must not hold up a rotation or a revocation.
		if ownerErr != nil {
			owners = live.meta.OwnerReferences
		}
		err = p.repair(ctx, live, owners, want)
	}
	if err == nil {
		outcome.Data, outcome.Owners = want, owners
	}
	return err
}

// isOurs takes any one sign as enough, so that an edit cannot disown the object.
// One without the label is known by its field manager or its owner.
func (p *Publisher) isOurs(meta metav1.ObjectMeta) bool {
	return meta.UID == p.uid || meta.Labels[managedByLabel] == fieldManager ||
		slices.ContainsFunc(meta.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager }) ||
		slices.ContainsFunc(meta.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == "ServiceAccount" && owner.Name == p.target.ServiceAccount
		})
}

func (p *Publisher) create(ctx context.Context, owners []metav1.OwnerReference, want Data) error {
	if err := want.check(); err != nil {
		return err
	}
	uid, err := p.store.create(ctx, owners, want)
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return errRaced
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return errGone
	case err == nil:
		p.uid = uid
	}
	return err
}

func (p *Publisher) repair(ctx context.Context, live object, owners []metav1.OwnerReference, want Data) error {
	sameData := maps.EqualFunc(live.data, want, bytes.Equal)
	sameOwners := slices.EqualFunc(live.meta.OwnerReferences, owners, func(a, b metav1.OwnerReference) bool { return a.UID == b.UID })
	switch {
	case sameData && sameOwners && live.meta.Labels[managedByLabel] == fieldManager:
		return nil
	case !sameData && live.immutable:
		return errImmutable
	}
	if err := want.check(); err != nil {
		return err
	}
	metav1.SetMetaDataLabel(&live.meta, managedByLabel, fieldManager)
	live.meta.OwnerReferences, live.data = owners, want
	return raced(p.store.update(ctx, live))
}

// delete spares an object that has taken the place of the one that was read.
func (p *Publisher) delete(ctx context.Context, live object) error {
	if live.meta.DeletionTimestamp != nil {
		return nil
	}
	return raced(p.store.delete(ctx, *metav1.NewPreconditionDeleteOptions(string(live.meta.UID))))
}

func raced(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errRaced
	}
	return err
}

// owners never caches the ServiceAccount: an object made with the UID of one that
// has since been replaced would be collected and made again for ever.
func (p *Publisher) owners(ctx context.Context) ([]metav1.OwnerReference, error) {
	if p.target.Owners != nil {
		return p.target.Owners(), nil
	}
	account, err := p.client.CoreV1().ServiceAccounts(p.target.Namespace).Get(ctx, p.target.ServiceAccount, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w: ServiceAccount %s", errNoOwner, p.target.ServiceAccount)
	}
	if err != nil {
		return nil, err
	}
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: account.Name, UID: account.UID}}, nil
}
