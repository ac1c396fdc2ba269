package bootc

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxMessage is the most characters of an error that go into status.
const maxMessage = 600

const (
	outOfSpace = "The host is out of disk space"
	throttled  = "The registry is overloaded"
)

// causes name what bootc's chains of errors bury. The first match wins.
var causes = []struct {
	summary   string
	fragments []string
}{
	{outOfSpace, []string{"Insufficient free space", "min-free-space", "No space left on device"}},
	{"The host's signature policy rejects the image", []string{"signature was required", "rejected by policy"}},
	{"The host does not trust the registry's certificate", []string{"x509:"}},
	{"The registry refused the credentials", []string{
		"invalid username/password", "unauthorized", "authentication required", "denied:", "403 Forbidden",
	}},
	// containers/image words a 429 or a 5xx by the request that met it, and by the response's body.
	{throttled, []string{
		"toomanyrequests", "too many requests", "Too Many Requests", "StatusCode: 429", "error parsing HTTP 429",
		"unexpected HTTP status: 5", "invalid status code from registry 5",
	}},
	{"The registry cannot be reached", []string{"dial tcp", "pinging container registry"}},
	{"The registry does not have the image", []string{"manifest unknown", "name unknown"}},
	{"The image is not built for the host's architecture", []string{"no image found in", "Image has architecture"}},
	{"The image is not a bootc image", []string{"ostree.bootable label"}},
	{"The host already has this image as another deployment", []string{"same fs-verity digest"}},
}

var (
	errorLine     = regexp.MustCompile(`(?m)^(error:|ERROR) `)
	proxyPreamble = regexp.MustCompile(`^.*failed to invoke method \w+: `)
	escapes       = regexp.MustCompile(`\x1b\[[0-9;?]*[ -/]*[@-~]`)
	urlUser       = regexp.MustCompile(`://[^/\s]*@`)
	urlQuery      = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*`) // Redirects to blobs are signed there.
	authorization = regexp.MustCompile(`\b(Bearer|Basic) [\w.~+/-]{8,}=*`)
)

// Explain makes an error from the host fit for status and logs: one short line
// that begins with the cause, and holds no control character and no credential.
// Registries choose part of that text, and may echo one of the secrets.
func Explain(err error, secrets []string) string {
	// Cleaning can both break a secret up and put one together.
	text := hide(oneLine(lastError(hide(err.Error(), secrets))), secrets)
	text = urlUser.ReplaceAllString(text, "://***@")
	text = urlQuery.ReplaceAllString(text, "$1")
	text = authorization.ReplaceAllString(text, "$1 ***")
	return shorten(summaryOf(text) + proxyPreamble.ReplaceAllString(text, ""))
}

// IsOutOfSpace reports whether an error from the host is for want of disk space.
func IsOutOfSpace(err error) bool { return summaryOf(lastError(err.Error())) == outOfSpace+": " }

// IsThrottled reports whether an error from the host is a registry's 429 or 5xx.
func IsThrottled(err error) bool { return summaryOf(lastError(err.Error())) == throttled+": " }

func hide(text string, secrets []string) string {
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, secret := range slices.SortedFunc(slices.Values(secrets), longestFirst) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

// lastError drops the warnings and progress that precede bootc's error.
func lastError(stderr string) string {
	stderr = escapes.ReplaceAllString(stderr, "")
	if starts := errorLine.FindAllStringIndex(stderr, -1); starts != nil {
		return stderr[starts[len(starts)-1][1]:]
	}
	return stderr
}

func summaryOf(text string) string {
	for _, cause := range causes {
		if slices.ContainsFunc(cause.fragments, func(fragment string) bool { return strings.Contains(text, fragment) }) {
			return cause.summary + ": "
		}
	}
	return ""
}

func oneLine(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, " "), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return strings.Join(words, " ")
}

// shorten cuts the middle, since a chain ends with its cause.
func shorten(text string) string {
	runes := []rune(text)
	if len(runes) <= maxMessage {
		return text
	}
	const head = maxMessage / 3
	return string(runes[:head]) + "…" + string(runes[len(runes)-(maxMessage-head-1):])
}
