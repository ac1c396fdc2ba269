package release

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/hack/chart"
	"bootlace/hack/image"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fixtures/signing"
)

const username, password = "releaser", "correct horse"

// testRelease returns a release of a tiny program to a new registry, to which the
// user has logged in with this password.
func testRelease(t *testing.T, login string) Spec {
	t.Helper()
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, secret, _ := r.BasicAuth(); user != username || secret != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	host := server.Listener.Addr().String()

	dir := t.TempDir()
	for file, content := range map[string]string{
		"go.mod":      "module hello\n",
		"main.go":     "package main\nfunc main() {}\n",
		"config.json": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(username+":"+login))),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
	}
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("HELM_CONFIG_HOME", t.TempDir())

	return Spec{
		Registry:  host + "/team",
		Version:   "v1.2.3",
		PlainHTTP: true,
		Image:     image.Spec{Source: dir, Programs: []image.Program{{Package: ".", Name: "hello"}}},
		Platforms: []v1.Platform{image.Native()},
	}
}

func publish(t *testing.T, r Spec) error {
	t.Helper()
	source, err := chart.LoadSource()
	require.NoError(t, err)
	return r.Publish(t.Context(), source, io.Discard)
}

func TestPublishedChartRunsThePublishedImageByDigest(t *testing.T) {
	r := testRelease(t, password)
	require.NoError(t, publish(t, r))

	tag, err := name.NewTag(r.Registry + "/bootlace:1.2.3")
	require.NoError(t, err)
	pushed, err := remote.Head(tag, remote.WithAuthFromKeychain(authn.DefaultKeychain))
	require.NoError(t, err)
	assert.True(t, pushed.MediaType.IsIndex())

	pulled, err := chart.Registry{PlainHTTP: true}.Pull("oci://" + r.Registry + "/charts/bootlace:1.2.3")
	require.NoError(t, err)
	manifest, err := pulled.Render(chart.Release{Name: "bootlace", Namespace: "ops"}, chart.Values{})
	require.NoError(t, err)
	want := fmt.Sprintf("%s@%s", tag, pushed.Digest)
	assert.Equal(t, want, manifest.Controller().Spec.Containers[0].Image)
	assert.Equal(t, want, manifest.Daemon().Spec.Containers[0].Image)
}

func TestWrongPasswordIsExplained(t *testing.T) {
	assert.ErrorContains(t, publish(t, testRelease(t, "wrong")), "docker login")
}

func TestPlainHTTPMustBeAskedFor(t *testing.T) {
	r := testRelease(t, password)
	r.PlainHTTP = false
	assert.ErrorContains(t, publish(t, r), "PLAIN_HTTP=1")
}

func TestBadDestinationsAreRefused(t *testing.T) {
	for _, test := range []struct{ registry, version, message string }{
		{"", "1.2.3", "say where to push"},
		{"team", "1.2.3", `REGISTRY "team" must be a host`},
		{"https://registry.example/team", "1.2.3", "no scheme"},
		{"registry.example/Team", "1.2.3", "lower-case"},
		{"registry.example/team:v1", "1.2.3", "or tag"},
		{"registry.example/team", "latest", `VERSION "latest" must have the form`},
		{"registry.example/team", "1.2", `VERSION "1.2" must have the form`},
		{"registry.example/team", "1.2.3+build", "must have the form"},
	} {
		t.Run(strings.TrimSpace(test.registry+" "+test.version), func(t *testing.T) {
			_, err := Spec{}.imageTag(test.registry, "bootlace", test.version)
			assert.ErrorContains(t, err, test.message)
		})
	}
}

func TestAKeySignsTheImageItsSBOMAndTheChart(t *testing.T) {
	r := testRelease(t, password)
	login, err := os.ReadFile(filepath.Join(r.Image.Source, "config.json"))
	require.NoError(t, err)
	keys, err := signing.NewCosign(t.Context(), tools.Cosign3, t.TempDir(), login, nil)
	require.NoError(t, err)
	t.Setenv("PATH", keys.Bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1") // A public log would be out of reach.
	r.Key = filepath.Join(keys.Dir, "cosign.key")

	t.Setenv("COSIGN_PASSWORD", "wrong")
	require.ErrorContains(t, publish(t, r), "COSIGN_PASSWORD")
	t.Setenv("COSIGN_PASSWORD", "")
	require.NoError(t, publish(t, r))

	verify := func(args ...string) string {
		said, err := tools.Shell{Dir: keys.Dir, Env: keys.Env}.Run(t.Context(), "cosign", append(args, "--key=cosign.pub", "--trusted-root=root.json", "--insecure-ignore-tlog")...)
		require.NoError(t, err)
		return said
	}
	const signature = "https://sigstore.dev/cosign/sign/v1"
	assert.Contains(t, verify("verify", r.Registry+"/bootlace:1.2.3"), signature)
	assert.Contains(t, verify("verify", r.Registry+"/charts/bootlace:1.2.3"), signature)
	var envelope struct{ Payload []byte }
	var statement struct{ Predicate sbom }
	require.NoError(t, json.Unmarshal([]byte(verify("verify-attestation", "--type=cyclonedx", r.Registry+"/bootlace:1.2.3")), &envelope))
	require.NoError(t, json.Unmarshal(envelope.Payload, &statement))
	require.Len(t, statement.Predicate.Components, 1)
	assert.Equal(t, "stdlib", statement.Predicate.Components[0].Name)
}
