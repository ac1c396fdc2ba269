package bootc

import (
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestExplain(t *testing.T) {
	const chain = "error: Switching: Switching (ostree): Preparing import: Fetching manifest: failed to invoke method OpenImage: "
	for stderr, want := range map[string]string{
		chain + "invalid username/password\n":                    "The registry refused the credentials: invalid username/password",
		chain + "pinging container registry r: x509: unknown":    "The host does not trust the registry's certificate: pinging container registry r: x509: unknown",
		chain + "pinging container registry r: dial tcp: no":     "The registry cannot be reached: pinging container registry r: dial tcp: no",
		chain + "reading manifest m: manifest unknown":           "The registry does not have the image: reading manifest m: manifest unknown",
		"warning: old\n\x1b[31mERROR\x1b[0m Switching: new\tone": "Switching: new one",
		"error: open /x: permission denied":                      "open /x: permission denied",
		"error: the registry said s3cret\r\nand \u202emore":      "the registry said *** and more",
		"error: proxy http://joe:p@ss@proxy:3128/ failed":        "proxy http://***@proxy:3128/ failed",
		`error: Get "https://cdn/blob?Signature=abc": EOF`:       `Get "https://cdn/blob": EOF`,
		"error: bad header Bearer eyJhbGciOi.abc-d==":            "bad header Bearer ***",
	} {
		assert.Equal(t, want, Explain(errors.New(stderr), []string{"s3c", "s3cret"}))
	}
}

func TestIsThrottled(t *testing.T) {
	for text, want := range map[string]bool{
		"reading manifest 2.0 in r/os: toomanyrequests: Rate exceeded":                        true,
		"reading manifest 2.0 in r/os: too many requests":                                     true,
		`reading manifest 2.0 in r/os: StatusCode: 429, "<html>..."`:                          true,
		"Requesting bearer token: too many requests to registry":                              true,
		"Requesting bearer token: invalid status code from registry 502 (Bad Gateway)":        true,
		"fetching blob: received unexpected HTTP status: 503 Service Unavailable":             true,
		"pinging container registry r: received unexpected HTTP status: 504 Gateway Time-out": true,

		"reading manifest sha256:429503 in r:5000/os: manifest unknown":                false,
		"Requesting bearer token: invalid status code from registry 400 (Bad Request)": false,
		"pinging container registry r: dial tcp 10.0.0.1:503: connection refused":      false,
		"warning: too many requests\nerror: No space left on device":                   false,
	} {
		assert.Equal(t, want, IsThrottled(errors.New(text)), text)
	}
}

func TestExplainKeepsBothEndsOfALongError(t *testing.T) {
	got := Explain(errors.New("start "+strings.Repeat("é", 5000)+" cause"), nil)
	assert.Regexp(t, `^start é+…é+ cause$`, got)
	assert.Equal(t, maxMessage, utf8.RuneCountInString(got))
}

func TestExplainIsAlwaysFitToShow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		noise := rapid.SliceOfN(rapid.Byte(), 0, 800)
		secret := rapid.StringMatching(`[a-z]{8}[ \n"]?[a-z]{8}`).Draw(t, "secret")
		got := Explain(errors.New(string(noise.Draw(t, "before"))+secret+string(noise.Draw(t, "after"))), []string{secret})
		assert.True(t, utf8.ValidString(got))
		assert.LessOrEqual(t, utf8.RuneCountInString(got), maxMessage)
		assert.False(t, strings.ContainsFunc(got, unicode.IsControl))
		assert.NotContains(t, got, secret[:8])
	})
}
