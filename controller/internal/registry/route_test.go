package registry

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/proxy"
)

// hiddenHost is known only to the tests' proxy. Go never proxies a loopback address.
const hiddenHost = "registry.invalid"

// startProxy tunnels hiddenHost to a registry, for those who give the password.
func startProxy(r *testRegistry, start func(*httptest.Server)) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("u:"+password)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		upstream, err := net.Dial("tcp", r.Listener.Addr().String())
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, upstream) }()
		_, _ = io.Copy(upstream, client)
	}))
	server.Config.ErrorLog, server.TLS = r.Config.ErrorLog, r.TLS
	start(server)
	r.t.Cleanup(server.Close)
	return server
}

func (r *testRegistry) requestThrough(via *httptest.Server, proxyPassword string) Request {
	config, _, err := dockerconfig.Parse(fmt.Appendf(nil, `{"auths":{%q:{"username":"u","password":%q}}}`, hiddenHost, password))
	require.NoError(r.t, err)
	address := strings.Replace(via.URL, "://", "://u:"+proxyPassword+"@", 1)
	return Request{Ref: hiddenHost + "/os:stable", Credentials: config, CABundle: r.ca.CertPEM, Proxy: proxy.Settings{HTTPProxy: address, HTTPSProxy: address}}
}

func (r *testRegistry) host() string { return r.Listener.Addr().String() }

func TestNewProxySettingsAreTriedAtOnce(t *testing.T) {
	r := tlsRegistry(t)
	digest, via := r.push(`"v":1`), startProxy(r, (*httptest.Server).Start)
	resolver := start(t, time.Hour, func() {})
	resolver.SetRequests(map[string]Request{"pool": r.requestThrough(via, password)})
	expect(t, resolver, digest, "")
	resolver.SetRequests(map[string]Request{"pool": r.requestThrough(via, "outdated")})
	assert.NotContains(t, expect(t, resolver, digest, "the proxy answers 407").Problem, "outdated")

	via.Close()
	resolver.SetRequests(map[string]Request{"pool": r.requestThrough(via, password)})
	assert.NotContains(t, expect(t, resolver, digest, "the proxy cannot be reached").Problem, password)
}

func TestOnlyTheRequestsSettingsChooseAProxy(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://environment.invalid")
	for settings, proxied := range map[proxy.Settings]bool{
		{}:                                       false,
		{HTTPProxy: "http://proxy.invalid"}:      false,
		{HTTPSProxy: "http://proxy.invalid"}:     true,
		{HTTPSProxy: "p", NoProxy: "a,.invalid"}: false,
	} {
		via, err := newGuardedTransport(Options{}, Request{Proxy: settings}).proxy(httptest.NewRequest(http.MethodHead, "https://"+hiddenHost, nil).URL)
		require.NoError(t, err)
		assert.Equal(t, proxied, via != nil, settings.Data())
	}
}

func TestAProxyIsVerifiedEvenOnTheWayToAnInsecureRegistry(t *testing.T) {
	r := tlsRegistry(t)
	digest, request := r.push(`"v":1`), r.requestThrough(startProxy(r, (*httptest.Server).StartTLS), password)
	assert.Equal(t, digest, once(t.Context(), request).image.digest)
	request.CABundle = nil
	assert.Contains(t, attempt(t.Context(), Options{InsecureHosts: []string{hiddenHost}}, request, image{}).problem, "the proxy's certificate")
}

func TestOnlyNamedHostsAreInsecure(t *testing.T) {
	plain, unverified := newRegistry(t, (*httptest.Server).Start), tlsRegistry(t)
	for _, test := range []struct {
		named, other *testRegistry
		problem      string
	}{{plain, unverified, "unknown authority"}, {unverified, plain, "registry.insecure"}} {
		try := func(r *testRegistry) answer {
			request := r.request(password)
			request.CABundle = nil
			return attempt(t.Context(), Options{InsecureHosts: []string{test.named.host()}}, request, image{})
		}
		assert.Equal(t, test.named.push(`"v":1`), try(test.named).image.digest)
		assert.Contains(t, try(test.other).problem, test.problem)
	}
}

func TestMirrorsMatchWholeSegments(t *testing.T) {
	mirrors := []Mirror{{"a.test/team", "one.test/a"}, {"A.test", "two.test:5000"}, {"index.docker.io", "hub.test"}, {"a.test/team/os", "three.test/os"}}
	for repository, want := range map[string][]string{
		"a.test/team/os":       {"one.test/a/os", "two.test:5000/team/os", "three.test/os"},
		"a.test/team2/os":      {"two.test:5000/team2/os"},
		"a.test:5000/os":       nil,
		"docker.io/library/os": {"hub.test/library/os"},
	} {
		assert.Equal(t, want, mirrorsOf(repository, mirrors), repository)
	}
}

func TestMirrorsAreAskedInOrderWithTheirOwnCredentials(t *testing.T) {
	source, first, second := tlsRegistry(t), tlsRegistry(t), tlsRegistry(t)
	atSource, atFirst, atSecond := source.push(`"v":0`), first.push(`"v":1`), second.push(`"v":2`)
	options := Options{Mirrors: []Mirror{{source.host(), first.host()}, {source.host(), second.host()}}}
	request := source.request(password)
	request.CABundle = fmt.Append(request.CABundle, string(first.ca.CertPEM), string(second.ca.CertPEM))
	try := func() answer { return attempt(t.Context(), options, request, image{}) }
	own := request.Credentials
	request.Credentials = own.Over(first.request(password).Credentials).Over(second.request(password).Credentials)
	assert.Equal(t, answer{image: image{digest: atSource}}, try(), "only the source knows where a tag stands")

	source.fail(http.NotFound)
	assert.Equal(t, atFirst, try().image.digest)
	first.fail(throttle("90"))
	assert.Equal(t, answer{image: image{digest: atSecond}, mirror: second.host() + "/os", retryAfter: 90 * time.Second}, try())
	withOwn := request
	withOwn.Credentials = own
	assert.NotEmpty(t, attempt(t.Context(), options, withOwn, image{}).problem, "the source's password would open the mirrors, but is not theirs")
	second.fail(http.NotFound)
	assert.Contains(t, try().problem, "at the mirror "+first.host()+"/os, the registry answers 429")
}

func throttle(seconds string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", seconds)
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

func TestRetryAfterOverridesTheInterval(t *testing.T) {
	r := tlsRegistry(t)
	r.fail(throttle("3600"))
	resolver := start(t, time.Millisecond, func() {})
	resolver.SetRequests(map[string]Request{"pool": r.request(password)})
	expect(t, resolver, "", "429")
	time.Sleep(200 * time.Millisecond)
	assert.EqualValues(t, 1, r.heads.Load())
}

func TestAPinnedDigestDoesNotWaitForAHungRegistry(t *testing.T) {
	r := tlsRegistry(t)
	r.fail(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	request := r.request(password)
	request.Ref += "@" + someDigest
	changed := make(chan struct{}, 1)
	resolver := start(t, time.Hour, func() { changed <- struct{}{} })
	resolver.SetRequests(map[string]Request{"pool": request})
	expect(t, resolver, someDigest, "")
	await(t, func() bool { return len(changed) == 1 })
}
