// Package dockerconfig reads registry credentials in the forms that docker,
// podman and kubectl write, and writes them in one form that bootc and the
// kubelet both understand. No error, warning or formatted value holds a credential.
package dockerconfig

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Config is an immutable set of credentials, each for a registry or a path
// within one. The zero value is empty.
type Config struct {
	entries map[scope]entry
	// given has the keys as Parse found them, for messages alone.
	given map[scope]string
}

// Credential signs in to a registry. Formatting or encoding it reveals nothing.
type Credential struct {
	Username      string `json:"-"`
	Password      string `json:"-"`
	IdentityToken string `json:"-"`
}

// entry keeps its secrets behind pointers to strings, which fmt never follows,
// not even where it cannot call Format: in another type's unexported field.
type entry struct {
	login, token *string
	// spellings are the keys with an upper-case host that were given for this
	// scope, sorted. Readers compare hosts exactly, so they are written too.
	spellings []string
}

// writtenEntry is an entry as it is written.
type writtenEntry struct {
	Auth          string `json:"auth"`
	IdentityToken string `json:"identitytoken,omitempty"`
}

// IsZero reports whether c holds no credential.
func (c Config) IsZero() bool { return len(c.entries) == 0 }

// Lookup returns the credential for a repository such as registry.example/team/os,
// given without tag or digest. It chooses as containers/image, and so bootc, does:
// the longest match of whole path segments, with exact ports and no wildcards.
func (c Config) Lookup(repository string) (Credential, bool) {
	host, path, _ := strings.Cut(repository, "/")
	e, ok := c.covering(newScope(host, path))
	if !ok {
		return Credential{}, false
	}
	username, password, _ := strings.Cut(*e.login, ":")
	return Credential{Username: username, Password: password, IdentityToken: *e.token}, true
}

// covering tries the scope, and then each shorter path.
func (c Config) covering(s scope) (entry, bool) {
	for ; s != ""; s = s[:max(strings.LastIndexByte(string(s), '/'), 0)] {
		if e, ok := c.entries[s]; ok {
			return e, true
		}
	}
	return entry{}, false
}

// Marshal returns c as an auth file. Equal Configs give equal bytes.
func (c Config) Marshal() []byte {
	return encode(members{authsField: encode(c.auths())})
}

// size returns the length of what Marshal would, without making it. That can be
// far more than was parsed, since each spelling of a key repeats its credential.
func (c Config) size() int {
	size := len(`{"auths":{}}`)
	for s, e := range c.entries {
		member := len(`"":,`) + len(e.marshal())
		size += member + len(s.key())
		for _, spelling := range e.spellings {
			size += member + len(spelling)
		}
	}
	return size - min(len(c.entries), 1) // The last member has no comma.
}

func (e entry) marshal() []byte {
	return encode(writtenEntry{Auth: base64.StdEncoding.EncodeToString([]byte(*e.login)), IdentityToken: *e.token})
}

func (c Config) auths() members {
	auths := make(members, len(c.entries))
	for s, e := range c.entries {
		written := e.marshal()
		auths[s.key()] = written
		for _, spelling := range e.spellings {
			auths[spelling] = written
		}
	}
	return auths
}

// Format prints the registries that c covers, whatever the verb.
func (c Config) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "credentials for %v", slices.Sorted(maps.Keys(c.entries)))
}

// Format prints a placeholder, whatever the verb.
func (Credential) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "[redacted]") }

// encode marshals a type that holds only strings and JSON already checked, and so cannot fail.
func encode[T writtenEntry | members](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic("dockerconfig: valid JSON could not be encoded")
	}
	return data
}
