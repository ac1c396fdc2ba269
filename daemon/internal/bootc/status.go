// Package bootc knows bootc's command lines and output, across its releases.
package bootc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
)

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
	Ostree struct {
		Checksum     string `json:"checksum"`
		DeploySerial int    `json:"deploySerial"`
		Stateroot    string `json:"stateroot"`
	} `json:"ostree"`
}

// ParseStatus reads the output of "bootc status --json".
func ParseStatus(output []byte) (decide.BootcStatus, error) {
	// Before 1.7, a bootc that had to wait for its lock says so ahead of the document.
	for line := range bytes.Lines(output) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) {
			break
		}
		output = output[len(line):]
	}
	var document statusDocument
	if err := json.Unmarshal(output, &document); err != nil {
		return decide.BootcStatus{}, fmt.Errorf("bootc status printed no valid document: %w", err)
	}
	if document.Kind != "BootcHost" || document.Status == nil {
		return decide.BootcStatus{}, errors.New("bootc status printed a document that is no BootcHost")
	}
	status := decide.BootcStatus{
		Booted:   document.Status.Booted.entry(),
		Staged:   document.Status.Staged.entry(),
		Rollback: document.Status.Rollback.entry(),
	}
	// On composefs the flag is the wrong way round under some boot loaders.
	status.RollbackQueued = document.Status.RollbackQueued && !status.Composefs()
	return status, nil
}

func (d *entryDocument) entry() *decide.BootcEntry {
	if d == nil {
		return nil
	}
	root := ""
	if d.Ostree.Checksum != "" {
		root = fmt.Sprintf("/ostree/deploy/%s/deploy/%s.%d", cmp.Or(d.Ostree.Stateroot, "default"), d.Ostree.Checksum, d.Ostree.DeploySerial)
	}
	return &decide.BootcEntry{
		Deployment: v1alpha1.Deployment{
			Image:       v1alpha1.Fit(d.Image.Image.Image, v1alpha1.MaxLine),
			ImageDigest: d.Image.ImageDigest,
			Version:     v1alpha1.Fit(d.Image.Version, v1alpha1.MaxWord),
			Locked:      d.DownloadOnly,
		},
		Incompatible:    d.Incompatible,
		Local:           d.Image.Image.Transport != "" && d.Image.Image.Transport != "registry",
		CanSoftReboot:   d.SoftRebootCapable,
		Signature:       signatureOf(d.Image.Image.Signature),
		ComposefsVerity: d.Composefs.Verity,
		Checksum:        d.Ostree.Checksum,
		Root:            root,
	}
}

func signatureOf(value json.RawMessage) decide.Signature {
	switch string(value) {
	case "", "null", `"insecure"`:
		return decide.SignatureDefault
	case `"containerPolicy"`:
		return decide.SignaturePolicy
	default:
		return decide.SignatureOther
	}
}
