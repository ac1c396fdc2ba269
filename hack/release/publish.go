// Package release publishes Bootlace, and finds its last release for the tests
// that upgrade from it.
package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"bootlace/hack/chart"
	"bootlace/hack/image"
)

// Spec describes a release that is to be published.
type Spec struct {
	// Registry is a host and a path, such as registry.example/team.
	Registry string
	// Version may have a leading "v". Empty means the one in Chart.yaml.
	Version   string
	PlainHTTP bool
	Image     image.Spec
	Platforms []v1.Platform
	// Plugin is nil for a release without one.
	Plugin *Plugin
}

// Publish writes the plugin's archives, then pushes REGISTRY/bootlace, and then
// REGISTRY/charts/bootlace. So a failed build publishes nothing, and no chart ever
// names a missing image.
func (r Spec) Publish(ctx context.Context, source *chart.Chart, out io.Writer) error {
	registry := strings.TrimSuffix(strings.TrimPrefix(r.Registry, "oci://"), "/")
	version := strings.TrimPrefix(cmp.Or(r.Version, source.Version), "v")
	tag, err := r.imageTag(registry, source.Name, version)
	if err != nil {
		return err
	}
	// Building takes minutes, so find a missing login first.
	if err := remote.CheckPushPermission(tag, authn.DefaultKeychain, newTransport(r.PlainHTTP)); err != nil {
		return fmt.Errorf("cannot push to %s (it may need `docker login`): %w", tag.Context(), err)
	}
	if r.Plugin != nil {
		if err := r.Plugin.write(ctx, version, out); err != nil {
			return err
		}
	}
	pinned, err := r.pushImage(ctx, tag, out)
	if err != nil {
		return err
	}
	packaged, err := source.Package(version, pinned)
	if err != nil {
		return err
	}
	pushed, err := chart.Registry{PlainHTTP: r.PlainHTTP}.Push(packaged, registry+"/charts")
	if err != nil {
		return err
	}

	install := fmt.Sprintf("helm upgrade --install bootlace oci://%s/charts/%s --version %s --namespace bootlace-system --create-namespace", registry, source.Name, version)
	if r.PlainHTTP {
		install += " --plain-http"
	}
	fmt.Fprintf(out, "Image: %s\nChart: %s\nInstall it with:\n  %s\n", pinned, pushed, install)
	return nil
}

func (r Spec) imageTag(registry, repository, version string) (name.Tag, error) {
	if registry == "" {
		return name.Tag{}, errors.New("say where to push: make release REGISTRY=registry.example/team")
	}
	if parsed, err := semver.StrictNewVersion(version); err != nil || parsed.Metadata() != "" {
		return name.Tag{}, fmt.Errorf("VERSION %q must have the form 1.2.3 or 1.2.3-rc.1", version)
	}
	// Strict, so that a name with no host is not taken for one on Docker Hub.
	options := []name.Option{name.StrictValidation}
	if r.PlainHTTP {
		options = append(options, name.Insecure)
	}
	tag, err := name.NewTag(registry+"/"+repository+":"+version, options...)
	if err != nil || strings.Contains(registry, "//") {
		return name.Tag{}, fmt.Errorf("REGISTRY %q must be a host and a lower-case path with no scheme or tag, such as registry.example/team", registry)
	}
	return tag, nil
}

// pushImage returns the image's name, with its tag and its digest.
func (r Spec) pushImage(ctx context.Context, tag name.Tag, out io.Writer) (string, error) {
	fmt.Fprintf(out, "Building %s for %v\n", tag, r.Platforms)
	index, err := r.Image.Index(ctx, r.Platforms...)
	if err != nil {
		return "", err
	}
	digest, err := index.Digest()
	if err != nil {
		return "", err
	}
	err = remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(newTransport(r.PlainHTTP)))
	if err != nil {
		return "", fmt.Errorf("pushing image %s: %w", tag, err)
	}
	return fmt.Sprintf("%s@%s", tag, digest), nil
}

func newTransport(plainHTTP bool) http.RoundTripper {
	if plainHTTP {
		return remote.DefaultTransport
	}
	return httpsOnly{remote.DefaultTransport}
}

// httpsOnly stops go-containerregistry from falling back to HTTP on private
// addresses, which would send the password in the clear.
type httpsOnly struct{ next http.RoundTripper }

func (t httpsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return nil, errors.New("a registry without TLS needs PLAIN_HTTP=1")
	}
	return t.next.RoundTrip(request)
}
