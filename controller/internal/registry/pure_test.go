package registry

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var someDigest = "sha256:" + strings.Repeat("a", 64)

func TestParseReference(t *testing.T) {
	for ref, want := range map[string]Reference{
		"r.example/os":                  {"r.example/os", "latest", ""},
		"R.example:5000/a/b:V1":         {"r.example:5000/a/b", "V1", ""},
		"localhost/os@" + someDigest:    {"localhost/os", "", someDigest},
		"[::1]:5000/os:v@" + someDigest: {"[::1]:5000/os", "v", someDigest},
		"Registry-1.docker.io/os":       {"docker.io/library/os", "latest", ""},
		"index.docker.io/os:v":          {"docker.io/library/os", "v", ""},
	} {
		got, err := ParseReference(ref)
		require.NoError(t, err, ref)
		assert.Equal(t, want, got)
	}
	for ref, want := range map[string]string{
		"": "must name a registry", "os:v": "must name a registry", "team/os": "must name a registry",
		"docker://r.example/os": "no scheme", "r.example/OS": "lower-case", "r.example/a//b": "lower-case",
		"r.example/os:": "tag", "r.example:x/os": "host[:port]", "r.example/os@sha256:ab": "64",
		"u:hunter2@r.example/os": "after @", "r.example/" + strings.Repeat("a", 250): "limit",
		"r.example/" + strings.Repeat("a", 256): "limit", "a_b.example/os": "host[:port]", "r.example:123456/os": "host[:port]",
	} {
		_, err := ParseReference(ref)
		require.ErrorContains(t, err, want, ref)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestNewInputsBeatTheTimer(t *testing.T) {
	now := time.Now()
	last := history{tried: true, next: now.Add(time.Minute)}
	for want, in := range map[string]inputs{
		"": {}, "new reference": {question: question{ref: "x"}}, "refresh requested": {refresh: "x"}, "new credentials": {question: question{credentialsHash: "x"}},
		"new CA bundle": {question: question{caHash: "x"}}, "new proxy settings": {question: question{proxyHash: "x"}},
	} {
		assert.Equal(t, want, due(in, last, now))
	}
	assert.Equal(t, "timer", due(inputs{}, last, last.next))
	assert.Equal(t, "new reference", due(inputs{}, history{}, now))
	assert.Empty(t, due(inputs{}, history{tried: true}, now))
}

func TestPause(t *testing.T) {
	const interval = 5 * time.Minute
	assert.Equal(t, interval, pause(interval, 0, 0, 0))
	assert.Equal(t, 330*time.Second, pause(interval, 0, 0, 1))
	assert.Equal(t, 8*time.Second, pause(interval, 3, 0, 0))
	assert.Equal(t, interval, pause(interval, 1000, 0, 0))
	assert.Equal(t, 10*time.Minute, pause(interval, 1, 10*time.Minute, 0))
	assert.Equal(t, time.Hour, pause(interval, 1, 99*time.Hour, 0))
}

func TestParseRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{"7": 7 * time.Second, "Tue, 01 Jan 2030 00:01:00 GMT": time.Minute, "-1": 0, "": 0} {
		assert.Equal(t, want, parseRetryAfter(header, now), header)
	}
}
