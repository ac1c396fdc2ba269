//go:build e2e && linux

package e2e

import (
	"context"
	"crypto/rand"
	"flag"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/hack/tools"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/manual"
)

var timeRelease = flag.Bool("time-release", false, "hold make release against make build, each from an empty build cache")

// newStranger has a fresh clone of HEAD, Go, and a way to the public registry alone.
func newStranger(u *user) manual.Reader {
	t := u.t
	tunnel := httptest.NewServer(u.PublicRegistry.Tunnel())
	t.Cleanup(tunnel.Close)
	goProgram, err := exec.LookPath("go")
	require.NoError(t, err)
	u.run("git", "-c", "safe.directory=*", "clone", "--quiet", u.checkout, "clone")
	u.write("ca.pem", string(u.OSRegistry.CA.CertPEM)+string(u.PublicRegistry.CA.CertPEM))

	clone := filepath.Join(u.dir, "clone")
	stranger := manual.Reader{T: t, Dir: clone, Patience: 20 * time.Minute, Path: []string{clone + "/bin", filepath.Dir(goProgram), filepath.Dir(u.KubectlPath)}}
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS"} {
		value, err := tools.Shell{}.Run(t.Context(), "go", "env", name)
		require.NoError(t, err)
		stranger = stranger.With(name + "=" + value)
	}
	return stranger.With("KUBECONFIG="+u.Kubeconfig, "HTTPS_PROXY="+tunnel.URL, "SSL_CERT_FILE="+u.dir+"/ca.pem", "REGISTRY="+u.PublicRegistry.Name("you"))
}

// The clone has what is committed, so this test does not see changes in the work tree.
func TestInstallByTheTutorial(t *testing.T) {
	u := newUser(t)
	stranger, tutorial, uninstall := newStranger(u), manual.Blocks(t, "tutorial.md"), manual.Blocks(t, "tasks/uninstall.md")
	stranger.Run(tutorial[0])
	u.Cleanup(func(context.Context) { u.kubectl("label", "nodes", "--all", "node-restriction.kubernetes.io/pool-") })
	for i, helm := range []string{tools.Helm3, tools.Helm4} {
		bin, err := tools.Conda(t.Context(), helm)
		require.NoError(t, err)
		node, password, versions := u.Nodes[i], rand.Text(), []string{rand.Text(), rand.Text()}
		require.NoError(t, u.OSRegistry.SetPassword("stranger", password))
		for i, tag := range []string{"1", "2"} {
			_, err := u.PushOS(t.Context(), tag, osimage.Spec{Version: versions[i]})
			require.NoError(t, err)
		}
		reader := stranger.With("NODE="+node.Name, "OS="+strings.TrimSuffix(u.OSImage("1"), ":1"), "OS_USER=stranger", "OS_PASSWORD="+password)
		reader.Path, reader.Patience = append([]string{bin}, reader.Path...), 5*time.Minute
		before := len(boots(t, node))

		u.kubectl("delete", "namespace", "bootlace-system")
		assert.Contains(t, reader.Run(tutorial[1]), "Controller:  0.1.0")
		// As OpenShift would.
		reader.Run(`kubectl -n bootlace-system create configmap bootlace-injected-ca --from-file=ca-bundle.crt="$SSL_CERT_FILE" --dry-run=client -o yaml |
			kubectl apply --server-side -f -`)
		reader.Run(tutorial[2:]...)

		var booted []string
		for _, boot := range boots(t, node)[before:] {
			booted = append(booted, boot.Version)
		}
		assert.Equal(t, []string{versions[0], versions[1], versions[0]}, booted)
		reader.Run(uninstall[0], uninstall[len(uninstall)-1])
		u.kubectl("label", "node", node.Name, "node-restriction.kubernetes.io/pool-")
	}
}

func TestInstallIsNotHeldUpByTheRelease(t *testing.T) {
	if !*timeRelease {
		t.Skip("give -time-release")
	}
	stranger := newStranger(newUser(t))
	took := func(command string) time.Duration {
		began := time.Now()
		stranger.With("GOCACHE="+t.TempDir(), "GOFLAGS=").Run(command)
		t.Logf("%s took %s", command, time.Since(began).Round(time.Second))
		return time.Since(began)
	}
	assert.LessOrEqual(t, took(`make release REGISTRY="$REGISTRY" PLATFORMS=linux/amd64`), took("make build")*3/2)
}
