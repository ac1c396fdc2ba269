package v1alpha1

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Verify says whose signature an image needs. Any one entry suffices.
// +kubebuilder:validation:XValidation:rule="has(self.publicKeys) && size(self.publicKeys) > 0 || has(self.identities) && size(self.identities) > 0",message="needs an entry under publicKeys or identities, and any other key is dropped"
type Verify struct {
	// Public keys, each as cosign.pub has it.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=8192
	// +kubebuilder:validation:XValidation:rule="self.all(key, key.contains('-----BEGIN PUBLIC KEY-----') && !key.contains('PRIVATE'))",message="each must be the text of a public key, from -----BEGIN PUBLIC KEY----- on, as in cosign.pub"
	// +optional
	PublicKeys []string `json:"publicKeys,omitempty"`

	// Signers that have no key of their own, but a certificate from Sigstore.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Identities []Identity `json:"identities,omitempty"`
}

// Identity is a keyless signer.
// +kubebuilder:validation:XValidation:rule="has(self.subject) != has(self.subjectRegExp)",message="needs one of subject and subjectRegExp"
type Identity struct {
	// The OIDC issuer, such as https://token.actions.githubusercontent.com.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Issuer string `json:"issuer"`

	// The certificate's subject: an email address, or a workflow's URL with its ref.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	// +optional
	Subject string `json:"subject,omitempty"`

	// A regular expression that must match the whole subject.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	// +optional
	SubjectRegExp string `json:"subjectRegExp,omitempty"`
}

// PublicKey is one of a Verify's.
// +kubebuilder:object:generate=false
type PublicKey struct {
	crypto.PublicKey

	// Name has the start of the key's SHA-256 fingerprint.
	Name string
}

// pemKey finds a key also in text that YAML has indented or folded, which package pem would pass over.
var pemKey = regexp.MustCompile(`-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----`)

// Keys parses PublicKeys.
func (v *Verify) Keys() (keys []PublicKey, _ error) {
	for i, text := range v.PublicKeys {
		blocks := pemKey.FindAllStringSubmatch(text, -1)
		if len(blocks) == 0 {
			return nil, fmt.Errorf("publicKeys[%d] lacks its line -----END PUBLIC KEY-----; give all of cosign.pub", i)
		}
		for _, block := range blocks {
			der, decodeErr := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(block[1]), ""))
			key, err := x509.ParsePKIXPublicKey(der)
			if errors.Join(decodeErr, err) != nil {
				return nil, fmt.Errorf("publicKeys[%d] is damaged, or of an unknown kind; give an ECDSA, RSA or Ed25519 key, as in cosign.pub", i)
			}
			keys = append(keys, PublicKey{key, fmt.Sprintf("key %.6x", sha256.Sum256(der))})
		}
	}
	return keys, nil
}

// Validate finds what the API server cannot.
func (v *Verify) Validate() error {
	for i, identity := range v.Identities {
		if _, err := regexp.Compile(identity.SubjectRegExp); err != nil {
			return fmt.Errorf("identities[%d].subjectRegExp: %w", i, err)
		}
	}
	_, err := v.Keys()
	return err
}

// Hash stands for this policy, applied to that repository.
func (v *Verify) Hash(repository string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", repository, v.PublicKeys, v.Identities)))
}

// String names the signer as a status does.
func (i Identity) String() string { return i.Subject + i.SubjectRegExp + " at " + i.Issuer }
