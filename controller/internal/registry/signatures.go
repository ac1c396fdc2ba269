package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/signature"
)

const (
	// maxSignatures are read in each format; the newest, if there are more.
	maxSignatures    = 32
	maxSignatureSize = 64 << 10

	bundleType = "application/vnd.dev.sigstore.bundle"
	// cosign 3 names a bundle's predicate in this annotation.
	predicateAnnotation = "dev.sigstore.bundle.predicateType"
	signPredicate       = "https://sigstore.dev/cosign/sign/v1"

	errUnsigned problemError = "no signature"
)

// checkSignatures tries the next place if one has none that will do, since a mirror may have copied the image alone.
func (v *visit) checkSignatures(ctx context.Context, policy *v1alpha1.Verify, verify Verify) v1alpha1.SignatureCheck {
	check := v1alpha1.SignatureCheck{Policy: policy.Hash(v.ref.Repository)}
	var found []string
	refusals, verified := v.anywhere(ctx, func(ctx context.Context, repo *repository) error {
		signatures, others, err := repo.signatures(ctx, v.ref.Digest)
		if found = append(found, others...); len(signatures) == 0 {
			return cmp.Or[error](err, errUnsigned)
		}
		verdict, verifierErr := verify(ctx, signature.Request{Digest: v.ref.Digest, Repositories: v.options.places(v.ref), Policy: policy, Signatures: signatures})
		if verifierErr != nil {
			verdict.Found = []string{"signatures that cannot be checked, since " + verifierErr.Error()}
		}
		if check.Signer, found = v1alpha1.Fit(verdict.Signer, v1alpha1.MaxLine), append(found, verdict.Found...); check.Signer != "" {
			return nil
		}
		return cmp.Or[error](err, errUnsigned)
	})
	if !verified {
		check.Problem = v1alpha1.Fit(describeFindings(found, refusals), v1alpha1.MaxLine*2/3) + v1alpha1.Fit("; it needs "+describePolicy(policy), v1alpha1.MaxLine/3)
	}
	return check
}

func describeFindings(found []string, refusals []refusal) string {
	if slices.Sort(found); len(found) > 0 {
		return "it has " + strings.Join(slices.Compact(found), ", and ")
	}
	if slices.ContainsFunc(refusals, func(r refusal) bool { return r.problem == errUnsigned.Error() }) {
		return "it has no signature"
	}
	return "its signatures cannot be read, since " + refusals[0].problem
}

func describePolicy(policy *v1alpha1.Verify) string {
	var signers []string
	keys, _ := policy.Keys() // The planner asks for no check by a broken policy.
	for _, key := range keys {
		signers = append(signers, key.Name)
	}
	for _, identity := range policy.Identities {
		signers = append(signers, identity.String())
	}
	return "a signature by " + strings.Join(signers, " or ")
}

// signatures returns those of both formats, and names what else is there. With an error, there may be more.
func (r *repository) signatures(ctx context.Context, digest string) (all []signature.Signature, others []string, err error) {
	tag := strings.Replace(digest, ":", "-", 1)
	var tagged manifest
	err = r.decodeIfAny(ctx, r.manifest(tag+".sig"), &tagged)
	bundles, bundleErr := r.bundles(ctx, digest, tag)
	err = cmp.Or(err, bundleErr)
	for _, layer := range slices.Concat(tagged.Layers[max(0, len(tagged.Layers)-maxSignatures):], bundles) {
		if layer.Size > maxSignatureSize {
			others = append(others, fmt.Sprintf("an attestation or a signature of more than %d KiB", maxSignatureSize>>10))
			continue
		}
		content, readErr := r.read(ctx, r.blob, layer.Digest)
		if err = cmp.Or(err, readErr); readErr == nil && len(content) <= maxSignatureSize {
			all = append(all, signature.Signature{Content: content, Annotations: layer.Annotations, IsBundle: strings.HasPrefix(layer.MediaType, bundleType)})
		}
	}
	if len(all) == 0 && err == nil {
		if _, _, err := r.send(ctx, http.MethodHead, r.manifest(tag+".att"), http.StatusOK); err == nil {
			others = append(others, "an attestation, which is no signature")
		}
	}
	return all, others, err
}

// bundles lists cosign 3's, which are under a tag where the registry has no API for referrers.
func (r *repository) bundles(ctx context.Context, digest, tag string) (layers []descriptor, _ error) {
	var index struct{ Manifests []descriptor }
	if r.decodeIfAny(ctx, r.root+r.path+"/referrers/"+digest, &index) != nil || len(index.Manifests) == 0 {
		if err := r.decodeIfAny(ctx, r.manifest(tag), &index); err != nil {
			return nil, err
		}
	}
	// Not every registry passes on a referrer's type and annotations, so those only decide what is read first.
	likelihood := func(d descriptor) int {
		switch predicate := d.Annotations[predicateAnnotation]; {
		case predicate == signPredicate:
			return 2
		case predicate == "" && strings.HasPrefix(d.ArtifactType, bundleType):
			return 1
		default:
			return 0
		}
	}
	referrers := index.Manifests
	slices.SortStableFunc(referrers, func(a, b descriptor) int { return likelihood(a) - likelihood(b) })
	for _, referrer := range referrers[max(0, len(referrers)-maxSignatures):] {
		var content manifest
		if err := r.decode(ctx, r.manifest, referrer.Digest, &content); err != nil && !notFound(err) {
			return layers, err
		}
		if len(content.Layers) > 0 && strings.HasPrefix(content.Layers[0].MediaType, bundleType) {
			layers = append(layers, descriptor{MediaType: bundleType, Digest: content.Layers[0].Digest, Size: content.Layers[0].Size})
		}
	}
	return layers, nil
}

// decodeIfAny takes a 404 for an empty document.
func (r *repository) decodeIfAny(ctx context.Context, address string, into any) error {
	switch _, content, err := r.send(ctx, http.MethodGet, address, http.StatusOK); {
	case notFound(err):
		return nil
	case err == nil && json.Unmarshal(content, into) != nil:
		return errNotManifest
	default:
		return err
	}
}
