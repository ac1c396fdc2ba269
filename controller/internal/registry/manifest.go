package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"bootlace/controller/api/v1alpha1"
)

// maxPlatforms bounds what a registry can put in a pool's status.
const maxPlatforms = 64

var architecturePattern = regexp.MustCompile(`^\w{1,32}$`)

// image is a manifest's digest, and its platforms if it is an index.
type image struct {
	digest    string
	platforms []v1alpha1.PlatformDigest
}

// linuxPlatforms lists an index's Linux images, in its order. Every variant of an
// architecture is kept, since only the host knows which it will choose.
func linuxPlatforms(manifest []byte) ([]v1alpha1.PlatformDigest, error) {
	var index struct {
		SchemaVersion int64     `json:"schemaVersion"`
		Manifests     linuxList `json:"manifests"`
	}
	if json.Unmarshal(manifest, &index) != nil || index.SchemaVersion != 2 {
		return nil, errNotManifest
	}
	if index.Manifests.isIndex && len(index.Manifests.platforms) == 0 && !index.Manifests.hasUnlabelled {
		return nil, errEmptyIndex
	}
	if count := len(index.Manifests.platforms); count > maxPlatforms {
		return nil, problemError(fmt.Sprintf("the index has %d Linux images, and the limit is %d", count, maxPlatforms))
	}
	return index.Manifests.platforms, nil
}

// linuxList is the distinct Linux images among an index's descriptors.
type linuxList struct {
	platforms []v1alpha1.PlatformDigest
	// hasUnlabelled means that an image names no platform, which leaves it to the host.
	isIndex, hasUnlabelled bool
}

// UnmarshalJSON holds one descriptor at a time: all at once, they can take fifty times the memory of their text.
func (l *linuxList) UnmarshalJSON(data []byte) error {
	*l = linuxList{isIndex: string(data) != "null"}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if opening, err := decoder.Token(); err != nil || opening != nil && opening != json.Delim('[') {
		return errNotManifest
	}
	seen := map[v1alpha1.PlatformDigest]bool{}
	for decoder.More() {
		var m v1.Descriptor
		if err := decoder.Decode(&m); err != nil {
			return err
		}
		if l.hasUnlabelled = l.hasUnlabelled || m.Platform == nil; !isLinuxImage(m) {
			continue
		}
		if platform := (v1alpha1.PlatformDigest{Architecture: m.Platform.Architecture, Digest: m.Digest.String()}); !seen[platform] {
			seen[platform], l.platforms = true, append(l.platforms, platform)
		}
	}
	return nil
}

func isLinuxImage(m v1.Descriptor) bool {
	return m.Platform != nil && m.Platform.OS == "linux" &&
		m.Platform.Architecture != "unknown" && architecturePattern.MatchString(m.Platform.Architecture) &&
		m.Annotations["vnd.docker.reference.type"] != "attestation-manifest" &&
		digestPattern.MatchString(m.Digest.String())
}
