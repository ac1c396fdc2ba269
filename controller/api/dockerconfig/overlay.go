package dockerconfig

import (
	"bytes"
	"maps"
	"strings"
)

// Overlay returns the auth file base with c laid over it. For every repository
// that c covers, containers/image then uses c's credential: base loses the entries
// that would be chosen first, under any spelling, and its credential helpers for
// c's registries. All other entries and fields stay, understood or not.
//
// An empty base is an empty file. A base that is no auth file is an error.
func (c Config) Overlay(base []byte) ([]byte, error) {
	if c = c.forBootc(); len(bytes.TrimSpace(base)) == 0 {
		return c.Marshal(), nil
	}
	document, err := decodeDocument(base)
	if err != nil {
		return nil, err
	}
	auths, _, err := document.take(authsField)
	if err != nil {
		return nil, err
	}
	helpers, hasHelpers, err := document.take(helpersField)
	if err != nil {
		return nil, err
	}

	for key := range auths {
		s, _, _ := parseKey(key) // A malformed key has the empty scope, which nothing covers.
		if _, isURL := cutScheme(strings.TrimSpace(key)); isURL {
			s = s.host()
		}
		if _, covered := c.covering(s); covered {
			delete(auths, key)
		}
	}
	maps.Copy(auths, c.auths())
	document[authsField] = encode(auths)

	if hasHelpers {
		c.dropHelpers(helpers)
		document[helpersField] = encode(helpers)
	}
	return encode(document), nil
}

// dropHelpers removes the helpers of c's registries, since a helper is asked in place of the entries.
func (c Config) dropHelpers(helpers members) {
	hosts := map[scope]bool{}
	for s := range c.entries {
		hosts[s.host()] = true
	}
	for key := range helpers {
		if s, _, err := parseKey(key); err == nil && hosts[s] {
			delete(helpers, key)
		}
	}
}
