package dockerconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const maxWarnings = 10

// tokenUser replaces a missing user name: containers/image uses an identity
// token only beside a login.
const tokenUser = "<token>"

// givenEntry is an entry in any of the forms that tools write.
type givenEntry struct {
	Auth          string `json:"auth"`
	Username      string `json:"username"`
	Password      string `json:"password"`
	IdentityToken string `json:"identitytoken"`
}

// Parse reads a config.json, auth.json or legacy .dockercfg. The warnings name
// what was dropped or may not work. A file with a broken entry, or with no
// credential, is an error. Credential helpers are never kept or run.
func Parse(data []byte) (config Config, warnings []string, err error) {
	return ParseWithin(data, MaxSize)
}

// ParseWithin is Parse for credentials that may take at most limit bytes in Marshal's form.
func ParseWithin(data []byte, limit int) (config Config, warnings []string, err error) {
	document, err := decodeDocument(data)
	if err != nil {
		return Config{}, nil, err
	}
	auths, wrapped, err := document.take(authsField)
	if err != nil {
		return Config{}, nil, err
	}
	if !wrapped {
		auths = legacyEntries(document)
	}
	p := parser{Config: Config{entries: map[scope]entry{}, given: map[scope]string{}}}
	for _, key := range byPrecedence(auths.names()) {
		if err := p.add(key, auths[key]); err != nil {
			return Config{}, nil, fmt.Errorf("entry %s: %w", quoteKey(key), err)
		}
	}
	if len(p.entries) == 0 {
		return Config{}, nil, explainEmpty(document)
	}
	if size := p.size(); size > limit {
		return Config{}, nil, fmt.Errorf("the credentials take %d bytes in canonical form, and the limit for one Secret is %d", size, limit)
	}
	return p.Config, capWarnings(p.warnings), nil
}

func capWarnings(warnings []string) []string {
	if extra := len(warnings) - maxWarnings; extra > 0 {
		return append(warnings[:maxWarnings], fmt.Sprintf("and %d more warnings", extra))
	}
	return warnings
}

// legacyEntries picks the members of a file without "auths" that hold a login.
func legacyEntries(document members) members {
	entries := maps.Clone(document)
	maps.DeleteFunc(entries, func(_ string, raw json.RawMessage) bool {
		var given givenEntry
		return json.Unmarshal(raw, &given) != nil || given == givenEntry{}
	})
	return entries
}

func explainEmpty(document members) error {
	if document[storeField] != nil || document[helpersField] != nil {
		return errors.New("the file holds no credentials: they are in a credential helper (credsStore or credHelpers), " +
			"which nodes cannot run; use kubectl create secret docker-registry with a user name and password")
	}
	return errors.New(`the file holds no credentials: no entry under "auths" has "auth", or "username" and "password"`)
}

// byPrecedence puts the keys that containers/image matches exactly before their aliases.
func byPrecedence(keys []string) []string {
	var exact, aliases []string
	for _, key := range keys {
		if s, _, _ := parseKey(key); string(s) == key {
			exact = append(exact, key)
		} else {
			aliases = append(aliases, key)
		}
	}
	return append(exact, aliases...)
}

type parser struct {
	Config
	warnings []string
}

func (p *parser) warn(key, text string) {
	p.warnings = append(p.warnings, "entry "+quoteKey(key)+" "+text)
}

func (p *parser) add(key string, raw json.RawMessage) error {
	if isHubSession(key) {
		return nil
	}
	var given givenEntry
	if json.Unmarshal(raw, &given) != nil {
		return errors.New(`it is not an object whose "auth", "username", "password" and "identitytoken" are strings`)
	}
	login, err := given.login()
	if err != nil {
		return err
	}
	if login == ":" {
		p.warn(key, "holds no login and is dropped")
		return nil
	}
	s, spelling, err := parseKey(key)
	if err != nil {
		return err
	}
	e, taken := p.entries[s]
	switch {
	case !taken:
		e = entry{login: new(login), token: new(given.IdentityToken)}
		p.given[s] = key
		p.advise(key, s, e)
	case *e.login != login || *e.token != given.IdentityToken:
		p.warn(key, "is dropped: another entry for "+quoteKey(string(s))+" takes precedence")
	}
	if _, isURL := cutScheme(strings.TrimSpace(key)); isURL && s != s.host() && *e.login == login {
		e.fromURL = true
	}
	if i, known := slices.BinarySearch(e.spellings, spelling); spelling != "" && !known {
		e.spellings = slices.Insert(e.spellings, i, spelling)
	}
	p.entries[s] = e
	return nil
}

// advise warns of entries that are kept, but seldom do what their author meant.
func (p *parser) advise(key string, s scope, e entry) {
	username, password, _ := strings.Cut(*e.login, ":")
	switch {
	case *e.token != "":
		p.warn(key, "has an identity token, which bootc can use but the kubelet cannot")
	case username == "" || password == "":
		p.warn(key, "has an empty user name or password")
	case strings.Contains(*e.login, string(unicode.ReplacementChar)):
		// encoding/json puts that in place of each byte that it cannot read.
		p.warn(key, "has a user name or password with a character that is not UTF-8; save the file as UTF-8")
	case strings.HasPrefix(password, "{") && json.Valid([]byte(password)):
		// A service account's key file, in which white space does no harm.
	case strings.HasSuffix(password, "\n"):
		p.warn(key, "has a password that ends in a newline; if echo added it, use printf instead")
	case hasStrayCharacters(username) || hasStrayCharacters(password):
		p.warn(key, "has a user name or password with a control character, or a space at one end")
	}
	if strings.Contains(string(s), "*") {
		p.warn(key, "has a wildcard, which bootc does not match; name the registry in full")
	}
}

func hasStrayCharacters(text string) bool {
	return text != strings.TrimSpace(text) || strings.ContainsFunc(text, unicode.IsControl)
}

// login returns username:password.
func (g givenEntry) login() (string, error) {
	username, password := g.Username, g.Password
	if strings.TrimSpace(g.Auth) != "" {
		decoded, ok := decodeBase64(g.Auth)
		if !ok {
			return "", errors.New(`"auth" is not base64`)
		}
		if username, password, ok = strings.Cut(decoded, ":"); !ok {
			return "", errors.New(`"auth" has no colon; it must be the base64 of username:password`)
		}
	}
	if strings.Contains(username, ":") {
		return "", errors.New(`"username" has a colon, which no registry login can carry`)
	}
	if g.IdentityToken != "" {
		username = cmp.Or(username, tokenUser)
	}
	return username + ":" + password, nil
}
