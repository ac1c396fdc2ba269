// Package image builds container images of static Go programs, with no container
// engine. The same source and Go release give the same digest.
package image

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Program is one binary in an image.
type Program struct {
	// Package is the main package, as `go build` takes it in the source tree.
	Package string
	// Name is the binary's name. It lies in the image's root folder.
	Name string
}

// Spec describes an image that holds its programs and nothing else.
type Spec struct {
	// Source is the folder of the Go module; empty means the working directory.
	Source string
	// Programs has at least one entry. The first is the image's entry point.
	Programs []Program
	// User is the default user, as UID:GID; empty means root.
	User   string
	Labels map[string]string
	// Progress is nil for silence.
	Progress io.Writer
}

// Bootlace describes the shipped image, built from the source tree in a folder.
func Bootlace(source string) Spec {
	return Spec{
		Source: source,
		Programs: []Program{
			{Package: "./controller/cmd/controller", Name: "controller"},
			{Package: "./controller/cmd/verifier", Name: "verifier"},
			{Package: "./controller/cmd/notifier", Name: "notifier"},
			{Package: "./daemon/cmd/daemon", Name: "daemon"},
		},
		// The chart names no UID for the controller, so that a cluster may assign one.
		User: "65532:65532",
		Labels: map[string]string{
			"org.opencontainers.image.title":    "Bootlace",
			"org.opencontainers.image.licenses": "Apache-2.0",
		},
	}
}

// Native returns the platform of containers on this machine.
func Native() v1.Platform { return v1.Platform{OS: "linux", Architecture: runtime.GOARCH} }

// Released returns the platforms of a release.
func Released() []v1.Platform {
	return []v1.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}}
}

// Choose returns the platforms that a list names, with commas or spaces between them. An empty list means all.
func Choose(list string, among []v1.Platform) ([]v1.Platform, error) {
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, name := range names {
		if !slices.ContainsFunc(among, func(platform v1.Platform) bool { return platform.String() == name }) {
			return nil, fmt.Errorf("PLATFORMS has %q, which is none of %v", name, among)
		}
	}
	return slices.DeleteFunc(slices.Clone(among), func(platform v1.Platform) bool {
		return len(names) > 0 && !slices.Contains(names, platform.String())
	}), nil
}

// Image builds the image for one platform.
func (s Spec) Image(ctx context.Context, platform v1.Platform) (v1.Image, error) {
	layer, err := s.layer(ctx, platform)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		Created:      v1.Time{Time: epoch},
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{"/" + s.Programs[0].Name}, User: s.User, Labels: s.Labels},
	})
	if err != nil {
		return nil, fmt.Errorf("configuring the image: %w", err)
	}
	return mutate.AppendLayers(base, layer)
}

// Index builds one image for each platform, under one digest.
func (s Spec) Index(ctx context.Context, platforms ...v1.Platform) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, platform := range platforms {
		built, err := s.Image(ctx, platform)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: built, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	return index, nil
}
