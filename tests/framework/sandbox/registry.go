package sandbox

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/fixtures/pki"
)

// RegistryUser is the user name that goes with every password.
const RegistryUser = "puller"

// Registry is an image registry on loopback, behind a CA of its own.
type Registry struct {
	// Host is its address and port.
	Host string
	// CA signed its certificate. Nothing trusts it unless told to.
	CA *pki.CA

	server  *httptest.Server
	storage http.Handler

	mu           sync.Mutex
	repositories map[string]*Repository
}

func startRegistry() (*Registry, error) {
	ca, err := pki.NewCA("sandbox registry")
	if err != nil {
		return nil, err
	}
	serving, err := ca.Server("127.0.0.1")
	if err != nil {
		return nil, err
	}
	silent := log.New(io.Discard, "", 0)
	r := &Registry{CA: ca, storage: registry.New(registry.Logger(silent), registry.WithReferrersSupport(true)), repositories: map[string]*Repository{}}
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(r.serve))
	r.server.TLS = &tls.Config{Certificates: []tls.Certificate{serving.TLS()}}
	r.server.Config.ErrorLog = silent
	r.server.StartTLS()
	r.Host = r.server.Listener.Addr().String()
	return r, nil
}

func (r *Registry) stop() {
	r.server.CloseClientConnections()
	r.server.Close()
}

// Repository returns the repository at a path such as "team-a/os". A new one is empty and public.
func (r *Registry) Repository(path string) *Repository {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.repositories[path] == nil {
		r.repositories[path] = &Repository{Name: r.Host + "/" + path, registry: r}
	}
	return r.repositories[path]
}

var repositoryPath = regexp.MustCompile(`^/v2/(.+)/(?:manifests|blobs|tags|referrers)/`)

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	match := repositoryPath.FindStringSubmatch(request.URL.Path)
	if match == nil {
		// Clients learn from this answer to /v2/ how to send their password, and docker login whether that is right.
		if user, password, _ := request.BasicAuth(); user != RegistryUser || !r.knows(password) {
			challenge(w)
		}
		return
	}
	r.Repository(match[1]).serve(w, request)
}

// knows reports whether some repository takes the password.
func (r *Registry) knows(password string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, repository := range r.repositories {
		repository.mu.Lock()
		known := password != "" && repository.password == password
		repository.mu.Unlock()
		if known {
			return true
		}
	}
	return false
}

func challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Basic realm="sandbox"`)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusUnauthorized)
	fmt.Fprint(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`)
}

// BackDoor is a way for a test to change the registry, whatever its passwords and interceptors.
func (r *Registry) BackDoor() remote.Option { return remote.WithTransport(backDoor{r.storage}) }

// backDoor takes the sandbox's own pushes straight to storage, past passwords and interceptors.
type backDoor struct{ storage http.Handler }

func (b backDoor) RoundTrip(request *http.Request) (*http.Response, error) {
	served := request.Clone(request.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	b.storage.ServeHTTP(recorder, served)
	response := recorder.Result()
	response.Request = request
	return response, nil
}

// Repository has its own password and faults, so that tests can share a Registry.
type Repository struct {
	// Name is the registry's host and the repository's path.
	Name string

	registry *Registry

	mu          sync.Mutex
	password    string
	interceptor Interceptor
	requests    int
}

// Interceptor sees a request before the repository does, and reports whether it answered it.
type Interceptor func(w http.ResponseWriter, request *http.Request) bool

// Refuse answers every request with an HTTP status, such as 429 or 502.
func Refuse(status int) Interceptor {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, http.StatusText(status), status)
		return true
	}
}

// Hang holds every request until release is closed or the client gives up.
func Hang(release <-chan struct{}) Interceptor {
	return func(_ http.ResponseWriter, request *http.Request) bool {
		select {
		case <-release:
			return false
		case <-request.Context().Done():
			return true
		}
	}
}

// Intercept replaces the repository's interceptor. nil removes it.
func (r *Repository) Intercept(interceptor Interceptor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.interceptor = interceptor
}

// SetPassword makes the repository private, or changes its password. It returns a
// Docker config with the new login.
func (r *Repository) SetPassword(password string) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.password = password
	return r.DockerConfig(password)
}

// DockerConfig returns what `docker login` would save for that password, right or wrong.
func (r *Repository) DockerConfig(password string) []byte {
	return fixtures.DockerConfig(RegistryUser, password, r.registry.Host)
}

// Requests counts the requests that the repository has had.
func (r *Repository) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// Push moves a tag to a new OS image or, given several, to an index of them.
func (r *Repository) Push(ctx context.Context, tag string, specs ...osimage.Spec) (osimage.Pushed, error) {
	transport := r.registry.BackDoor()
	if len(specs) == 1 {
		return osimage.Push(ctx, r.Name+":"+tag, specs[0], transport)
	}
	return osimage.PushIndex(ctx, r.Name+":"+tag, specs, transport)
}

func (r *Repository) serve(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	r.requests++
	want, intercept := r.password, r.interceptor
	r.mu.Unlock()

	if intercept != nil && intercept(w, request) {
		return
	}
	if user, password, _ := request.BasicAuth(); want != "" && (user != RegistryUser || password != want) {
		challenge(w)
		return
	}
	r.registry.storage.ServeHTTP(w, request)
}
