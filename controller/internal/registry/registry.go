package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/v1alpha1"
)

const acceptedManifests = string(types.OCIImageIndex + "," + types.DockerManifestList + "," + types.OCIManifestSchema1 + "," + types.DockerManifestSchema2)

// answer is the outcome of one attempt.
type answer struct {
	image      image
	pinned     string // The reference's own digest, if it has one.
	mirror     string // The one that answered, if the source did not.
	problem    string
	fault      v1alpha1.RegistryFault
	retryAfter time.Duration
	final      bool // Asking again cannot change it.
}

// attempt resolves a request once, at the first place that answers. It
// fetches no manifest whose digest is known's.
func attempt(ctx context.Context, options Options, request Request, known image) answer {
	ref, err := ParseReference(request.Ref)
	if err != nil {
		return answer{problem: err.Error(), fault: v1alpha1.FaultLasting, final: true}
	}
	if ref.Digest != "" && ref.Digest == known.digest {
		return answer{image: known, pinned: ref.Digest, final: true}
	}

	// The longest Retry-After counts even if a later place answers: the next attempt starts at the first again.
	var retryAfter time.Duration
	var a answer
	var atMirrors strings.Builder
	mirrorMayRecover, places := false, options.places(ref)
	for i, place := range places {
		timeout := askTimeout
		if place == ref.Repository && i < len(places)-1 {
			timeout = sourceTimeout
		}
		here := ask(ctx, timeout, newGuardedTransport(options, request), request, Reference{Repository: place, Tag: ref.Tag, Digest: ref.Digest}, known)
		retryAfter = max(retryAfter, here.retryAfter)
		if place == ref.Repository {
			a = here
		} else {
			here.mirror, mirrorMayRecover = place, mirrorMayRecover || here.fault == v1alpha1.FaultPassing
			fmt.Fprintf(&atMirrors, "; at the mirror %s, %s", place, here.problem)
		}
		if here.problem == "" {
			here.retryAfter = retryAfter
			return here
		}
	}
	a.retryAfter, a.problem = retryAfter, fmt.Sprintf("cannot resolve %s: %s%s", request.Ref, a.problem, atMirrors.String())
	if a.fault == v1alpha1.FaultLasting && mirrorMayRecover {
		a.fault = v1alpha1.FaultPassing // In a closed network the source never answers.
	}
	return a
}

// ask asks one place, with its own credentials and its own deadline.
func ask(ctx context.Context, timeout time.Duration, via *guardedTransport, request Request, ref Reference, known image) answer {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	auth, signedIn := loginFor(request.Credentials, ref.Repository)
	found, err := lookUp(ctx, via, auth, ref, known)
	retryAfter, cause := via.finish()
	if err == nil {
		return answer{image: found, pinned: ref.Digest, final: ref.Digest != ""}
	}
	err = errors.Join(ctx.Err(), cause, err)
	return answer{pinned: ref.Digest, problem: explain(err, request, signedIn), fault: classify(err), retryAfter: retryAfter}
}

func loginFor(credentials dockerconfig.Config, repository string) (_ authn.Authenticator, found bool) {
	login, found := credentials.Lookup(repository)
	if !found {
		return authn.Anonymous, false
	}
	return authn.FromConfig(authn.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken}), true
}

func lookUp(ctx context.Context, via *guardedTransport, auth authn.Authenticator, ref Reference, known image) (image, error) {
	repo, err := signIn(ctx, via, auth, ref.Repository)
	if err != nil {
		return image{}, err
	}
	digest := ref.Digest
	if digest == "" {
		// Registries do not count a HEAD as a pull, but some give no digest that way, or a 404.
		header, _, err := repo.send(ctx, http.MethodHead, repo.manifest(ref.Tag), http.StatusOK, http.StatusMethodNotAllowed, http.StatusNotFound)
		if err != nil {
			return image{}, err
		}
		digest = digestPattern.FindString(header.Get("Docker-Content-Digest"))
	}
	switch digest {
	case "":
		return repo.get(ctx, ref.Tag)
	case known.digest:
		return known, nil
	}
	found, err := repo.get(ctx, digest)
	if err == nil && found.digest != digest {
		return image{}, errWrongDigest
	}
	return found, err
}

// repository makes its own two requests, and leaves only signing in to go-containerregistry.
// Its remote.Puller decodes each manifest whole, so one of 4 MiB could take 200 MiB of
// memory, and it has no error type for a wrong digest or a missing header.
type repository struct {
	client http.Client
	// root is the registry's API, and path the repository within it.
	root, path string
}

func signIn(ctx context.Context, via *guardedTransport, auth authn.Authenticator, repositoryName string) (*repository, error) {
	host, path, _ := strings.Cut(repositoryName, "/")
	var options []name.Option
	if via.options.insecure(host) {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(host, options...)
	if err != nil {
		return nil, err
	}
	var scopes []string
	if path != "" {
		scopes = []string{registry.Repo(path).Scope(transport.PullScope)}
	}
	signed, err := transport.NewWithContext(ctx, registry, auth, transport.NewUserAgent(via, "bootlace"), scopes)
	if err != nil {
		return nil, err
	}
	// The signed transport changes the scheme if the registry speaks plain HTTP.
	return &repository{client: http.Client{Transport: signed}, root: "https://" + registry.RegistryStr() + "/v2/", path: path}, nil
}

func (r *repository) get(ctx context.Context, tagOrDigest string) (image, error) {
	_, manifest, err := r.send(ctx, http.MethodGet, r.manifest(tagOrDigest), http.StatusOK)
	if err != nil {
		return image{}, err
	}
	platforms, err := linuxPlatforms(manifest)
	return image{digest: fmt.Sprintf("sha256:%x", sha256.Sum256(manifest)), platforms: platforms}, err
}

func (r *repository) manifest(tagOrDigest string) string {
	return r.root + r.path + "/manifests/" + tagOrDigest
}

func (r *repository) send(ctx context.Context, method, address string, accepted ...int) (http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", acceptedManifests)
	response, err := r.client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	if err := transport.CheckError(response, accepted...); err != nil {
		return nil, nil, err
	}
	if size := response.ContentLength; size > maxResponseSize && method == http.MethodGet {
		return nil, nil, problemError(fmt.Sprintf("the manifest has %d bytes, and the limit is %d", size, maxResponseSize))
	}
	body, err := io.ReadAll(response.Body)
	return response.Header, body, err
}
