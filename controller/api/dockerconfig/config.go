// Package dockerconfig reads registry credentials in the forms that docker,
// podman and kubectl write, and writes them in one form that bootc and the
// kubelet both understand. No error, warning or formatted value holds a credential.
package dockerconfig

import (
	"cmp"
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
	// fromURL means that its key was a URL with a path. The kubelet keeps to that path,
	// but for containers/image it stands for its whole host, unless that has a key of its own.
	fromURL bool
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
		e, ok = c.wholeHosts()[newScope(host, "")]
	}
	if !ok {
		return Credential{}, false
	}
	username, password, _ := strings.Cut(*e.login, ":")
	return Credential{Username: username, Password: password, IdentityToken: *e.token}, true
}

// Scopes returns what each credential is for, as host[:port][/path], in order.
func (c Config) Scopes() []string {
	scopes := make([]string, 0, len(c.entries))
	for s := range c.entries {
		scopes = append(scopes, string(s))
	}
	slices.Sort(scopes)
	return scopes
}

// wholeHosts returns, for each host that has no entry, the first that was given as a URL on it.
func (c Config) wholeHosts() map[scope]entry {
	first := map[scope]scope{}
	for s, e := range c.entries {
		if _, taken := c.entries[s.host()]; e.fromURL && !taken {
			first[s.host()] = min(s, cmp.Or(first[s.host()], s))
		}
	}
	hosts := make(map[scope]entry, len(first))
	for host, s := range first {
		e := entry{login: c.entries[s].login, token: c.entries[s].token}
		for _, spelling := range c.entries[s].spellings {
			e.spellings = append(e.spellings, string(scope(spelling).host()))
		}
		hosts[host] = e
	}
	return hosts
}

// forBootc spells out what its URLs mean to containers/image.
func (c Config) forBootc() Config {
	entries := c.wholeHosts()
	for s, e := range c.entries {
		e.fromURL = false
		entries[s] = e
	}
	return Config{entries: entries}
}

// keys returns those under which an entry is written.
func (e entry) keys(s scope) []string {
	keys := append([]string{s.key()}, e.spellings...)
	for i := range keys {
		if e.fromURL {
			keys[i] = "https://" + keys[i]
		}
	}
	return keys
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
		for _, key := range e.keys(s) {
			size += member + len(key)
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
		for _, key := range e.keys(s) {
			auths[key] = written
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
