package decide

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
)

// minSecret is the shortest secret that is looked for in messages. Hiding a
// shorter one would garble them, and show where it matched.
const minSecret = 4

type object = map[string]json.RawMessage

// parseAuths does not pass on the errors of encoding/json, which quote their input.
func parseAuths(data []byte) (fields, entries object, err error) {
	if json.Unmarshal(data, &fields) != nil || fields == nil {
		return nil, nil, errors.New("it is not a JSON object")
	}
	if auths := fields["auths"]; auths != nil && json.Unmarshal(auths, &entries) != nil {
		return nil, nil, errors.New(`its "auths" is not a JSON object`)
	}
	if entries == nil {
		entries = object{}
	}
	return fields, entries, nil
}

// Disown takes our entries out of an auth file that someone changed after
// we wrote it, as "podman login --authfile" does. Their changes stay, and entries
// of base that ours had displaced come back. What is no auth file is not ours.
func Disown(changed, written, base []byte) []byte {
	fields, entries, _ := parseAuths(changed)
	_, ours, _ := parseAuths(written)
	_, hosts, _ := parseAuths(base)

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

// SecretsIn returns the passwords and tokens in an auth file, to be kept out of messages.
func SecretsIn(file []byte) []string {
	_, entries, _ := parseAuths(file)
	var secrets []string
	for _, entry := range entries {
		found := secretOf(entry)
		pair, _ := base64.StdEncoding.DecodeString(found.Auth)
		_, password, _ := strings.Cut(string(pair), ":")
		secrets = append(secrets, found.Auth, found.IdentityToken, strings.TrimSpace(password))
	}
	return slices.DeleteFunc(secrets, func(text string) bool { return len(text) < minSecret })
}
