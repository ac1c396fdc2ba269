package bootcauth

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"path/filepath"
	"strings"
)

// minSecret is the shortest secret that is looked for in messages. Hiding a
// shorter one would garble them, and show where it matched.
const minSecret = 4

type object = map[string]json.RawMessage

// Disown takes our entries out of an auth file that someone changed after
// we wrote it, as "podman login --authfile" does. Their changes stay, and entries
// of base that ours had displaced come back. What is no auth file is not ours.
func Disown(changed, written, base []byte) []byte {
	fields, entries := split(changed)
	_, ours := split(written)
	_, hosts := split(base)

	before := len(entries)
	maps.DeleteFunc(entries, func(key string, entry json.RawMessage) bool {
		return sameSecret(entry, ours[key]) && !sameSecret(entry, hosts[key])
	})
	if len(entries) == before {
		return changed
	}
	for key, entry := range hosts {
		if entries[key] == nil && !sameSecret(entry, ours[key]) {
			entries[key] = entry
		}
	}
	fields["auths"], _ = json.Marshal(entries) // Both were parsed from JSON, so they encode.
	result, _ := json.Marshal(fields)
	return result
}

// split returns an auth file's top-level fields and its entries, or nil for either.
func split(file []byte) (fields, entries object) {
	if json.Unmarshal(file, &fields) != nil || json.Unmarshal(fields["auths"], &entries) != nil {
		return nil, nil
	}
	return fields, entries
}

// secret is the part of an entry that signs in. Tools that rewrite a file keep
// it, though not the entry's bytes.
type secret struct {
	Auth          string `json:"auth"`
	IdentityToken string `json:"identitytoken"`
}

func secretOf(entry json.RawMessage) secret {
	var s secret
	_ = json.Unmarshal(entry, &s) // An odd entry has what could be read.
	return s
}

func sameSecret(a, b json.RawMessage) bool { return a != nil && b != nil && secretOf(a) == secretOf(b) }

// Secrets returns the passwords and tokens in AuthFile, to be kept out of messages.
func (s *Store) Secrets() []string {
	file, _ := s.Files.Read(filepath.Join(s.Root, AuthFile)) // What we cannot read, we did not write.
	_, entries := split(file)
	var secrets []string
	for _, entry := range entries {
		found := secretOf(entry)
		pair, _ := base64.StdEncoding.DecodeString(found.Auth)
		_, password, _ := strings.Cut(string(pair), ":")
		for _, text := range []string{found.Auth, found.IdentityToken, strings.TrimSpace(password)} {
			if len(text) >= minSecret {
				secrets = append(secrets, text)
			}
		}
	}
	return secrets
}
