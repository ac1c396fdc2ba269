package registry

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/tests/framework/fixtures/pki"
)

const password = "hunter2"

// testRegistry is a registry behind a password and a private CA.
type testRegistry struct {
	*httptest.Server
	t           *testing.T
	store       http.Handler
	ca          *pki.CA
	bearer      atomic.Bool
	heads, gets atomic.Int64
	// fault, if set, answers for manifests.
	fault atomic.Pointer[http.HandlerFunc]
}

func newRegistry(t *testing.T, start func(*httptest.Server)) *testRegistry {
	quiet := log.New(io.Discard, "", 0)
	ca, err := pki.NewCA("test")
	require.NoError(t, err)
	pair, err := ca.Server("127.0.0.1", hiddenHost)
	require.NoError(t, err)
	r := &testRegistry{t: t, ca: ca, store: registry.New(registry.Logger(quiet))}
	r.Server = httptest.NewUnstartedServer(r)
	r.Config.ErrorLog, r.TLS = quiet, &tls.Config{Certificates: []tls.Certificate{pair.TLS()}}
	start(r.Server)
	t.Cleanup(r.Close)
	return r
}

func tlsRegistry(t *testing.T) *testRegistry { return newRegistry(t, (*httptest.Server).StartTLS) }

func (r *testRegistry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	_, given, _ := request.BasicAuth()
	if given != password && request.Header.Get("Authorization") != "Bearer granted" {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		if r.bearer.Load() {
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+request.Host+`/token"`)
		}
		http.Error(w, "refused: "+given, http.StatusUnauthorized)
		return
	}
	switch {
	case request.URL.Path == "/token":
		fmt.Fprint(w, `{"token":"granted"}`)
		return
	case request.Method == http.MethodHead:
		r.heads.Add(1)
	default:
		r.gets.Add(1)
	}
	if fault := r.fault.Load(); fault != nil {
		(*fault)(w, request)
		return
	}
	r.store.ServeHTTP(w, request)
}

func (r *testRegistry) fail(fault http.HandlerFunc) { r.fault.Store(&fault) }

// push puts a manifest behind the tag, and returns its digest.
func (r *testRegistry) push(fields string) string {
	response := httptest.NewRecorder()
	r.store.ServeHTTP(response, httptest.NewRequest(http.MethodPut, "/v2/os/manifests/stable", strings.NewReader(`{"schemaVersion":2,`+fields+`}`)))
	require.Equal(r.t, http.StatusCreated, response.Code)
	return response.Header().Get("Docker-Content-Digest")
}

func (r *testRegistry) request(password string) Request {
	host := r.Listener.Addr().String()
	config, _, err := dockerconfig.Parse(fmt.Appendf(nil, `{"auths":{%q:{"username":"u","password":%q}}}`, host, password))
	require.NoError(r.t, err)
	return Request{Ref: host + "/os:stable", Credentials: config, CredentialsHash: password, CABundle: r.ca.CertPEM, CAHash: "ca"}
}

func start(t *testing.T, interval time.Duration, changed func()) *Resolver {
	resolver := New(logr.Discard(), Options{Interval: interval}, changed)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, resolver.Start(t.Context())) })
	t.Cleanup(running.Wait)
	return resolver
}

func expect(t *testing.T, resolver *Resolver, digest, problem string) (result Result) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var ok bool
		result, ok = resolver.Result("pool")
		assert.True(c, ok)
		assert.Equal(c, digest, result.Digest)
		assert.Contains(c, result.Problem, problem)
		assert.Equal(c, problem == "", result.Problem == "", result.Problem)
	}, time.Minute, 5*time.Millisecond)
	return result
}

func await(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 5*time.Millisecond)
}

func once(ctx context.Context, request Request) answer {
	return attempt(ctx, Options{}, request, image{})
}

func TestPollsUseHeadAndKeepTheLastGoodDigest(t *testing.T) {
	r := tlsRegistry(t)
	first := r.push(`"v":1`)
	var changes atomic.Int64
	resolver := start(t, 20*time.Millisecond, func() { changes.Add(1) })
	resolver.SetRequests(map[string]Request{"pool": r.request(password)})
	expect(t, resolver, first, "")
	await(t, func() bool { return r.heads.Load() > 3 })
	assert.EqualValues(t, 1, r.gets.Load())
	assert.EqualValues(t, 2, changes.Load(), "the answer, and that it is confirmed")

	second := r.push(`"v":2`)
	expect(t, resolver, second, "")
	r.Close()
	expect(t, resolver, second, "refuses the connection")
}

