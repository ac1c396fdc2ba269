package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// FromEnvironment reads the three variables, each in upper case or else in lower.
func FromEnvironment(getenv func(string) string) Settings {
	get := func(key string) string {
		return cmp.Or(strings.TrimSpace(getenv(key)), strings.TrimSpace(getenv(strings.ToLower(key))))
	}
	return Settings{get(HTTPProxyKey), get(HTTPSProxyKey), get(NoProxyKey)}
}

// Checked returns the settings with a scheme on each URL, or an error that quotes
// no value. Go and bootc would both ignore a bad URL, and bypass the proxy.
func (s Settings) Checked() (checked Settings, err error) {
	if checked.HTTPProxy, err = checkURL(s.HTTPProxy); err != nil {
		return Settings{}, fmt.Errorf("%s %w", HTTPProxyKey, err)
	}
	if checked.HTTPSProxy, err = checkURL(s.HTTPSProxy); err != nil {
		return Settings{}, fmt.Errorf("%s %w", HTTPSProxyKey, err)
	}
	if strings.ContainsFunc(s.NoProxy, isUnprintable) {
		return Settings{}, fmt.Errorf("%s must be one line of printable ASCII, with commas between its entries", NoProxyKey)
	}
	checked.NoProxy = s.NoProxy
	return checked, nil
}

func checkURL(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	parsed, err := url.Parse(text)
	switch {
	// A path, query or fragment is most likely the rest of a password.
	case err != nil, strings.ContainsFunc(text, isUnprintable), strings.ContainsAny(text, " ?#"),
		parsed.Path != "" && parsed.Path != "/", parsed.Hostname() == "", !hasUsablePort(parsed):
		return "", errors.New("is not of the form http://[user:password@]host[:port]; special characters in a password must be percent-encoded")
	case !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, parsed.Scheme):
		return "", errors.New("must have the scheme http, https, socks5 or socks5h")
	}
	return text, nil
}

func hasUsablePort(u *url.URL) bool {
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return err == nil && port > 0 || u.Port() == "" && !strings.HasSuffix(u.Host, ":")
}

func isUnprintable(r rune) bool { return r > unicode.MaxASCII || !unicode.IsPrint(r) }
