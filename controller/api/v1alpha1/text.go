package v1alpha1

import (
	"strings"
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
