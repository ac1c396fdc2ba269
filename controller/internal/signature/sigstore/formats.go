package sigstore

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"bootlace/controller/internal/signature"
)

// signPredicate tells cosign 3's signature from an attestation by the same signer.
const signPredicate = "https://sigstore.dev/cosign/sign/v1"

// Where cosign 2 keeps the parts of a signature.
const (
	signatureAnnotation   = "dev.cosignproject.cosign/signature"
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	logAnnotation         = "dev.sigstore.cosign/bundle"
	timestampAnnotation   = "dev.sigstore.cosign/rfc3161timestamp"
)

var (
	errDamaged     = errors.New("a signature that cannot be read")
	errOtherDigest = errors.New("a signature of another digest")
)

// claim is a signature that says the right thing, and has yet to be verified.
type claim struct {
	*bundle.Bundle

	// subject is what it must be a signature of.
	subject func() verify.ArtifactPolicyOption
}

// readBundle reads cosign 3's format, which names no repository.
func readBundle(raw signature.Signature, request *signature.Request) (claim, error) {
	var signed bundle.Bundle
	if signed.UnmarshalJSON(raw.Content) != nil {
		return claim{}, errDamaged
	}
	envelope, err := signed.Envelope()
	if err != nil {
		return claim{}, errDamaged
	}
	statement, err := envelope.Statement()
	if err != nil {
		return claim{}, errDamaged
	}
	if statement.GetPredicateType() != signPredicate {
		return claim{}, fmt.Errorf("an attestation of type %.100s, which is no signature", statement.GetPredicateType())
	}
	wanted := strings.TrimPrefix(request.Digest, "sha256:")
	for _, subject := range statement.GetSubject() {
		if digest, err := hex.DecodeString(wanted); err == nil && subject.GetDigest()["sha256"] == wanted {
			return claim{&signed, func() verify.ArtifactPolicyOption { return verify.WithArtifactDigest("sha256", digest) }}, nil
		}
	}
	return claim{}, errOtherDigest
}

// readPayload reads cosign 2's format, and puts it in a bundle.
func readPayload(raw signature.Signature, request *signature.Request) (claim, error) {
	var payload struct {
		Critical struct {
			Type     string `json:"type"`
			Identity struct {
				Repository string `json:"docker-reference"`
			} `json:"identity"`
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	switch critical := &payload.Critical; {
	case json.Unmarshal(raw.Content, &payload) != nil:
		return claim{}, errDamaged
	case critical.Type != "cosign container image signature":
		return claim{}, errors.New("an attestation, which is no signature")
	case critical.Image.Digest != request.Digest:
		return claim{}, errOtherDigest
	case !isOneOf(critical.Identity.Repository, request.Repositories):
		return claim{}, fmt.Errorf("a signature for the repository %.255s", critical.Identity.Repository)
	}
	signed, err := bundleOf(raw)
	if err != nil {
		return claim{}, errDamaged
	}
	return claim{signed, func() verify.ArtifactPolicyOption { return verify.WithArtifact(bytes.NewReader(raw.Content)) }}, nil
}

func isOneOf(name string, repositories []string) bool {
	named, err := reference.ParseNormalizedNamed(name)
	return err == nil && slices.ContainsFunc(repositories, func(repository string) bool { return strings.EqualFold(repository, named.Name()) })
}

func bundleOf(raw signature.Signature) (*bundle.Bundle, error) {
	value, err := base64.StdEncoding.DecodeString(raw.Annotations[signatureAnnotation])
	if err != nil {
		return nil, err
	}
	material := &protobundle.VerificationMaterial{Content: &protobundle.VerificationMaterial_PublicKey{PublicKey: &protocommon.PublicKeyIdentifier{}}}
	if certificate, _ := pem.Decode([]byte(raw.Annotations[certificateAnnotation])); certificate != nil {
		if material, err = keylessMaterial(certificate.Bytes, raw.Annotations); err != nil {
			return nil, err
		}
	}
	digest := sha256.Sum256(raw.Content)
	return bundle.NewBundle(&protobundle.Bundle{
		// Later versions need a proof of inclusion, where cosign 2 has only the log's promise.
		MediaType: "application/vnd.dev.sigstore.bundle+json;version=0.1", VerificationMaterial: material,
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &protocommon.MessageSignature{
			MessageDigest: &protocommon.HashOutput{Algorithm: protocommon.HashAlgorithm_SHA2_256, Digest: digest[:]}, Signature: value,
		}},
	})
}

func keylessMaterial(certificate []byte, annotations map[string]string) (*protobundle.VerificationMaterial, error) {
	material := &protobundle.VerificationMaterial{Content: &protobundle.VerificationMaterial_X509CertificateChain{
		X509CertificateChain: &protocommon.X509CertificateChain{Certificates: []*protocommon.X509Certificate{{RawBytes: certificate}}},
	}}
	if text := annotations[logAnnotation]; text != "" {
		entry, err := logEntry(text)
		if err != nil {
			return nil, err
		}
		material.TlogEntries = []*protorekor.TransparencyLogEntry{entry}
	}
	var timestamp struct{ SignedRFC3161Timestamp []byte }
	if json.Unmarshal([]byte(annotations[timestampAnnotation]), &timestamp) == nil {
		material.TimestampVerificationData = &protobundle.TimestampVerificationData{
			Rfc3161Timestamps: []*protocommon.RFC3161SignedTimestamp{{SignedTimestamp: timestamp.SignedRFC3161Timestamp}},
		}
	}
	return material, nil
}

func logEntry(annotation string) (*protorekor.TransparencyLogEntry, error) {
	var receipt struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	var body struct{ Kind, APIVersion string }
	entry := &receipt.Payload
	if err := json.Unmarshal([]byte(annotation), &receipt); err != nil {
		return nil, err
	}
	logID, err := hex.DecodeString(entry.LogID)
	if err := errors.Join(err, json.Unmarshal(entry.Body, &body)); err != nil {
		return nil, err
	}
	return &protorekor.TransparencyLogEntry{
		LogIndex: entry.LogIndex, LogId: &protocommon.LogId{KeyId: logID}, IntegratedTime: entry.IntegratedTime, CanonicalizedBody: entry.Body,
		KindVersion:      &protorekor.KindVersion{Kind: body.Kind, Version: body.APIVersion},
		InclusionPromise: &protorekor.InclusionPromise{SignedEntryTimestamp: receipt.SignedEntryTimestamp},
	}, nil
}
