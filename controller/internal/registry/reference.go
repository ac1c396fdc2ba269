package registry

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

const (
	hubHost           = "docker.io"
	maxRepositorySize = 255
)

// The grammar is that of containers/image, which the hosts use. It is stricter
// than go-containerregistry's, so what resolves here can also be pulled there.
var (
	hostPattern    = regexp.MustCompile(`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*|\[[0-9a-f:]+\])(:[0-9]{1,5})?$`)
	segmentPattern = regexp.MustCompile(`^[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*$`)
	tagPattern     = regexp.MustCompile(`^\w[-\w.]{0,127}$`)
	digestPattern  = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// Reference is a parsed image reference.
type Reference struct {
	// Repository is host[:port]/path, as hosts should spell it.
	Repository string
	// Tag is "latest" if the reference has neither tag nor digest.
	Tag string
	// Digest is set if the reference is pinned, and then wins over Tag.
	Digest string
}

// ParseReference reads registry/path[:tag][@digest]. It refuses a reference with
// no registry: each host would complete that from its own search list, and
// could get another image than the controller saw.
func ParseReference(ref string) (Reference, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return Reference{}, fmt.Errorf("invalid image reference: %w", err)
	}
	return parsed, nil
}

func parseReference(ref string) (Reference, error) {
	if strings.Contains(ref, "://") {
		return Reference{}, errors.New("it must have no scheme, as in registry.example/os:stable")
	}
	// What comes before a misplaced @ may be a password, so this is checked before anything is quoted.
	name, digest, pinned := strings.Cut(ref, "@")
	if pinned && !digestPattern.MatchString(digest) {
		return Reference{}, errors.New("after @ must come sha256: and 64 lower-case hex digits")
	}
	host, rest, hasPath := strings.Cut(name, "/")
	host = strings.ToLower(host)
	if !hasPath || !strings.ContainsAny(host, ".:") && host != "localhost" {
		return Reference{}, fmt.Errorf("%.100q must name a registry and a repository, as in registry.example/os or docker.io/team/os", name)
	}
	if !isHost(host) {
		return Reference{}, fmt.Errorf("%.100q is not a registry's host[:port]", host)
	}
	path, tag, tagged := strings.Cut(rest, ":")
	if tagged && !tagPattern.MatchString(tag) {
		return Reference{}, fmt.Errorf("tag %.130q must be 1 to 128 letters, digits, '_', '.' or '-', and not begin with '.' or '-'", tag)
	}
	for segment := range strings.SplitSeq(path, "/") {
		if !segmentPattern.MatchString(segment) {
			return Reference{}, fmt.Errorf("repository %.100q must be lower-case letters and digits, joined by '/', '.', '_' or '-'", path)
		}
	}
	repository := spellRepository(host, path)
	if len(repository) > maxRepositorySize {
		return Reference{}, fmt.Errorf("the repository has %d characters, and the limit is %d", len(repository), maxRepositorySize)
	}
	if !tagged && !pinned {
		tag = "latest"
	}
	return Reference{Repository: repository, Tag: tag, Digest: digest}, nil
}

// isHost also asks net/url, since the pattern takes any hex digits and colons for an IPv6 address.
func isHost(host string) bool {
	_, err := url.Parse("https://" + host)
	return err == nil && hostPattern.MatchString(host)
}

func spellHost(host string) string {
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return hubHost
	}
	return host
}

func spellRepository(host, path string) string {
	host = spellHost(host)
	if host == hubHost && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	return host + "/" + path
}
