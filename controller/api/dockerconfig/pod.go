package dockerconfig

import (
	"maps"
	"slices"
	"strings"
)

// Union returns the entries of all the configs, for a kubelet, which tries each one
// that matches. Of two entries with the same key the earlier stays; if their logins
// differ, that key is in conflicts.
func Union(configs ...Config) (union Config, conflicts []string) {
	entries := map[scope]entry{}
	for _, c := range configs {
		for _, s := range slices.Sorted(maps.Keys(c.entries)) {
			if first, taken := entries[s]; !taken {
				entries[s] = c.entries[s]
			} else if *first.login != *c.entries[s].login {
				conflicts = append(conflicts, string(s))
			}
		}
	}
	return Config{entries: entries}, conflicts
}

// CoversImage reports whether the kubelet would try one of c's credentials for a
// container's image, which may be a short name and have a tag or digest.
func (c Config) CoversImage(image string) bool { return !c.ForImages(image).IsZero() }

// ForImages returns the credentials that the kubelet would try for any of those images.
func (c Config) ForImages(images ...string) Config {
	entries, keys := map[scope]entry{}, c.kubeletKeys()
	for _, image := range images {
		host, repository := splitImage(image)
		name, port, _ := strings.Cut(host, ":")
		labels := strings.Split(name, ".")
		for _, key := range keys {
			if key.port == port && strings.HasPrefix(repository, key.path) && slices.EqualFunc(key.labels, labels, labelsOverlap) {
				entries[key.scope] = c.entries[key.scope]
			}
		}
	}
	return Config{entries: entries}
}

// splitImage completes a short name as the kubelet does, and drops the tag and digest.
func splitImage(image string) (host, repository string) {
	image, _, _ = strings.Cut(image, "@")
	host, repository, nested := strings.Cut(image, "/")
	isHost := strings.ContainsAny(host, ".:") || host == "localhost" || host != strings.ToLower(host)
	if !nested || !isHost {
		host, repository = hubHost, image
	}
	repository, _, _ = strings.Cut(repository, ":")
	if host == "index.docker.io" {
		host = hubHost
	}
	if host == hubHost && !strings.Contains(repository, "/") {
		repository = "library/" + repository
	}
	return host, repository
}
