package distribute

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	fieldManager   = "bootlace"
	managedByLabel = "app.kubernetes.io/managed-by"
)

// pass reads the object afresh, since a cache could lag behind our own last write.
func (p *publisher) pass(ctx context.Context, content content, result *outcome) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	live, err := p.target.get(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	foreign := live != nil && !p.isOurs(live)
	exists := live != nil && !foreign
	if exists {
		p.uid = live.UID
	} else {
		live = &object{}
	}
	result.known, result.files, result.owners = true, live.files, live.OwnerReferences

	want := content.want(live.files)
	if !exists && p.neverCreate {
		return nil
	}
	owners, ownerErr := p.owners(ctx)
	unwanted := p.omitEmpty && len(want) == 0 || ownerErr == nil && len(owners) == 0
	switch sizeErr := want.checkSize(); {
	case unwanted && !exists:
		return nil
	case unwanted:
		want, owners, err = nil, nil, p.delete(ctx, live)
	case foreign:
		return errForeign
	case !exists && ownerErr != nil:
		return ownerErr
	case sizeErr != nil:
		return sizeErr
	case !exists:
		err = p.create(ctx, owners, want)
	default:
		// Trouble with the owner must not hold up a rotation or a revocation.
		if ownerErr != nil {
			owners = live.OwnerReferences
		}
		err = p.repair(ctx, live, owners, want)
	}
	if err == nil {
		result.files, result.owners = want, owners
	}
	return err
}

// isOurs takes any one sign as enough, so that an edit cannot disown the object.
// One without the label is known by its field manager or its owner.
func (p *publisher) isOurs(live *object) bool {
	return live.UID == p.uid || live.Labels[managedByLabel] == fieldManager ||
		slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager }) ||
		slices.ContainsFunc(live.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == "ServiceAccount" && owner.Name == p.options.DaemonServiceAccount
		})
}

func (p *publisher) create(ctx context.Context, owners []metav1.OwnerReference, want files) error {
	meta := metav1.ObjectMeta{Labels: map[string]string{managedByLabel: fieldManager}, OwnerReferences: owners}
	made, err := p.target.create(ctx, object{ObjectMeta: meta, files: want})
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return errRaced
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return errGone
	case made != nil:
		p.uid = made.UID
	}
	return err
}

func (p *publisher) repair(ctx context.Context, live *object, owners []metav1.OwnerReference, want files) error {
	sameFiles := maps.EqualFunc(live.files, want, bytes.Equal)
	sameOwners := slices.EqualFunc(live.OwnerReferences, owners, func(a, b metav1.OwnerReference) bool { return a.UID == b.UID })
	switch {
	case sameFiles && sameOwners && live.Labels[managedByLabel] == fieldManager:
		return nil
	case !sameFiles && live.immutable != nil && *live.immutable:
		return errImmutable
	case !sameFiles && p.moreComing != nil && p.moreComing():
		if p.writeAt = cmp.Or(p.writeAt, time.Now().Add(gatherTime)); time.Now().Before(p.writeAt) {
			return errGathering
		}
	}
	metav1.SetMetaDataLabel(&live.ObjectMeta, managedByLabel, fieldManager)
	live.OwnerReferences, live.files = owners, want
	return raced(p.target.update(ctx, *live))
}

func (p *publisher) delete(ctx context.Context, live *object) error {
	if live.DeletionTimestamp != nil {
		return nil
	}
	return raced(p.target.delete(ctx, live.UID))
}

func raced(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errRaced
	}
	return err
}

// owners never caches the ServiceAccount: an object made with the UID of one that
// has since been replaced would be collected and made again for ever.
func (p *publisher) owners(ctx context.Context) ([]metav1.OwnerReference, error) {
	if p.jobs != nil {
		return p.jobs(), nil
	}
	name := p.options.DaemonServiceAccount
	account, err := p.api.CoreV1().ServiceAccounts(p.target.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w: ServiceAccount %s", errNoOwner, name)
	}
	if err != nil {
		return nil, err
	}
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: name, UID: account.UID}}, nil
}

// checkSize counts as the API server does, for Secrets and ConfigMaps alike. Its own refusal would not give the size.
func (f files) checkSize() error {
	size := 0
	for _, file := range f {
		size += len(file)
	}
	if size > corev1.MaxSecretSize {
		return fmt.Errorf("%w: its content has %d bytes, and the limit is %d", errTooLarge, size, corev1.MaxSecretSize)
	}
	return nil
}
