package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"bootlace/hack/chart"
	"bootlace/hack/image"
	"bootlace/hack/tools"
)

// Registry takes the images that a cluster is to run.
type Registry interface {
	// Name returns what nodes call the registry's path.
	Name(path string) string
	// Push stores an image or index under path, which is repository:tag, and returns its digest.
	Push(ctx context.Context, path string, content remote.Taggable) (digest string, err error)
}

// Release is a version of Bootlace: a published one, or a source tree.
type Release struct {
	chart *chart.Chart
	// source is the tree to build the image from. A published release has none.
	source    string
	plainHTTP bool
}

// Last returns the release that users have: the one in RELEASED_CHART and
// RELEASED_VERSION, or with neither set, the commit in the file hack/released.
func Last(ctx context.Context) (*Release, error) {
	reference, version := os.Getenv("RELEASED_CHART"), os.Getenv("RELEASED_VERSION")
	if reference != "" || version != "" {
		plainHTTP, _ := strconv.ParseBool(os.Getenv("PLAIN_HTTP"))
		return published(reference, strings.TrimPrefix(version, "v"), plainHTTP)
	}
	root, err := tools.Root()
	if err != nil {
		return nil, err
	}
	source, err := releasedSource(ctx, root)
	if err != nil {
		return nil, err
	}
	return FromSource(source, "")
}

func published(reference, version string, plainHTTP bool) (*Release, error) {
	if reference == "" || version == "" {
		return nil, errors.New("set both RELEASED_CHART and RELEASED_VERSION, or neither")
	}
	if !strings.HasPrefix(reference, "oci://") {
		return nil, fmt.Errorf("RELEASED_CHART %q must have the form oci://registry.example/team/charts/bootlace", reference)
	}
	pulled, err := chart.Registry{PlainHTTP: plainHTTP}.Pull(strings.TrimSuffix(reference, "/") + ":" + version)
	if err != nil {
		return nil, err
	}
	return &Release{chart: pulled, plainHTTP: plainHTTP}, nil
}

// FromSource returns the release that a source tree would make. An empty version
// means the one in its Chart.yaml.
func FromSource(source, version string) (*Release, error) {
	loaded, err := chart.Load(source + "/" + chart.SourceDir)
	if err != nil {
		return nil, err
	}
	loaded.Version = cmp.Or(version, loaded.Version)
	return &Release{chart: loaded, source: source}, nil
}

// Chart returns the packaged chart, with this image as its default. It builds and
// copies no image, so it suits a cluster that runs no pods.
func (r *Release) Chart(image string) (*chart.Chart, error) {
	return r.chart.Package(r.chart.Version, image)
}

// Installable is a release whose image is in a cluster's registry.
type Installable struct {
	Chart *chart.Chart
	// Repository is the value image.repository that the chart needs there, if any.
	Repository string
	// Image is what the pods then run.
	Image string
}

// CopyTo puts the release's image in the registry's repository "bootlace". A
// published chart stays as it is. A source tree is built, for this machine's
// architecture alone, and packaged as Publish would.
func (r *Release) CopyTo(ctx context.Context, registry Registry) (Installable, error) {
	if r.source == "" {
		return r.copyPublished(ctx, registry)
	}
	spec := image.Bootlace(r.source)
	spec.Programs = slices.DeleteFunc(spec.Programs, func(program image.Program) bool {
		_, err := os.Stat(filepath.Join(r.source, program.Package))
		return err != nil // An earlier release may lack it.
	})
	index, err := spec.Index(ctx, image.Native())
	if err != nil {
		return Installable{}, err
	}
	pinned, err := r.push(ctx, registry, index)
	if err != nil {
		return Installable{}, err
	}
	packaged, err := r.Chart(pinned)
	return Installable{Chart: packaged, Image: pinned}, err
}

func (r *Release) copyPublished(ctx context.Context, registry Registry) (Installable, error) {
	named, err := r.chart.Image()
	if err != nil {
		return Installable{}, err
	}
	var options []name.Option
	if r.plainHTTP {
		options = append(options, name.Insecure)
	}
	reference, err := name.NewDigest(named, options...)
	if err != nil {
		return Installable{}, fmt.Errorf("RELEASED_CHART is no release: it names the image %q, with no digest", named)
	}
	content, err := remote.Get(reference, remote.WithContext(ctx),
		remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(newTransport(r.plainHTTP)))
	if err != nil {
		return Installable{}, fmt.Errorf("reading the released image %s: %w", named, err)
	}
	pinned, err := r.push(ctx, registry, content)
	return Installable{Chart: r.chart, Repository: registry.Name(r.chart.Name), Image: pinned}, err
}

// push returns the image's name, with its tag and its digest.
func (r *Release) push(ctx context.Context, registry Registry, content remote.Taggable) (string, error) {
	path := r.chart.Name + ":" + r.chart.Version
	digest, err := registry.Push(ctx, path, content)
	return registry.Name(path) + "@" + digest, err
}
