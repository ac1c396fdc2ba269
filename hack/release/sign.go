package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"bootlace/hack/tools"
)

// signer runs the user's cosign. Left to itself, that would enter the name of a private image in a public log.
type signer struct {
	dir   string
	flags []string
	out   io.Writer
}

func newSigner(ctx context.Context, key string, plainHTTP bool, out io.Writer) (*signer, error) {
	if _, err := exec.LookPath("cosign"); err != nil {
		return nil, errors.New("KEY needs cosign 3 on PATH")
	}
	if err := cosign(ctx, "public-key", "--key="+key); err != nil {
		return nil, fmt.Errorf("KEY must be a private key of cosign's, with its password in COSIGN_PASSWORD: %w", err)
	}
	dir, err := os.MkdirTemp("", "bootlace-sign-")
	if err != nil {
		return nil, err
	}
	noServices, noRoots := filepath.Join(dir, "services.json"), filepath.Join(dir, "roots.json")
	s := &signer{dir: dir, out: out, flags: []string{
		"--yes", "--key=" + key, "--signing-config=" + noServices, "--trusted-root=" + noRoots, fmt.Sprint("--allow-http-registry=", plainHTTP),
	}}
	if err := errors.Join(cosign(ctx, "signing-config", "create", "--out="+noServices), cosign(ctx, "trusted-root", "create", "--out="+noRoots)); err != nil {
		s.close()
		return nil, fmt.Errorf("KEY needs cosign 3: %w", err)
	}
	return s, nil
}

func (s *signer) close() { _ = os.RemoveAll(s.dir) } // It has nothing secret.

func (s *signer) sign(ctx context.Context, reference string) error {
	fmt.Fprintln(s.out, "Signing", reference)
	return cosign(ctx, append([]string{"sign", reference}, s.flags...)...)
}

func (s *signer) attest(ctx context.Context, reference string, bill sbom) error {
	fmt.Fprintln(s.out, "Attaching its SBOM")
	file := filepath.Join(s.dir, "sbom.json")
	content, err := json.Marshal(bill)
	if err := errors.Join(err, os.WriteFile(file, content, 0o600)); err != nil {
		return err
	}
	return cosign(ctx, append([]string{"attest", reference, "--type=cyclonedx", "--predicate=" + file}, s.flags...)...)
}

func cosign(ctx context.Context, args ...string) error {
	_, err := tools.Shell{}.Run(ctx, "cosign", args...)
	return err
}
