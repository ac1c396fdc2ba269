//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"bootlace/tests/framework/lab/labinit"
)

const proxyUser = "egress"

// Proxy is one tinyproxy on the lab's network. It wants a password, and knows
// OSRegistry by its own name and by HookHost.
type Proxy struct {
	Password string

	name string
	port int
	dir  labinit.Dir
}

func newProxy(dir labinit.Dir, number int) *Proxy {
	return &Proxy{Password: rand.Text(), name: fmt.Sprintf("proxy-%d", number), port: 3127 + number, dir: dir}
}

// URL is how nodes and pods reach the proxy. It holds the password.
func (p *Proxy) URL() string {
	return fmt.Sprintf("http://%s:%s@%s.%s:%d", proxyUser, p.Password, p.name, labinit.Domain, p.port)
}

// service writes the proxy's configuration, and returns its program.
func (p *Proxy) service() (labinit.Service, error) {
	file := p.dir.Path("proxies", p.name+".conf")
	config := fmt.Sprintf("Listen %s\nPort %d\nLogLevel Connect\nBasicAuth %s %s\n", labinit.Gateway, p.port, proxyUser, p.Password)
	return labinit.Service{Name: p.name, Command: []string{"tinyproxy", "-d", "-c", file}}, writeFile(file, []byte(config), 0o600)
}

// ProxyRequest is a line of a proxy's log. Client is the address of a node or a
// pod, and Target the host and port, or the URL, that it asked for.
type ProxyRequest struct{ Client, Target string }

var (
	proxyConnect = regexp.MustCompile(`Connect \(file descriptor (\d+)\): (\S+)`)
	proxyRequest = regexp.MustCompile(`Request \(file descriptor (\d+)\): \S+ (\S+)`)
)

// Requests returns all that the proxy has been asked for, oldest first.
func (p *Proxy) Requests() (requests []ProxyRequest, err error) {
	log, err := os.ReadFile(p.dir.Log(p.name))
	clients := map[string]string{}
	for line := range strings.Lines(string(log)) {
		if match := proxyConnect.FindStringSubmatch(line); match != nil {
			clients[match[1]] = match[2]
		} else if match := proxyRequest.FindStringSubmatch(line); match != nil {
			requests = append(requests, ProxyRequest{Client: clients[match[1]], Target: match[2]})
		}
	}
	return requests, err
}

// HookHost is the name and port under which hooks ask for OSRegistry, so that a
// proxy's log tells them from the controller: a reboot frees pods' addresses.
func (l *Lab) HookHost() string { return l.OSRegistry.Alias("hooks") }

// proxiedNames are the names that the proxies can resolve.
func (l *Lab) proxiedNames() (names []string) {
	for _, host := range []string{l.OSRegistry.Host, l.HookHost()} {
		name, _, _ := strings.Cut(host, ":")
		names = append(names, name)
	}
	return names
}

// CloseNetwork refuses nodes and pods every direct way to OSRegistry, until OpenNetwork.
func (l *Lab) CloseNetwork(ctx context.Context) error { return l.firewall(ctx, "--append") }

// OpenNetwork undoes CloseNetwork.
func (l *Lab) OpenNetwork(ctx context.Context) error { return l.firewall(ctx, "--delete") }

func (l *Lab) firewall(ctx context.Context, verb string) error {
	_, err := l.iptables(ctx, verb, "INPUT", "--in-interface", labinit.Bridge,
		"--protocol", "tcp", "--destination-port", strconv.Itoa(l.OSRegistry.port),
		"--jump", "REJECT", "--reject-with", "tcp-reset")
	return err
}
