package fakebootc

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/tests/framework/fixtures/osimage"
)

const (
	runAuthFile = "/run/ostree/auth.json"
	caFile      = "/run/ca/private.crt"
)

// privateRegistry is behind a password and a private CA.
type privateRegistry struct {
	host    string
	ca      []byte
	options []remote.Option
}

func newPrivateRegistry(t *testing.T) privateRegistry {
	quiet := log.New(io.Discard, "", 0)
	images := registry.New(registry.Logger(quiet))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "robot" || password != "right" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`)
			return
		}
		images.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	return privateRegistry{
		host:    server.Listener.Addr().String(),
		ca:      pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		options: []remote.Option{remote.WithTransport(server.Client().Transport), remote.WithAuth(&authn.Basic{Username: "robot", Password: "right"})},
	}
}

func entry(key, password string) string {
	return fmt.Sprintf(`%q:{"auth":%q}`, key, base64.StdEncoding.EncodeToString([]byte("robot:"+password)))
}

func auths(entries string) string { return `{"auths":{` + entries + `}}` }

// eachPuller holds the in-process puller to what real skopeo does.
func eachPuller(t *testing.T, test func(t *testing.T, m *machine, r privateRegistry)) {
	for name, puller := range map[string]Puller{"registry": RegistryPuller{}, "skopeo": Skopeo{}} {
		t.Run(name, func(t *testing.T) {
			m, r := newMachine(t, Setup{Architecture: "arm64"}), newPrivateRegistry(t)
			m.Puller, m.env = puller, Environment{"SSL_CERT_DIR=/run/ca"}
			if name == "skopeo" {
				if _, err := exec.LookPath("skopeo"); err != nil {
					t.Skip("skopeo is not installed")
				}
				m.env = Environment{"SSL_CERT_DIR=" + m.disk().Path("/run/ca"), "HOME=" + m.Root}
			}
			require.NoError(t, m.disk().WriteFile(caFile, r.ca))
			require.NoError(t, m.disk().WriteFile(runAuthFile, []byte(auths(entry(r.host, "right")))))
			test(t, m, r)
		})
	}
}

func TestAuthFiles(t *testing.T) {
	const refused = "unauthorized|authentication required" // The words depend on skopeo's release.
	eachPuller(t, func(t *testing.T, m *machine, r privateRegistry) {
		pushed, err := osimage.Push(t.Context(), r.host+"/team/os:2", osimage.Spec{Architecture: "arm64"}, r.options...)
		require.NoError(t, err)
		require.NoError(t, m.disk().WriteFile("/etc/ostree/auth.json", []byte(auths(entry(r.host, "right")))))
		for _, c := range []struct{ file, failure string }{
			{auths(entry(r.host+"/team", "right") + "," + entry(r.host, "wrong")), ""},
			{auths(entry(r.host+"/team/os", "wrong") + "," + entry(r.host, "right")), refused},
			{auths(entry("https://"+r.host+"/v1/", "right")), ""},
			{auths(entry(r.host+"/te", "right")), refused},
			{auths(fmt.Sprintf(`%q:{"username":"robot","password":"right"}`, r.host)), refused},
			{"{}", refused},
			{"", "unexpected end of JSON input"},
		} {
			require.NoError(t, m.disk().WriteFile(runAuthFile, []byte(c.file)))
			if c.failure != "" {
				failed := m.try(t.Context(), "bootc switch "+pushed.Reference)
				require.Equal(t, 1, failed.status, c.file)
				assert.Regexp(t, c.failure, failed.stderr, c.file)
				continue
			}
			m.run("bootc switch " + pushed.Reference)
			m.run("ostree admin undeploy 0")
		}
		require.NoError(t, os.Remove(m.disk().Path(runAuthFile)))
		m.run("bootc switch " + pushed.Reference)
	})
}

func TestPullsFromARegistry(t *testing.T) {
	eachPuller(t, func(t *testing.T, m *machine, r privateRegistry) {
		specs := []osimage.Spec{{Version: "2-amd", Architecture: "amd64"}, {Version: "2-arm", Architecture: "arm64"}}
		index, err := osimage.PushIndex(t.Context(), r.host+"/os:both", specs, r.options...)
		require.NoError(t, err)
		m.run("bootc switch " + r.host + "/os:both@" + index.Digest)
		assert.Equal(t, index.Platforms["arm64"], m.status().Staged.Image.ImageDigest)
		assert.Equal(t, "2-arm", *m.status().Staged.Image.Version)

		_, err = osimage.PushIndex(t.Context(), r.host+"/os:foreign-index", specs[:1], r.options...)
		require.NoError(t, err)
		_, err = osimage.Push(t.Context(), r.host+"/os:foreign", specs[0], r.options...)
		require.NoError(t, err)
		_, err = osimage.Push(t.Context(), r.host+"/os:app", osimage.Spec{Architecture: "arm64", NotBootable: true}, r.options...)
		require.NoError(t, err)
		for tag, fragment := range map[string]string{
			"foreign-index": "no image found in", "foreign": "Image has architecture",
			"app": "ostree.bootable label", "missing": "manifest unknown",
		} {
			m.fail("bootc switch "+r.host+"/os:"+tag, 1, fragment)
		}

		require.NoError(t, os.Remove(m.disk().Path(caFile)))
		m.fail("bootc switch "+index.Reference, 1, "x509:")
		m.fail("bootc switch "+index.Reference, 1,
			"error: Switching: Switching (ostree): Preparing import: Fetching manifest: failed to invoke method OpenImage: ")
	})
}

func TestOlderReleasesReadCertificatesAsNobody(t *testing.T) {
	r := newPrivateRegistry(t)
	pushed, err := osimage.Push(t.Context(), r.host+"/os:2", osimage.Spec{}, r.options...)
	require.NoError(t, err)
	for release, works := range map[Release]bool{ReleaseFirstUpgradeLock: false, ReleaseUpgradeLock: true} {
		m := newMachine(t, Setup{Release: release})
		m.Puller, m.env = RegistryPuller{}, Environment{"SSL_CERT_DIR=/run/ca", "INVOCATION_ID=1"}
		require.NoError(t, m.disk().WriteFile(runAuthFile, []byte(auths(entry(r.host, "right")))))
		require.NoError(t, m.disk().WriteFile(caFile, r.ca))
		require.NoError(t, os.Chmod(m.disk().Path("/run/ca"), 0o700))
		assert.Equal(t, works, m.try(t.Context(), "bootc switch "+pushed.Reference).status == 0, release)

		require.NoError(t, os.Chmod(m.disk().Path("/run"), 0o755))
		require.NoError(t, os.Chmod(m.disk().Path("/run/ca"), 0o755))
		m.run("bootc switch " + pushed.Reference)
	}
}

func TestPlainHTTPNeedsAnInsecureRegistry(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	pushed, err := osimage.Push(t.Context(), server.Listener.Addr().String()+"/os:2", osimage.Spec{})
	require.NoError(t, err)
	m := newMachine(t, Setup{})
	m.Puller = RegistryPuller{}
	m.fail("bootc switch "+pushed.Reference, 1, "pinging container registry")
	m.Puller = RegistryPuller{Insecure: true}
	m.run("bootc switch " + pushed.Reference)
}
