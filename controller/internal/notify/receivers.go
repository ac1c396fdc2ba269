package notify

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxReceivers bounds the processes that may be sending at once.
const MaxReceivers = 8

// Schemes are those of the URLs that a Secret may have. The first two are plain webhooks.
var Schemes = []string{"https", "http", "discord", "matrix", "ntfy", "slack", "smtp", "teams"}

// Receiver is one URL. Only its Name may be shown.
type Receiver struct {
	// Name is its key in the Secret, with its number there if the key has several.
	Name string
	url  string
}

// Format prints the name, whatever the verb.
func (r Receiver) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, r.Name) }

// ParseReceivers reads a Secret whose keys each have a URL on each line. Its errors quote no URL.
func ParseReceivers(data map[string][]byte) (receivers []Receiver, _ error) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		urls, err := urlsIn(data[key])
		if err != nil {
			return nil, fmt.Errorf("key %s: %w", key, err)
		}
		for i, address := range urls {
			receiver := Receiver{key, address}
			if len(urls) > 1 {
				receiver.Name = fmt.Sprint(key, "#", i+1)
			}
			if !slices.ContainsFunc(receivers, func(other Receiver) bool { return other.url == address }) {
				receivers = append(receivers, receiver)
			}
			if len(receivers) > MaxReceivers {
				return nil, fmt.Errorf("it has more than %d URLs, which is the limit", MaxReceivers)
			}
		}
	}
	if len(receivers) == 0 {
		return nil, errors.New("it has no URL")
	}
	return receivers, nil
}

func urlsIn(file []byte) (urls []string, _ error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), file)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(text)), "\n") {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		parsed, err := url.Parse(line)
		if err != nil || !slices.Contains(Schemes, parsed.Scheme) || parsed.Host == "" || len(strings.Fields(line)) > 1 || strings.ContainsRune(line, utf8.RuneError) {
			return nil, fmt.Errorf("line %d must be one URL, with no quotes or spaces, that begins with one of %s://", i+1, strings.Join(Schemes, "://, "))
		}
		urls = append(urls, line)
	}
	return urls, nil
}