func TestNewInputsAreAnsweredAtOnce(t *testing.T) {
	r := tlsRegistry(t)
	r.bearer.Store(true)
	first := r.push(`"v":1`)
	resolver := start(t, time.Hour, func() {})
	request := r.request("wrong")
	resolver.SetRequests(map[string]Request{"pool": request})
	expect(t, resolver, "", "credentials are wrong")
	request = r.request(password)
	resolver.SetRequests(map[string]Request{"pool": request})
	expect(t, resolver, first, "")

	second := r.push(`"v":2`)
	request.Refresh = "now"
	resolver.SetRequests(map[string]Request{"pool": request})
	assert.Equal(t, "now", expect(t, resolver, second, "").Refresh)

	request.Ref += "-missing"
	resolver.SetRequests(map[string]Request{"pool": request})
	expect(t, resolver, "", "no such repository or tag")
	resolver.SetRequests(nil)
	_, ok := resolver.Result("pool")
	assert.False(t, ok)
}

func TestAHungRegistryHoldsUpNeitherOtherPoolsNorANewRef(t *testing.T) {
	hung, r := tlsRegistry(t), tlsRegistry(t)
	hung.fail(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	digest := r.push(`"v":1`)
	resolver := start(t, time.Hour, func() {})
	resolver.SetRequests(map[string]Request{"slow": hung.request(password), "pool": hung.request(password)})
	await(t, func() bool { return hung.heads.Load() == 1 })
	resolver.SetRequests(map[string]Request{"slow": hung.request(password), "pool": r.request(password)})
	expect(t, resolver, digest, "")
	_, ok := resolver.Result("slow")
	assert.False(t, ok)
}

func TestASilentRegistryTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A socket would stop synctest's clock, so this registry is at the end of a pipe.
		via := newGuardedTransport(Options{}, Request{})
		via.transports["https://"+hiddenHost] = &http.Transport{DialTLSContext: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, server) }()
			return client, nil
		}}
		began := time.Now()
		answer := ask(t.Context(), askTimeout, via, Request{}, Reference{Repository: hiddenHost + "/os", Tag: "stable"}, image{})
		assert.Equal(t, "the registry does not answer in time", answer.problem)
		assert.Equal(t, 30*time.Second, time.Since(began))
	})
}

func TestARefusedTokenServiceIsExplained(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Bearer service="names no realm"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	request := Request{Ref: server.Listener.Addr().String() + "/os"}
	assert.Contains(t, attempt(t.Context(), Options{AllowInsecure: true}, request, image{}).problem, "a token service (its realm) must")
}

func TestAPinnedIndexIsAResultBeforeItsPlatformsAreKnown(t *testing.T) {
	r := tlsRegistry(t)
	digest := func(i int) string { return fmt.Sprintf("sha256:%064d", i) }
	var manifests []string
	for i, platform := range [][2]string{{"linux", "amd64"}, {"linux", "amd64"}, {"linux", "arm64"}, {"unknown", "unknown"}, {"windows", "amd64"}} {
		manifests = append(manifests, fmt.Sprintf(`{"digest":%q,"platform":{"os":%q,"architecture":%q,"variant":"v%d"}}`, digest(i), platform[0], platform[1], i))
	}
	index := r.push(`"manifests":[` + strings.Join(manifests, ",") + `]`)
	r.fail(http.NotFound)
	request := r.request(password)
	request.Ref += "@" + index
	resolver := start(t, 20*time.Millisecond, func() {})
	resolver.SetRequests(map[string]Request{"pool": request})
	assert.Empty(t, expect(t, resolver, index, "").Platforms)

	r.fault.Store(nil)
	await(t, func() bool { result, _ := resolver.Result("pool"); return result.Platforms != nil })
	assert.Equal(t, []v1alpha1.PlatformDigest{
		{Architecture: "amd64", Digest: digest(0)}, {Architecture: "amd64", Digest: digest(1)}, {Architecture: "arm64", Digest: digest(2)},
	}, expect(t, resolver, index, "").Platforms)
	gets := r.gets.Load()
	time.Sleep(200 * time.Millisecond)
	assert.Equal(t, gets, r.gets.Load())
}

