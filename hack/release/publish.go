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
	// Key is what `cosign sign --key` takes. If it is empty, nothing is signed.
	Key string
}

// Publish pushes REGISTRY/bootlace, and then REGISTRY/charts/bootlace. So no chart
// ever names an image that is missing, or that lacks its signature.
func (r Spec) Publish(ctx context.Context, source *chart.Chart, out io.Writer) error {
	registry := strings.TrimSuffix(strings.TrimPrefix(r.Registry, "oci://"), "/")
	tag, err := r.imageTag(registry, source.Name, cmp.Or(r.Version, source.Version))
	if err != nil {
		return err
	}
	// Building takes minutes, so find a missing login or a wrong password first.
	if err := remote.CheckPushPermission(tag, authn.DefaultKeychain, newTransport(r.PlainHTTP)); err != nil {
		return fmt.Errorf("cannot push to %s (it may need `docker login`): %w", tag.Context(), err)
	}
	var key *signer
	if r.Key != "" {
		if key, err = newSigner(ctx, r.Key, r.PlainHTTP, out); err != nil {
			return err
		}
		defer key.close()
	}
	pinned, err := r.pushImage(ctx, tag, key, out)
	if err != nil {
		return err
	}
	pushed, err := r.pushChart(ctx, source, tag.TagStr(), pinned, registry, key, out)
	if err != nil {
		return err
	}

	install := fmt.Sprintf("helm upgrade --install bootlace oci://%s/charts/%s --version %s --namespace bootlace-system --create-namespace", registry, source.Name, tag.TagStr())
	if r.PlainHTTP {
		install += " --plain-http"
	}
	fmt.Fprintf(out, "Image: %s\nChart: %s\nInstall it with:\n  %s\n", pinned, pushed, install)
	return nil
}

// cleanVersion drops a leading "v".
func cleanVersion(given string) (string, error) {
	version := strings.TrimPrefix(given, "v")
	if parsed, err := semver.StrictNewVersion(version); err != nil || parsed.Metadata() != "" {
		return "", fmt.Errorf("VERSION %q must have the form 1.2.3 or 1.2.3-rc.1", given)
	}
	return version, nil
}

func (r Spec) imageTag(registry, repository, version string) (name.Tag, error) {
	if registry == "" {
		return name.Tag{}, errors.New("say where to push: make release REGISTRY=registry.example/team")
	}
	version, err := cleanVersion(version)
	if err != nil {
		return name.Tag{}, err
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
func (r Spec) pushImage(ctx context.Context, tag name.Tag, key *signer, out io.Writer) (string, error) {
	r.Image.Progress = out
	index, err := r.Image.Index(ctx, r.Platforms...)
	if err != nil {
		return "", err
	}
	digest, err := index.Digest()
	if err != nil {
		return "", err
	}
	fmt.Fprintln(out, "Pushing", tag)
	err = remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(newTransport(r.PlainHTTP)))
	if err != nil {
		return "", fmt.Errorf("pushing image %s: %w", tag, err)
	}
	pinned := fmt.Sprintf("%s@%s", tag, digest)
	if key == nil {
		return pinned, nil
	}
	bill, err := newSBOM(tag, index)
	if err != nil {
		return "", err
	}
	return pinned, errors.Join(key.sign(ctx, pinned), key.attest(ctx, pinned, bill))
}

// pushChart returns the chart's name, with its tag and its digest.
func (r Spec) pushChart(ctx context.Context, source *chart.Chart, version, image, registry string, key *signer, out io.Writer) (string, error) {
	packaged, err := source.Package(version, image)
	if err != nil {
		return "", err
	}
	fmt.Fprintln(out, "Pushing the chart")
	pushed, err := chart.Registry{PlainHTTP: r.PlainHTTP}.Push(packaged, registry+"/charts")
	if err != nil || key == nil {
		return pushed, err
	}
	return pushed, key.sign(ctx, pushed)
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
