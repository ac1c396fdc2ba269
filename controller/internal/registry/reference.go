package registry

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/distribution/reference"
)

// maxRepositorySize counts the host too, as containers/image does on the hosts.
const maxRepositorySize = 255

var (
	hostPattern   = regexp.MustCompile(`^` + reference.DomainRegexp.String() + `$`)
	digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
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

// parseReference uses the grammar that the hosts use. It is stricter than
// go-containerregistry's, so what resolves here can also be pulled there.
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
	host = canonicalHost(strings.ToLower(host))
	if !hasPath || !strings.ContainsAny(host, ".:") && host != "localhost" {
		return Reference{}, fmt.Errorf("%.100q must name a registry and a repository, as in registry.example/os or docker.io/team/os", name)
	}
	if !isHost(host) {
		return Reference{}, fmt.Errorf("%.100q is not a registry's host[:port]", host)
	}
	named, err := reference.ParseNormalizedNamed(host + "/" + rest)
	switch {
	case errors.Is(err, reference.ErrNameTooLong), err == nil && len(named.Name()) > maxRepositorySize:
		return Reference{}, fmt.Errorf("the repository is longer than the limit of %d characters", maxRepositorySize)
	case err != nil:
		return Reference{}, fmt.Errorf("%.230q must be a repository of lower-case letters and digits, joined by '/', '.', '_' or '-', "+
			"and perhaps a tag of 1 to 128 letters, digits, '_', '.' or '-' that does not begin with '.' or '-'", rest)
	case !pinned:
		named = reference.TagNameOnly(named)
	}
	parsed := Reference{Repository: named.Name(), Digest: digest}
	if tagged, ok := named.(reference.Tagged); ok {
		parsed.Tag = tagged.Tag()
	}
	return parsed, nil
}

// isHost also asks net/url, since the grammar takes any hex digits and colons for an IPv6 address.
func isHost(host string) bool {
	address, err := url.Parse("https://" + host)
	return err == nil && len(address.Port()) <= len("65535") && hostPattern.MatchString(host)
}

func canonicalHost(host string) string {
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return host
}
