// Package bootc knows bootc's command lines and output, across its releases.
package bootc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"bootlace/controller/api/v1alpha1"
)

// maxVersion is the most characters of an image's version label that are reported.
// The image's author chooses it, and the controller holds three for each node.
const maxVersion = 256

// Status is what "bootc status" says of a host. The zero value is a host without bootc.
type Status struct {
	// Each is nil if the slot is empty.
	Booted, Staged, Rollback *Entry
	// RollbackQueued is whether a reboot that applies nothing staged would enter Rollback.
	RollbackQueued bool
}

// Entry is one deployment.
type Entry struct {
	// Deployment has no Image if the entry was not made from one, or is Incompatible.
	v1alpha1.Deployment
	// Incompatible is whether rpm-ostree has changed it.
	Incompatible bool
	// Local is whether the image came from a file or a local store, and not from a registry.
	Local           bool
	CanSoftReboot   bool
	Signature       Signature
	ComposefsVerity string
}

// Signature is how bootc was told to verify an image.
type Signature int

// The ways to verify.
const (
	// SignatureDefault applies policy.json, whatever that accepts.
	SignatureDefault Signature = iota
	// SignaturePolicy also refuses a policy.json that accepts everything.
	SignaturePolicy
	// SignatureOther is one that "bootc switch" has no flag to keep, as an ostree remote's.
	SignatureOther
)

// IsBootc reports whether the host runs an image, be it one that was changed
// locally. The document's type cannot tell: it is null on composefs.
func (s Status) IsBootc() bool {
	return s.Booted != nil && (s.Booted.Image != "" || s.Booted.Incompatible)
}

// Composefs reports whether the host uses bootc's composefs backend, not ostree.
func (s Status) Composefs() bool { return s.Booted != nil && s.Booted.ComposefsVerity != "" }

// Reported returns the entry as the API shows it: nil if there is no image.
func (e *Entry) Reported() *v1alpha1.Deployment {
	if e == nil || e.Image == "" {
		return nil
	}
	deployment := e.Deployment
	return &deployment
}

type statusDocument struct {
	Kind   string `json:"kind"`
	Status *struct {
		Booted         *entryDocument `json:"booted"`
		Staged         *entryDocument `json:"staged"`
		Rollback       *entryDocument `json:"rollback"`
		RollbackQueued bool           `json:"rollbackQueued"`
	} `json:"status"`
}

type entryDocument struct {
	Image struct {
		Image struct {
			Image     string          `json:"image"`
			Transport string          `json:"transport"`
			Signature json.RawMessage `json:"signature"`
		} `json:"image"`
		ImageDigest string `json:"imageDigest"`
		Version     string `json:"version"`
	} `json:"image"`
	Incompatible      bool `json:"incompatible"`
	SoftRebootCapable bool `json:"softRebootCapable"`
	DownloadOnly      bool `json:"downloadOnly"`
	Composefs         struct {
		Verity string `json:"verity"`
	} `json:"composefs"`
}

// ParseStatus reads the output of "bootc status --json".
func ParseStatus(output []byte) (Status, error) {
	// Before 1.7, a bootc that had to wait for its lock says so ahead of the document.
	for line := range bytes.Lines(output) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) {
			break
		}
		output = output[len(line):]
	}
	var document statusDocument
	if err := json.Unmarshal(output, &document); err != nil {
		return Status{}, fmt.Errorf("bootc status printed no valid document: %w", err)
	}
	if document.Kind != "BootcHost" || document.Status == nil {
		return Status{}, errors.New("bootc status printed a document that is no BootcHost")
	}
	status := Status{
		Booted:   document.Status.Booted.entry(),
		Staged:   document.Status.Staged.entry(),
		Rollback: document.Status.Rollback.entry(),
	}
	// On composefs the flag is the wrong way round under some boot loaders.
	status.RollbackQueued = document.Status.RollbackQueued && !status.Composefs()
	return status, nil
}

func (d *entryDocument) entry() *Entry {
	if d == nil {
		return nil
	}
	return &Entry{
		Deployment: v1alpha1.Deployment{
			Image:       d.Image.Image.Image,
			ImageDigest: d.Image.ImageDigest,
			Version:     fmt.Sprintf("%.*s", maxVersion, d.Image.Version),
			Locked:      d.DownloadOnly,
		},
		Incompatible:    d.Incompatible,
		Local:           d.Image.Image.Transport != "" && d.Image.Image.Transport != "registry",
		CanSoftReboot:   d.SoftRebootCapable,
		Signature:       signatureOf(d.Image.Image.Signature),
		ComposefsVerity: d.Composefs.Verity,
	}
}

func signatureOf(value json.RawMessage) Signature {
	switch string(value) {
	case "", "null", `"insecure"`:
		return SignatureDefault
	case `"containerPolicy"`:
		return SignaturePolicy
	default:
		return SignatureOther
	}
}
