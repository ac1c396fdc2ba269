//go:build linux

package vm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/vm/guest"
)

// Spec describes an image: the installed one, and a layer on top of it.
type Spec struct {
	// Version must be new. It is also the image's tag.
	Version string
	Files   Files
	// NewFileType adds a policy module with NewType, and NewTypeFile.
	NewFileType bool
	// InIndex puts the image in an index, behind one for another platform.
	InIndex bool
}

// Files are by their paths from the root, with no leading slash.
type Files = fstest.MapFS

// Link returns a symbolic link.
func Link(target string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink | 0o777}
}

// Image is an image in the lab's OSRegistry.
type Image struct {
	Version string
	// Tag and Pinned are references to it. Digest is what the tag resolves to, and
	// PlatformDigest what bootc reports.
	Tag, Pinned, Digest, PlatformDigest string
}

func (r *Rig) loadBase() error {
	index, err := layout.ImageIndexFromPath(r.system + "/image")
	if err != nil {
		return err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return err
	}
	digest := manifest.Manifests[0].Digest
	r.pushed[InstalledVersion] = Image{Version: InstalledVersion, Tag: InstalledImage, Pinned: InstalledImage, Digest: digest.String(), PlatformDigest: digest.String()}
	r.base, err = index.Image(digest)
	return err
}

// PushInstalled publishes the image that machines are installed from.
func (r *Rig) PushInstalled(ctx context.Context, l *lab.Lab) error {
	_, err := l.OSRegistry.Push(ctx, "acme/os:"+InstalledVersion, r.base)
	return err
}

// Push builds an image, and publishes it.
func (r *Rig) Push(ctx context.Context, l *lab.Lab, spec Spec) (Image, error) {
	built, err := r.build(spec)
	if err != nil {
		return Image{}, err
	}
	var content remote.Taggable = built
	if spec.InIndex {
		other, err := osimage.Build(osimage.Spec{Version: spec.Version, Architecture: "arm64"})
		if err != nil {
			return Image{}, err
		}
		content = mutate.AppendManifests(mutate.IndexMediaType(empty.Index, types.OCIImageIndex), onPlatform(other, "arm64"), onPlatform(built, "amd64"))
	}
	platformDigest, digestErr := built.Digest()
	digest, pushErr := l.OSRegistry.Push(ctx, "acme/os:"+spec.Version, content)
	pushed := Image{
		Version: spec.Version, Tag: l.OSImage(spec.Version), Pinned: l.OSRegistry.Name("acme/os@" + digest),
		Digest: digest, PlatformDigest: platformDigest.String(),
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pushed[spec.Version] = pushed
	return pushed, errors.Join(digestErr, pushErr)
}

// Image returns the image with that version.
func (r *Rig) Image(version string) Image {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pushed[version]
}

func onPlatform(image v1.Image, architecture string) mutate.IndexAddendum {
	return mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}}
}

func (r *Rig) build(spec Spec) (v1.Image, error) {
	tree := fstest.MapFS{guest.VersionFile[1:]: {Data: []byte(spec.Version), Mode: 0o644}}
	maps.Copy(tree, spec.Files)
	if spec.NewFileType {
		tree[NewTypeFile[1:]] = &fstest.MapFile{Data: []byte(spec.Version), Mode: 0o644}
		if err := addFiles(tree, os.DirFS(r.policy+"/new-type"), "etc/selinux"); err != nil {
			return nil, err
		}
	}
	archive, err := archiveOf(tree)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	layer, layerErr := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(gzip.NoCompression))
	config, configErr := r.base.ConfigFile()
	if err := errors.Join(layerErr, configErr); err != nil {
		return nil, err
	}
	config = config.DeepCopy()
	config.Config.Labels[osimage.VersionLabel] = spec.Version
	labelled, err := mutate.ConfigFile(r.base, config)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(labelled, layer)
}

func addFiles(tree fstest.MapFS, from fs.FS, dir string) error {
	return fs.WalkDir(from, dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(from, path)
		tree[path] = &fstest.MapFile{Data: content, Mode: 0o644}
		return err
	})
}

// archiveOf gives folders the usual mode, in place of the read-only one of a MapFS.
func archiveOf(tree fstest.MapFS) ([]byte, error) {
	for path := range maps.Clone(tree) {
		for i := strings.LastIndex(path, "/"); i > 0; i = strings.LastIndex(path[:i], "/") {
			tree[path[:i]] = &fstest.MapFile{Mode: fs.ModeDir | 0o755}
		}
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	err := errors.Join(writer.AddFS(tree), writer.Close())
	return archive.Bytes(), err
}
