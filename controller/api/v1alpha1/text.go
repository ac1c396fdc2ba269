package v1alpha1

import (
	"strings"
	"time"
	"unicode"
)

// The most characters in the API's strings.
const (
	// MaxWord is for a name, a version or an ID.
	MaxWord = 256
	// MaxLine is for a message or an image's reference.
	MaxLine = 1024
)

// Fit makes text from elsewhere fit a field of so many characters. The result stays on
// one line, and cannot steer a terminal.
func Fit(text string, limit int) string {
	var fitted strings.Builder
	for i, r := range text {
		if limit--; limit == 0 && len(text) > i+len(string(r)) {
			return fitted.String() + "…"
		}
		if !unicode.IsPrint(r) {
			r = ' '
		}
		fitted.WriteRune(r)
	}
	return fitted.String()
}

// parseTime takes only a time that a status can hold, and cuts it to whole seconds.
func parseTime(text string) (_ time.Time, readable bool) {
	parsed, err := time.Parse(time.RFC3339, text)
	return parsed.Truncate(time.Second), err == nil && parsed.UTC().Year() >= 1 && parsed.UTC().Year() <= 9999
}