func TestPlainHTTPAndUnknownAuthoritiesNeedTheFlag(t *testing.T) {
	for problem, r := range map[string]*testRegistry{"--allow-insecure-registry": newRegistry(t, (*httptest.Server).Start), "trustedCA": tlsRegistry(t)} {
		digest, request := r.push(`"v":1`), r.request(password)
		request.CABundle = nil
		assert.Contains(t, once(t.Context(), request).problem, problem)
		assert.Zero(t, r.heads.Load())
		assert.Equal(t, digest, attempt(t.Context(), Options{AllowInsecure: true}, request, image{}).image.digest)
	}
}

func TestBadAnswersGiveStableProblemsThatQuoteNothing(t *testing.T) {
	r, plain := tlsRegistry(t), newRegistry(t, (*httptest.Server).Start)
	serve := func(code int, body, header, value string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(header, value)
			w.WriteHeader(code)
			fmt.Fprint(w, body)
		}
	}
	for want, fault := range map[string]http.HandlerFunc{
		"the registry answers 500 Internal Server Error": serve(500, password+"\x1b[2J", "X-Note", ""),
		"the registry's answer is larger than 4 MiB":     serve(200, strings.Repeat(" ", maxResponseSize+1), "X-Note", ""),
		"the connection to the registry fails":           func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		errNotManifest.Error():                           serve(200, "<html>", "X-Note", ""),
		errWrongDigest.Error():                           serve(200, `{"schemaVersion":2}`, "Docker-Content-Digest", someDigest),
		errPlainHTTP.Error():                             serve(307, "", "Location", plain.URL),
	} {
		r.fail(fault)
		request := r.request(password)
		assert.Equal(t, "cannot resolve "+request.Ref+": "+want, once(t.Context(), request).problem)
	}
	r.fail(serve(429, "", "Retry-After", "90"))
	assert.Equal(t, 90*time.Second, once(t.Context(), r.request(password)).retryAfter)

	anonymous := r.request(password)
	anonymous.Credentials = dockerconfig.Config{}
	assert.Contains(t, once(t.Context(), anonymous).problem, "set pullSecretRef")
}

func TestPoolsWithOneReferenceAndLoginShareEachPoll(t *testing.T) {
	r := tlsRegistry(t)
	first := r.push(`"v":1`)
	resolver, requests := start(t, time.Hour, func() {}), map[string]Request{"pool": r.request("wrong")}
	allHave := func(digest string) {
		for name := range requests {
			await(t, func() bool { result, _ := resolver.Result(name); return result.Digest == digest || name == "pool" })
		}
	}
	began := time.Now()
	for i := range 500 {
		requests[strconv.Itoa(i)] = r.request(password)
		resolver.SetRequests(requests)
	}
	allHave(first)
	expect(t, resolver, "", "401")
	assert.LessOrEqual(t, r.heads.Load(), 1+int64(time.Since(began)/newcomerPace), "they came one by one")

	before, second, refreshed := r.heads.Load(), r.push(`"v":2`), r.request(password)
	refreshed.Refresh = "now"
	requests["7"] = refreshed
	resolver.SetRequests(requests)
	allHave(second)
	assert.Equal(t, before+1, r.heads.Load())
	expect(t, resolver, "", "401")
}

func TestPoolsShareAnInspection(t *testing.T) {
	r := tlsRegistry(t)
	digest, inspector := r.push(`"v":1`), NewInspector(Options{Interval: time.Hour}, nil, func() {})
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, inspector.Start(t.Context())) })
	t.Cleanup(running.Wait)
	requests := map[string]Request{"a": r.request(password), "b": r.request(password)}

	inspector.Set([]plan.Inspection{{Pool: "a", Digest: digest, Watch: true}, {Pool: "b", Digest: digest, Watch: true}}, requests)
	await(t, func() bool { return inspector.Findings("a")[digest].Missing != nil })
	inspector.Set([]plan.Inspection{{Pool: "b", Digest: digest, Watch: true}}, requests)
	assert.Equal(t, new(false), inspector.Findings("b")[digest].Missing)
	assert.EqualValues(t, 1, r.heads.Load()+r.gets.Load())
}
