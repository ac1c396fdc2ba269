package fakebootc

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"bootlace/tests/framework/fixtures/osimage"
)

// Puller replaces skopeo, which bootc runs to reach a registry.
type Puller interface {
	// Pull downloads an image. Its errors are worded as containers/image words them.
	Pull(ctx context.Context, request PullRequest) (Image, error)
}

// PullerFunc makes a Puller of a function.
type PullerFunc func(ctx context.Context, request PullRequest) (Image, error)

// Pull calls the function.
func (f PullerFunc) Pull(ctx context.Context, request PullRequest) (Image, error) {
	return f(ctx, request)
}

// PullRequest is what bootc hands to skopeo.
type PullRequest struct {
	// Reference has a tag or a digest, never both.
	Reference    string
	Architecture string
	// Root is the folder under which AuthFile and the paths in Env lie.
	Root string
	// AuthFile is the host's path of the only auth file; empty means anonymous.
	AuthFile string
	Env      Environment
}

// Image is a downloaded image.
type Image struct {
	// Digest is the manifest's; within an index, that of the chosen platform.
	Digest       string
	Architecture string
	Created      time.Time
	Labels       map[string]string
}

const certDirVariable = "SSL_CERT_DIR"

// pull downloads an image, and returns the deployment that it would make.
func (p *process) pull(ctx context.Context, reference string, enforceSignature bool) (Deployment, error) {
	image, err := p.fetch(ctx, reference, enforceSignature)
	if err != nil {
		return Deployment{}, chain("Preparing import", err)
	}
	if !slices.Contains(p.state.Cached, image.Digest) {
		if faults, _ := p.Faults(); faults.RoomFor > 0 && len(p.state.Cached) >= faults.RoomFor {
			return Deployment{}, failure("Insufficient free space for " + reference)
		}
		p.progress.pulled(image.Digest, ImageBytes/2)
		if err := p.delay(ctx, func(f Faults) time.Duration { return f.PullDelay }); err != nil {
			return Deployment{}, err
		}
		p.progress.pulled(image.Digest, ImageBytes)
		p.progress.began("importing", image.Digest)
	}
	return Deployment{
		Image:             reference,
		Digest:            image.Digest,
		Created:           image.Created,
		Version:           image.Labels[osimage.VersionLabel],
		Kernel:            image.Labels[osimage.KernelLabel],
		Defect:            osimage.Defect(image.Labels[osimage.DefectLabel]),
		EnforceSignature:  enforceSignature,
		BindsMissingImage: image.Labels[osimage.MissingBoundImageLabel] != "",
	}, ctx.Err()
}

func (p *process) fetch(ctx context.Context, reference string, enforceSignature bool) (Image, error) {
	const opening = "Fetching manifest: failed to invoke method OpenImage"
	if enforceSignature {
		if err := p.requireStrictPolicy(); err != nil {
			return Image{}, err
		}
	}
	normalized := withoutRedundantTag(reference)
	if normalized != reference && !p.state.Release.since("1.2") {
		return Image{}, chain(opening, failure("Docker references with both a tag and digest are currently not supported"))
	}
	if p.Puller == nil {
		return Image{}, chain(opening, failure("pinging container registry: dial tcp: network is unreachable"))
	}
	image, err := p.Puller.Pull(ctx, PullRequest{
		Reference: normalized, Architecture: p.state.Architecture,
		Root: p.Root, AuthFile: p.authFile(), Env: p.skopeoEnvironment(),
	})
	switch {
	case err != nil:
		return Image{}, chain(opening, err)
	case image.Labels[osimage.BootableLabel] == "":
		return Image{}, failure("Target image does not have ostree.bootable label")
	case image.Architecture != p.state.Architecture:
		return Image{}, failure(fmt.Sprintf("Image has architecture %s; expected %s", image.Architecture, p.state.Architecture))
	}
	return image, nil
}

func withoutRedundantTag(reference string) string {
	name, digest, pinned := strings.Cut(reference, "@")
	if colon := strings.LastIndex(name, ":"); pinned && colon > strings.LastIndex(name, "/") {
		return name[:colon] + "@" + digest
	}
	return reference
}

// authFile returns the first auth file that exists. It hides the others.
func (p *process) authFile() string {
	for _, dir := range []string{"/run/ostree", "/etc/ostree", "/usr/lib/ostree"} {
		if file := dir + "/auth.json"; p.exists(file) {
			return file
		}
	}
	return ""
}

func (p *process) requireStrictPolicy() error {
	type requirement struct{ Type string }
	policy, err := readJSON[struct{ Default []requirement }](p.disk(), "/etc/containers/policy.json")
	if err == nil && slices.Equal(policy.Default, []requirement{{Type: "insecureAcceptAnything"}}) {
		return failure("containers-policy.json specifies a default of `insecureAcceptAnything`; refusing usage")
	}
	return err
}

// skopeoEnvironment models the drop to the user nobody, which bootc made inside
// systemd units through 1.16.3: certificates that only root can read are lost.
func (p *process) skopeoEnvironment() Environment {
	dirs := filepath.SplitList(p.Env.Get(certDirVariable))
	if len(dirs) == 0 || p.Env.Get("INVOCATION_ID") == "" || p.state.Release.since("1.16.4") {
		return p.Env
	}
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return !p.readableByAll(dir) })
	return append(slices.Clone(p.Env), certDirVariable+"="+strings.Join(dirs, ":"))
}

func (h Host) readableByAll(dir string) bool {
	const read, search = 0o004, 0o001
	allows := func(hostPath string, bits fs.FileMode) bool {
		info, err := h.disk().Stat(hostPath)
		return err == nil && info.Mode()&bits == bits
	}
	for parent := path.Join("/", dir); parent != "/"; parent = path.Dir(parent) {
		if !allows(parent, search) {
			return false
		}
	}
	return allows(dir, read) && !slices.ContainsFunc(h.disk().List(dir), func(name string) bool { return !allows(name, read) })
}
