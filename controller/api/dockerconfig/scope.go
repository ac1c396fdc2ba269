package dockerconfig

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	hubHost = "docker.io"
	// hubKey is the one spelling of Docker Hub that every reader accepts.
	hubKey = "https://index.docker.io/v1/"

	// maxKeyLength is twice what a repository's name may have. Matching a key costs
	// the square of its length.
	maxKeyLength = 512
	maxQuotedKey = 100
)

var (
	hostPattern = regexp.MustCompile(`^([-\w*]+(\.[-\w*]+)*\.?|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?$`)
	pathPattern = regexp.MustCompile(`^([-\w.*]+(/[-\w.*]+)*)?$`)
	// unsafeTail is where a mistyped key may begin to hold a password or a token.
	unsafeTail = regexp.MustCompile(`(?s)([?#=\s]|:[0-9]*[^0-9/]).*`)
)

// scope is what an entry covers: host[:port][/path] in lower case, with Docker Hub as docker.io.
type scope string

func newScope(host, path string) scope {
	host = strings.ToLower(host)
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = hubHost
	}
	return scope(join(host, strings.ToLower(path)))
}

func join(host, path string) string { return strings.TrimSuffix(host+"/"+path, "/") }

func (s scope) key() string {
	if s == hubHost {
		return hubKey
	}
	return string(s)
}

// parseKey returns the scope of an auth file's key, and the key's own spelling
// of that scope if its host has upper-case letters.
func parseKey(key string) (s scope, spelling string, err error) {
	if len(key) > maxKeyLength {
		return "", "", fmt.Errorf("the key has %d bytes, and the limit is %d", len(key), maxKeyLength)
	}
	if strings.Contains(key, "@") {
		return "", "", errors.New("the key holds a user name or a digest; it must be host[:port][/path]")
	}
	rest, isURL := cutScheme(strings.TrimSpace(key))
	host, path, _ := strings.Cut(rest, "/")
	onHub := newScope(host, "") == hubHost
	path = strings.ToLower(path)
	if isURL {
		path = urlPath(path)
	} else if path == "v1/" || path == "v2/" {
		path = ""
	}
	path = strings.TrimRight(path, "/")
	if !hostPattern.MatchString(host) || !pathPattern.MatchString(path) {
		return "", "", errors.New("the key is not of the form host[:port][/path]")
	}
	if !onHub && host != strings.ToLower(host) {
		spelling = join(host, path)
	}
	return newScope(host, path), spelling, nil
}

// urlPath is the repository in a URL's path as the kubelet reads it, past the version of the API.
func urlPath(path string) string {
	if version, rest, _ := strings.Cut(path, "/"); version == "v1" || version == "v2" {
		path = rest
	}
	if !pathPattern.MatchString(strings.TrimRight(path, "/")) {
		return ""
	}
	return path
}

func (s scope) host() scope {
	host, _, _ := strings.Cut(string(s), "/")
	return scope(host)
}

func cutScheme(key string) (rest string, found bool) {
	scheme, rest, found := strings.Cut(key, "://")
	if found && (strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "http")) {
		return rest, true
	}
	return key, false
}

// isHubSession reports whether key is one of the two that a browser login adds
// beside Docker Hub's real entry. Their tokens do not open the registry.
func isHubSession(key string) bool {
	return key == hubKey+"access-token" || key == hubKey+"refresh-token"
}

// quoteKey names a key in a message, without any part that could be a credential.
func quoteKey(key string) string {
	key = strings.TrimSpace(key)
	rest, _ := cutScheme(key)
	prefix := key[:len(key)-len(rest)]
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		if strings.ContainsAny(rest[:at], "?#") {
			// The @ may end a login or lie within a query, so neither side is safe.
			return strconv.Quote(prefix + "...@...")
		}
		prefix, rest = prefix+"...@", rest[at+1:]
	}
	if !hostPattern.MatchString(rest) {
		rest = unsafeTail.ReplaceAllString(rest, "...")
	}
	if len(rest) > maxQuotedKey {
		rest = rest[:maxQuotedKey] + "..."
	}
	return strconv.Quote(prefix + rest)
}
