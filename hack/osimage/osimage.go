// Package osimage builds and pushes the tiny OS images that the bootc stand-in
// installs. It serves this project's tests and is no library for others.
package osimage

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Labels of an OS image. All but the last two are on real ones too.
const (
	BootableLabel          = "ostree.bootable"
	VersionLabel           = "org.opencontainers.image.version"
	KernelLabel            = "ostree.linux"
	DefectLabel            = "dev.bootc.standin.defect"
	MissingBoundImageLabel = "dev.bootc.standin.missing-bound-image"
)

// DefaultKernel is the kernel of every image and host that names no other.
const DefaultKernel = "6.12.0"

// Defect is what goes wrong on every host that reboots into an image.
type Defect string

// The defects. A sound image has the empty one.
const (
	// FallsBack fails finalization, so the old image boots again.
	FallsBack Defect = "falls-back"
	// NeverBoots hangs early in the boot.
	NeverBoots Defect = "never-boots"
	// NoKubelet boots, but its kubelet never starts.
	NoKubelet Defect = "no-kubelet"
)

// ParseDefect returns the defect of that name.
func ParseDefect(text string) (Defect, error) {
	switch defect := Defect(text); defect {
	case "", FallsBack, NeverBoots, NoKubelet:
		return defect, nil
	default:
		return "", fmt.Errorf("unknown defect %q: choose %s, %s or %s", text, FallsBack, NeverBoots, NoKubelet)
	}
}

// Spec describes one platform's image. Equal specs give equal digests.
type Spec struct {
	Version string
	// Kernel defaults to DefaultKernel. Only an image with the booted one's
	// kernel can be reached by a soft reboot.
	Kernel string
	// Architecture is a Go name, and defaults to this machine's.
	Architecture string
	Defect       Defect
	// NotBootable makes an ordinary container image, which bootc refuses.
	NotBootable bool
	// BindsMissingImage gives it a logically bound image that cannot be pulled.
	BindsMissingImage bool
}

// Pushed is an image or an index in a registry.
type Pushed struct {
	// Digest is what the tag resolves to.
	Digest string
	// Reference is repository@Digest.
	Reference string
	// Platforms holds the manifest digest of each architecture: what bootc reports.
	Platforms map[string]string
}

// Push builds one image and writes it to the tag.
func Push(ctx context.Context, tag string, spec Spec, options ...remote.Option) (Pushed, error) {
	image, err := Build(spec)
	if err != nil {
		return Pushed{}, err
	}
	pushed, err := push(ctx, tag, image, options)
	if err != nil {
		return Pushed{}, err
	}
	pushed.Platforms = map[string]string{spec.architecture(): pushed.Digest}
	return pushed, nil
}

// PushIndex builds one image for each architecture, and writes their index to the tag.
func PushIndex(ctx context.Context, tag string, specs []Spec, options ...remote.Option) (Pushed, error) {
	if len(specs) == 0 {
		return Pushed{}, errors.New("an index needs at least one image")
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	platforms := map[string]string{}
	for _, spec := range specs {
		architecture := spec.architecture()
		if _, taken := platforms[architecture]; taken {
			return Pushed{}, fmt.Errorf("the index has two images for %s", architecture)
		}
		image, err := Build(spec)
		if err != nil {
			return Pushed{}, err
		}
		digest, err := image.Digest()
		if err != nil {
			return Pushed{}, err
		}
		platforms[architecture] = digest.String()
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	pushed, err := push(ctx, tag, index, options)
	if err != nil {
		return Pushed{}, err
	}
	pushed.Platforms = platforms
	return pushed, nil
}

// Build makes the image in memory.
func Build(spec Spec) (v1.Image, error) {
	if _, err := ParseDefect(string(spec.Defect)); err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: spec.architecture(),
		Created:      v1.Time{Time: time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)},
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Labels: spec.Labels()},
	})
	if err != nil {
		return nil, err
	}
	layer, err := osReleaseLayer(spec.Version)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func (s Spec) architecture() string { return cmp.Or(s.Architecture, runtime.GOARCH) }

// Labels returns those of the image.
func (s Spec) Labels() map[string]string {
	labels := map[string]string{KernelLabel: cmp.Or(s.Kernel, DefaultKernel)}
	if !s.NotBootable {
		labels[BootableLabel] = "true"
	}
	if s.Version != "" {
		labels[VersionLabel] = s.Version
	}
	if s.Defect != "" {
		labels[DefectLabel] = string(s.Defect)
	}
	if s.BindsMissingImage {
		labels[MissingBoundImageLabel] = "true"
	}
	return labels
}

func osReleaseLayer(version string) (v1.Layer, error) {
	content := fmt.Appendf(nil, "ID=standin\nVERSION_ID=%q\n", version)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := writer.WriteHeader(&tar.Header{Name: "usr/lib/os-release", Mode: 0o644, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if _, err := writer.Write(content); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
}

// artifact is an image or an index.
type artifact interface {
	remote.Taggable
	Digest() (v1.Hash, error)
}

func push(ctx context.Context, tag string, content artifact, options []remote.Option) (Pushed, error) {
	// Without strict validation, a bare name would be sent to Docker Hub.
	target, err := name.NewTag(tag, name.StrictValidation)
	if err != nil {
		return Pushed{}, fmt.Errorf("%q is not of the form registry/repository:tag: %w", tag, err)
	}
	digest, err := content.Digest()
	if err != nil {
		return Pushed{}, err
	}
	if err := remote.Push(target, content, append([]remote.Option{remote.WithContext(ctx)}, options...)...); err != nil {
		return Pushed{}, fmt.Errorf("pushing %s: %w", tag, err)
	}
	return Pushed{Digest: digest.String(), Reference: target.Context().Digest(digest.String()).String()}, nil
}
