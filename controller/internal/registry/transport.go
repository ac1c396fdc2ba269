package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	_ "golang.org/x/crypto/x509roots/fallback" // The image has no system roots.
	"golang.org/x/net/http/httpproxy"
)

// maxResponseSize is the manifest size that the distribution spec asks registries to accept.
const maxResponseSize = 4 << 20

// guardedTransport carries the requests to one registry, its token service, and
// wherever they redirect. It bounds the answers, and refuses plain HTTP, which
// go-containerregistry tries unasked for private and loopback addresses.
type guardedTransport struct {
	options Options
	roots   *x509.CertPool
	proxy   func(*url.URL) (*url.URL, error)

	mu         sync.Mutex
	transports map[string]*http.Transport // By scheme and host.
	cause      error
	retryAfter time.Duration
}

func newGuardedTransport(options Options, request Request) *guardedTransport {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(request.CABundle)
	rules := httpproxy.Config{HTTPProxy: request.Proxy.HTTPProxy, HTTPSProxy: request.Proxy.HTTPSProxy, NoProxy: request.Proxy.NoProxy}
	return &guardedTransport{options: options, roots: roots, proxy: rules.ProxyFunc(), transports: map[string]*http.Transport{}}
}

// insecure reports whether host[:port] may use plain HTTP or an unverified certificate.
func (o Options) insecure(host string) bool {
	return o.AllowInsecure || slices.ContainsFunc(o.InsecureHosts, func(named string) bool { return strings.EqualFold(named, host) })
}

// transportTo decides anew for each host, so that a redirect takes no exemption along.
func (g *guardedTransport) transportTo(target *url.URL) (*http.Transport, error) {
	if target.Scheme != "https" && !g.options.insecure(target.Host) {
		return nil, errPlainHTTP
	}
	via, err := g.proxy(target)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	origin := target.Scheme + "://" + target.Host
	if g.transports[origin] == nil {
		g.transports[origin] = newTransport(via, g.roots, g.options.insecure(target.Host))
	}
	return g.transports[origin], nil
}

func newTransport(via *url.URL, roots *x509.CertPool, insecure bool) *http.Transport {
	transport := &http.Transport{
		Proxy:                  http.ProxyURL(via),
		OnProxyConnectResponse: checkTunnel,
		TLSClientConfig:        &tls.Config{RootCAs: roots, InsecureSkipVerify: insecure},
		TLSHandshakeTimeout:    askTimeout,
		MaxResponseHeaderBytes: 1 << 20,
	}
	if via != nil && via.Scheme == "https" {
		// The proxy gets a password, so it is verified even on the way to an insecure registry.
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: askTimeout}, Config: &tls.Config{RootCAs: roots}}
		transport.DialTLSContext = dialer.DialContext
	}
	return transport
}

func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode != http.StatusOK {
		return proxyRefusalError(response.StatusCode)
	}
	return nil
}

func (g *guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := g.transportTo(request.URL)
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		// An insecure host is tried with both schemes, and one of them is bound to fail.
		if !g.options.insecure(request.URL.Host) || proxyCause(err) != "" {
			g.cause = err
		}
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		g.retryAfter = max(g.retryAfter, parseRetryAfter(response.Header.Get("Retry-After"), time.Now()))
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxResponseSize)
	return response, nil
}

// finish closes the connections, and returns what go-containerregistry's errors lose:
// how long the registry asked to be left alone, and why a connection failed.
func (g *guardedTransport) finish() (retryAfter time.Duration, cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, transport := range g.transports {
		transport.CloseIdleConnections()
	}
	return g.retryAfter, g.cause
}

// parseRetryAfter reads seconds or a date. Anything else is no wait.
func parseRetryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(date.Sub(now), 0)
	}
	return 0
}
