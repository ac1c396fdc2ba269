// Package sigstore verifies cosign's signatures, offline. Only the verifier links it.
package sigstore

import (
	"bytes"
	"crypto"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	sigstoresignature "github.com/sigstore/sigstore/pkg/signature"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/signature"
)

// publicRoot is that of Sigstore's public instance, from https://github.com/sigstore/root-signing (Apache-2.0).
//
//go:embed trusted_root.json
var publicRoot []byte

// policy is a v1alpha1.Verify, ready for use.
type policy struct {
	keys       []v1alpha1.PublicKey
	identities verify.CertificateIdentities
	keyless    *verify.Verifier
}

// Verify looks for one signature that will do.
func Verify(request signature.Request) (verdict signature.Verdict, _ error) {
	wanted, err := newPolicy(request.Policy, request.TrustedRoot)
	if err != nil {
		return verdict, err
	}
	for _, raw := range request.Signatures {
		signer, err := wanted.check(raw, &request)
		if err == nil {
			return signature.Verdict{Signer: signer}, nil
		}
		verdict.Found = append(verdict.Found, err.Error())
	}
	slices.Sort(verdict.Found)
	verdict.Found = slices.Compact(verdict.Found)
	return verdict, nil
}

func newPolicy(spec *v1alpha1.Verify, rootFile string) (p policy, err error) {
	if p.keys, err = spec.Keys(); err != nil || len(spec.Identities) == 0 {
		return p, err
	}
	for _, wanted := range spec.Identities {
		if wanted.SubjectRegExp != "" {
			wanted.SubjectRegExp = "^(?:" + wanted.SubjectRegExp + ")$"
		}
		identity, err := verify.NewShortCertificateIdentity(wanted.Issuer, "", wanted.Subject, wanted.SubjectRegExp)
		if err != nil {
			return p, err
		}
		p.identities = append(p.identities, identity)
	}
	trusted, err := readRoot(rootFile)
	if err != nil {
		return p, fmt.Errorf("the chart value sigstore.trustedRoot must name a ConfigMap with a trusted_root.json: %w", err)
	}
	options := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if len(trusted.CTLogs()) > 0 {
		options = append(options, verify.WithSignedCertificateTimestamps(1))
	}
	p.keyless, err = verify.NewVerifier(trusted, options...)
	return p, err
}

func readRoot(file string) (*root.TrustedRoot, error) {
	if file == "" {
		return root.NewTrustedRootFromJSON(publicRoot)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return root.NewTrustedRootFromJSON(bytes.TrimPrefix(content, []byte("\uFEFF")))
}

// check returns the signer, or what the signature is instead. Its words are fixed, so that a status does not churn.
func (p policy) check(raw signature.Signature, request *signature.Request) (signer string, _ error) {
	read := readPayload
	if raw.IsBundle {
		read = readBundle
	}
	signed, err := read(raw, request)
	if err != nil {
		return "", err
	}
	content, err := signed.VerificationContent()
	if err != nil {
		return "", errDamaged
	}
	if content.Certificate() != nil {
		return p.checkIdentity(signed)
	}
	return p.checkKeys(signed)
}

func (p policy) checkKeys(signed claim) (signer string, _ error) {
	for _, key := range p.keys {
		// cosign hashes with SHA-256 or with the key's own kind, depending on its version.
		withDefault, _ := sigstoresignature.LoadDefaultVerifier(key.PublicKey)
		withSHA256, _ := sigstoresignature.LoadVerifier(key.PublicKey, crypto.SHA256)
		for _, candidate := range []sigstoresignature.Verifier{withDefault, withSHA256} {
			if candidate != nil && signed.isBy(candidate) {
				return key.Name, nil
			}
		}
	}
	return "", errors.New("a signature by another key")
}

// isBy needs no log entry and no timestamp, since a key does not expire.
func (c claim) isBy(key sigstoresignature.Verifier) bool {
	material := root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
		return root.NewExpiringKey(key, time.Time{}, time.Time{}), nil
	})
	verifier, err := verify.NewVerifier(material, verify.WithNoObserverTimestamps())
	if err == nil {
		_, err = verifier.Verify(c.Bundle, verify.NewPolicy(c.subject(), verify.WithKey()))
	}
	return err == nil
}

func (p policy) checkIdentity(signed claim) (signer string, _ error) {
	if p.keyless == nil {
		return "", errors.New("a keyless signature")
	}
	// The identity is checked below, where the message can name it.
	result, err := p.keyless.Verify(signed.Bundle, verify.NewPolicy(signed.subject(), verify.WithoutIdentitiesUnsafe()))
	if err != nil {
		return "", errors.New("a keyless signature whose certificate, log entry or timestamp the trust root does not vouch for")
	}
	certificate := result.Signature.Certificate
	signer = v1alpha1.Identity{Issuer: certificate.Issuer, Subject: certificate.SubjectAlternativeName}.String()
	if _, err := p.identities.Verify(*certificate); err != nil {
		return "", errors.New("a signature by " + signer)
	}
	return signer, nil
}
