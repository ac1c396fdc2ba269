// Package signature has a short-lived child process hold an image's signatures to a
// policy. Linked into the controller, sigstore-go would cost it memory for good.
package signature

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"sync"
	"time"

	"bootlace/controller/api/v1alpha1"
)

const timeout = 30 * time.Second

// Request is what the verifier reads.
type Request struct {
	Digest string
	// Repositories are the image's names: at its source, and at its mirrors.
	Repositories []string
	Policy       *v1alpha1.Verify
	// TrustedRoot is a file, or empty for Sigstore's public one.
	TrustedRoot string
	Signatures  []Signature
}

// Signature is one, in either format.
type Signature struct {
	// Content is cosign 3's bundle, or cosign 2's payload.
	Content []byte
	// Annotations have the rest of cosign 2's.
	Annotations map[string]string
	IsBundle    bool
}

// Verdict is what the verifier writes.
type Verdict struct {
	// Signer is empty if no signature will do. Found then says what each is.
	Signer string
	Found  []string
}

// Verifier runs the program, one at a time.
type Verifier struct {
	Program, TrustedRoot string

	running sync.Mutex
}

// Verify returns an error only if the verifier could not judge.
func (v *Verifier) Verify(ctx context.Context, request Request) (verdict Verdict, _ error) {
	request.TrustedRoot = v.TrustedRoot
	input, err := json.Marshal(request)
	if err != nil {
		return verdict, err
	}
	v.running.Lock()
	defer v.running.Unlock()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var complaint bytes.Buffer
	command := exec.CommandContext(ctx, v.Program)
	command.Stdin, command.Stderr, command.Env = bytes.NewReader(input), &complaint, []string{}
	output, err := command.Output()
	if err != nil {
		return verdict, fmt.Errorf("the verifier failed (%w): %.300s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	return verdict, json.Unmarshal(output, &verdict)
}
