//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/pki"
	"bootlace/tests/framework/lab/labinit"
)

// publisher is the account that the lab itself pushes with.
const publisher = "publisher"

// Registry is one docker-registry on the lab's network.
type Registry struct {
	// Host is its name and port, as nodes and pods know it.
	Host string
	// CA signed its certificate.
	CA *pki.CA

	name      string
	port      int
	anonymous bool
	dir       string
	log       string
	loopback  string

	mutex     sync.Mutex
	passwords map[string]string
	issued    []string
	written   time.Time
}

func newRegistry(dir labinit.Dir, name string, port int, ca *pki.CA) *Registry {
	return &Registry{
		Host:      fmt.Sprintf("%s.%s:%d", name, labinit.Domain, port),
		CA:        ca,
		name:      "registry-" + name,
		port:      port,
		dir:       dir.Path("registries", name),
		log:       dir.Log("registry-" + name),
		passwords: map[string]string{},
		written:   time.Now(),
	}
}

// address is where the registry listens, within the lab.
func (r *Registry) address() string { return fmt.Sprintf("%s:%d", labinit.Gateway, r.port) }

func (r *Registry) file(name string) string { return filepath.Join(r.dir, name) }

// service writes the registry's files, and returns its program.
func (r *Registry) service(dir labinit.Dir) (labinit.Service, error) {
	config := fmt.Sprintf(`version: "0.1"
log: {level: warn}
storage: {filesystem: {rootdirectory: %q}}
http: {addr: %q, tls: {certificate: %q, key: %q}}
`, dir.Memory(r.name), r.address(), r.file("server.crt"), r.file("server.key"))
	if !r.anonymous {
		config += fmt.Sprintf("auth: {htpasswd: {realm: lab, path: %q}}\n", r.file("htpasswd"))
	}
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return labinit.Service{}, err
	}
	return labinit.Service{Name: r.name, Command: []string{"docker-registry", "serve", r.file("config.yaml")}}, errors.Join(
		r.writeCertificate(),
		os.WriteFile(r.file("config.yaml"), []byte(config), 0o600),
		r.SetPassword(publisher, rand.Text()),
	)
}

func (r *Registry) writeCertificate() error {
	server, err := r.CA.Server("*." + labinit.Domain)
	if err != nil {
		return err
	}
	return server.Write(r.file("server"))
}

// SetPassword adds a user or changes its password, at once. An empty password removes the user.
func (r *Registry) SetPassword(user, password string) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.passwords[user] = password
	if password == "" {
		delete(r.passwords, user)
	} else {
		r.issued = append(r.issued, password)
	}
	var htpasswd strings.Builder
	for user, password := range r.passwords {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		if err != nil {
			return err
		}
		fmt.Fprintf(&htpasswd, "%s:%s\n", user, hash)
	}
	// The registry rereads the file when its time changes, and two writes can fall in one tick of the clock.
	r.written = r.written.Add(time.Second)
	next := r.file("htpasswd.next")
	if err := errors.Join(os.WriteFile(next, []byte(htpasswd.String()), 0o600), os.Chtimes(next, r.written, r.written)); err != nil {
		return err
	}
	return os.Rename(next, r.file("htpasswd"))
}

var refusedUser = regexp.MustCompile(`error authenticating user \\"([^\\]+)\\"`)

// Refused lists the users whose password the registry has refused for a
// repository's manifests, each once, in the order in which they first came.
func (r *Registry) Refused(repository string) (users []string, err error) {
	log, err := os.ReadFile(r.log)
	for line := range strings.Lines(string(log)) {
		match := refusedUser.FindStringSubmatch(line)
		if match != nil && strings.Contains(line, "/v2/"+repository+"/manifests/") && !slices.Contains(users, match[1]) {
			users = append(users, match[1])
		}
	}
	return users, err
}

// Alias returns another name and the port of the registry. Clients keep the credentials of each name apart.
func (r *Registry) Alias(label string) string {
	return fmt.Sprintf("%s.%s:%d", label, labinit.Domain, r.port)
}

// DockerConfig returns a Docker config that logs in to the registry.
func (r *Registry) DockerConfig(user, password string) []byte {
	return fixtures.DockerConfig(user, password, r.Host)
}

// Name returns what nodes call a path in the registry.
func (r *Registry) Name(path string) string { return r.Host + "/" + path }

// Push publishes an image or index as HOST/path, where path is repository:tag, and returns its digest.
func (r *Registry) Push(ctx context.Context, path string, content remote.Taggable) (string, error) {
	reference, err := name.NewTag(r.Name(path))
	if err != nil {
		return "", err
	}
	options, done := r.publish(ctx)
	defer done()
	if err := remote.Push(reference, content, options...); err != nil {
		return "", fmt.Errorf("pushing %s: %w", reference, err)
	}
	digest, err := partial.Digest(content)
	return digest.String(), err
}

// publish returns the options for a push, and a function to call after it.
func (r *Registry) publish(ctx context.Context) (options []remote.Option, done func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	login := &authn.Basic{Username: publisher, Password: r.passwords[publisher]}
	// The way in from outside the lab is through loopback, whatever host a request names.
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: r.CA.Pool()},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, r.loopback)
		},
	}
	return []remote.Option{remote.WithContext(ctx), remote.WithTransport(transport), remote.WithAuth(login)}, transport.CloseIdleConnections
}

// ping fails until the registry answers.
func (r *Registry) ping(ctx context.Context) error {
	host, _, _ := strings.Cut(r.Host, ":")
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: r.CA.Pool(), ServerName: host}}
	connection, err := dialer.DialContext(ctx, "tcp", r.loopback)
	if err != nil {
		return fmt.Errorf("registry %s: %w", r.Host, err)
	}
	return connection.Close()
}

// Tunnel is a proxy through which programs outside the lab reach the registry by its name, and nothing else.
func (r *Registry) Tunnel() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodConnect || request.Host != r.Host {
			http.Error(w, "only "+r.Host+" can be reached", http.StatusForbidden)
			return
		}
		inside, err := new(net.Dialer).DialContext(request.Context(), "tcp", r.loopback)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer inside.Close()
		outside, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer outside.Close()
		_, _ = io.WriteString(outside, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(outside, inside) }()
		_, _ = io.Copy(inside, outside)
	})
}
