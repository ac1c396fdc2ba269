package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// maxDownload keeps a registry's sizes within the bounds of a status.
const maxDownload = 1e15

// visit is one round of questions about a digest.
type visit struct {
	options    Options
	request    Request
	ref        Reference
	retryAfter time.Duration
}

// refusal is why one place gave no answer.
type refusal struct {
	problem  string
	fault    v1alpha1.RegistryFault
	notFound bool
}

// anywhere asks each place in turn, until one answers.
func (v *visit) anywhere(ctx context.Context, question func(context.Context, *repository) error) (refusals []refusal, answered bool) {
	for _, place := range v.options.places(v.ref) {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		via := newGuardedTransport(v.options, v.request)
		auth, signedIn := loginFor(v.request.Credentials, place)
		repo, err := signIn(ctx, via, auth, place)
		if err == nil {
			err = question(ctx, repo)
		}
		retryAfter, cause := via.finish()
		cause = errors.Join(ctx.Err(), cause, err)
		if cancel(); err == nil {
			return nil, true
		}
		v.retryAfter = max(v.retryAfter, retryAfter)
		refusals = append(refusals, refusal{explain(cause, v.request, signedIn), classify(cause), notFound(err)})
	}
	return refusals, false
}

func notFound(err error) bool {
	refused, ok := errors.AsType[*transport.Error](err)
	return ok && refused.StatusCode == http.StatusNotFound
}

// isMissing is nil if that cannot be told.
func (v *visit) isMissing(ctx context.Context) *bool {
	refusals, answered := v.anywhere(ctx, func(ctx context.Context, repo *repository) error {
		_, _, err := repo.send(ctx, http.MethodHead, repo.manifest(v.ref.Digest), http.StatusOK)
		if err != nil {
			_, _, err = repo.send(ctx, http.MethodGet, repo.manifest(v.ref.Digest), http.StatusOK)
		}
		return err
	})
	switch {
	case answered:
		return new(false)
	case slices.ContainsFunc(refusals, func(r refusal) bool { return r.fault == v1alpha1.FaultPassing }):
		return nil
	case slices.ContainsFunc(refusals, func(r refusal) bool { return r.notFound }):
		return new(true)
	default:
		return nil
	}
}

// describe is nil if the image cannot be read.
func (v *visit) describe(ctx context.Context, architecture, base string) (build *v1alpha1.ImageBuild) {
	v.anywhere(ctx, func(ctx context.Context, repo *repository) error {
		image, err := repo.platformManifest(ctx, v.ref.Digest, architecture)
		if err != nil {
			return err
		}
		var config imageConfig
		if err := repo.decode(ctx, repo.blob, image.Config.Digest, &config); err != nil {
			return err
		}
		earlier, _ := repo.platformManifest(ctx, base, architecture) // If the registry lacks it, all is downloaded.
		build = config.build()
		build.Base, build.DownloadBytes = base, image.sizeBeyond(earlier)
		return nil
	})
	return build
}

// imageConfig is the part of an image's configuration that describes it.
type imageConfig struct {
	Created string
	Config  struct{ Labels map[string]string }
}

func (c *imageConfig) build() *v1alpha1.ImageBuild {
	labels := c.Config.Labels
	build := &v1alpha1.ImageBuild{
		Version: v1alpha1.Fit(cmp.Or(labels["org.opencontainers.image.version"], labels["version"]), v1alpha1.MaxWord),
		Kernel:  v1alpha1.Fit(labels["ostree.linux"], v1alpha1.MaxWord),
	}
	// A reproducible build says 1970.
	if created, err := time.Parse(time.RFC3339, c.Created); err == nil && created.Unix() > 0 && created.UTC().Year() <= 9999 {
		build.Created = metav1.NewTime(created.Truncate(time.Second))
	}
	return build
}

// manifest is one image's, or a signature's.
type manifest struct {
	Config descriptor
	Layers []descriptor
}

type descriptor struct {
	MediaType, ArtifactType, Digest string
	Size                            int64
	Annotations                     map[string]string
}

func (m *manifest) sizeBeyond(earlier manifest) (size int64) {
	counted := map[string]bool{}
	for _, layer := range earlier.Layers {
		counted[layer.Digest] = true
	}
	for _, layer := range m.Layers {
		if !counted[layer.Digest] {
			counted[layer.Digest], size = true, min(size+min(max(layer.Size, 0), maxDownload), maxDownload)
		}
	}
	return size
}

// platformManifest takes an index's first image, if it has none for that architecture.
func (r *repository) platformManifest(ctx context.Context, digest, architecture string) (found manifest, _ error) {
	content, err := r.read(ctx, r.manifest, digest)
	if err != nil {
		return found, err
	}
	platforms, err := linuxPlatforms(content)
	if err != nil || len(platforms) == 0 {
		return found, cmp.Or(err, json.Unmarshal(content, &found))
	}
	i := slices.IndexFunc(platforms, func(platform v1alpha1.PlatformDigest) bool { return platform.Architecture == architecture })
	return found, r.decode(ctx, r.manifest, platforms[max(i, 0)].Digest, &found)
}

func (r *repository) blob(digest string) string { return r.root + r.path + "/blobs/" + digest }

// read returns the manifest or the blob with that digest, and nothing else.
func (r *repository) read(ctx context.Context, address func(string) string, digest string) ([]byte, error) {
	if !v1alpha1.IsDigest(digest) {
		return nil, errNotManifest
	}
	_, content, err := r.send(ctx, http.MethodGet, address(digest), http.StatusOK)
	if err == nil && fmt.Sprintf("sha256:%x", sha256.Sum256(content)) != digest {
		return nil, errWrongDigest
	}
	return content, err
}

func (r *repository) decode(ctx context.Context, address func(string) string, digest string, into any) error {
	content, err := r.read(ctx, address, digest)
	if err == nil && json.Unmarshal(content, into) != nil {
		return errNotManifest
	}
	return err
}
