package fakebootc

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// authEntry has no username or password, since containers/image ignores them.
type authEntry struct {
	Auth          string `json:"auth"`
	IdentityToken string `json:"identitytoken"`
}

// lookUpCredentials shares no code with Bootlace's own matcher, which it is there to test.
func lookUpCredentials(request PullRequest, repository name.Repository) (authn.Authenticator, error) {
	if request.AuthFile == "" {
		return authn.Anonymous, nil
	}
	file, err := readJSON[struct{ Auths map[string]authEntry }](Dir(request.Root), request.AuthFile)
	if err != nil {
		return nil, err
	}
	entry := matchEntry(file.Auths, repository)
	decoded, err := base64.StdEncoding.DecodeString(entry.Auth)
	if err != nil {
		return nil, fmt.Errorf("decoding the entry for %s: %w", repository, err)
	}
	username, password, found := strings.Cut(string(decoded), ":")
	if !found {
		return authn.Anonymous, nil
	}
	return authn.FromConfig(authn.AuthConfig{Username: username, Password: password, IdentityToken: entry.IdentityToken}), nil
}

// matchEntry tries the repository, its parents and its host, and then the keys
// that are URLs, which stand for their whole host.
func matchEntry(entries map[string]authEntry, repository name.Repository) authEntry {
	for key := repository.Name(); key != "."; key = path.Dir(key) {
		if entry, found := entries[key]; found {
			return entry
		}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		for _, scheme := range []string{"https://", "http://"} {
			if rest, isURL := strings.CutPrefix(key, scheme); isURL && strings.HasPrefix(rest+"/", repository.RegistryStr()+"/") {
				return entries[key]
			}
		}
	}
	return authEntry{}
}
