package fakebootc

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/net/http/httpproxy"
)

// RegistryPuller pulls in process, by containers/image's rules for the auth
// file, certificates and proxies. It trusts only certificates under the host's root.
type RegistryPuller struct {
	// Insecure allows plain HTTP, as an entry in registries.conf would.
	Insecure bool
}

// Pull downloads the image, and discards its layers.
func (r RegistryPuller) Pull(ctx context.Context, request PullRequest) (Image, error) {
	options := []name.Option{name.WithDefaultRegistry("")}
	if r.Insecure {
		options = append(options, name.Insecure)
	}
	reference, err := name.ParseReference(request.Reference, options...)
	if err != nil {
		return Image{}, fmt.Errorf("invalid reference format: %w", err)
	}
	if host, _, found := strings.Cut(request.Reference, "/"); !found || host != "localhost" && !strings.ContainsAny(host, ".:") {
		return Image{}, unmodelled("short image names")
	}
	credentials, err := lookUpCredentials(request, reference.Context())
	if err != nil {
		return Image{}, fmt.Errorf("getting username and password: %w", err)
	}
	network := transportFor(request, reference.Context().RegistryStr())
	defer network.CloseIdleConnections()
	if !r.Insecure {
		network.RegisterProtocol("http", noPlainHTTP{})
	}
	image, err := download(reference,
		remote.WithContext(ctx), remote.WithAuth(credentials), remote.WithTransport(network),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: request.Architecture}),
		remote.WithRetryPredicate(func(error) bool { return false }), remote.WithRetryStatusCodes())
	if err != nil {
		return Image{}, reword(err, reference, request.Architecture)
	}
	return image, nil
}

func download(reference name.Reference, options ...remote.Option) (Image, error) {
	image, err := remote.Image(reference, options...)
	if err != nil {
		return Image{}, err
	}
	digest, digestErr := image.Digest()
	config, configErr := image.ConfigFile()
	layers, layersErr := image.Layers()
	if err := errors.Join(digestErr, configErr, layersErr); err != nil {
		return Image{}, err
	}
	for _, layer := range layers {
		blob, err := layer.Compressed()
		if err != nil {
			return Image{}, err
		}
		_, err = io.Copy(io.Discard, blob)
		if err = errors.Join(err, blob.Close()); err != nil {
			return Image{}, err
		}
	}
	return imageOf(digest.String(), config), nil
}

// reword gives an error the phrases by which containers/image's can be recognized.
func reword(err error, reference name.Reference, architecture string) error {
	reading := fmt.Sprintf("reading manifest %s in %s", reference.Identifier(), reference.Context())
	refusal, answered := errors.AsType[*transport.Error](err)
	switch {
	case !answered && strings.Contains(err.Error(), "no child with platform"):
		return fmt.Errorf("choosing image instance: no image found in image index for architecture %q, OS \"linux\"", architecture)
	case !answered:
		return fmt.Errorf("pinging container registry %s: %w", reference.Context().RegistryStr(), err)
	case refusal.StatusCode == http.StatusUnauthorized:
		return chain(reading, failure("unauthorized: authentication required"))
	case refusal.StatusCode == http.StatusForbidden:
		return chain(reading, failure("denied: requested access to the resource is denied"))
	case refusal.StatusCode == http.StatusNotFound:
		return chain(reading, failure("manifest unknown"))
	default:
		return fmt.Errorf("%s: received unexpected HTTP status: %d %s", reading, refusal.StatusCode, http.StatusText(refusal.StatusCode))
	}
}

func transportFor(request PullRequest, registry string) *http.Transport {
	variable := func(name string) string { return cmp.Or(request.Env.Get(name), request.Env.Get(strings.ToLower(name))) }
	proxies := httpproxy.Config{HTTPProxy: variable("HTTP_PROXY"), HTTPSProxy: variable("HTTPS_PROXY"), NoProxy: variable("NO_PROXY")}
	proxyFor := proxies.ProxyFunc()
	return &http.Transport{
		Proxy:           func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) },
		TLSClientConfig: &tls.Config{RootCAs: trustedRoots(request, registry), MinVersion: tls.VersionTLS12},
	}
}

// trustedRoots reads the system's bundle and folders as Go does, and the
// registry's own folder. As in Go, a file that cannot be used is skipped.
func trustedRoots(request PullRequest, registry string) *x509.CertPool {
	host := Host{Root: request.Root}
	roots := x509.NewCertPool()
	add := func(hostPath string) {
		if content, err := host.disk().ReadFile(hostPath); err == nil {
			roots.AppendCertsFromPEM(content)
		}
	}
	addAll := func(dir, suffix string) {
		for _, name := range host.disk().List(dir) {
			if strings.HasSuffix(name, suffix) {
				add(name)
			}
		}
	}
	add(cmp.Or(request.Env.Get("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt"))
	for _, dir := range filepath.SplitList(cmp.Or(request.Env.Get(certDirVariable), "/etc/ssl/certs:/etc/pki/tls/certs")) {
		addAll(dir, "")
	}
	for _, base := range []string{"/etc/containers/certs.d", "/etc/docker/certs.d"} {
		if dir := filepath.Join(base, registry); host.exists(dir) {
			addAll(dir, ".crt")
			break
		}
	}
	return roots
}

// noPlainHTTP stops go-containerregistry's fallback for local addresses.
type noPlainHTTP struct{}

func (noPlainHTTP) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("the registry is not marked insecure")
}
