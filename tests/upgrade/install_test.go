//go:build e2e && linux

package upgrade

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/tools"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

func TestChartFromARegistryRollsOutUnderItsPolicies(t *testing.T) {
	s := newScene(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	charts := "oci://" + server.Listener.Addr().String() + "/charts"
	s.helm(tools.Helm4, "push", s.writeChart(local.Chart), charts, "--plain-http")
	s.helm(tools.Helm4, "pull", charts+"/bootlace", "--version", localVersion, "--plain-http", "--untar", "--untardir", "pulled")

	s.helm(tools.Helm4, "install", lab.Release.Name, "pulled/bootlace", "--values", s.writeValues(""))

	nodes := s.nodesBesideController() // Its own would go last, and not beside another.
	r := s.startRollout(2, nodes...)
	s.awaitRunning(local.Image, nodes...)
	s.requireDaemonIsConfined(nodes[0], nodes[1])
	s.requireControllerIsConfined(nodes[0])

	before := s.refusedWrites()
	require.NotEmpty(t, before, "the audit log should have the refusals just seen")
	r.rotateLogin()
	r.finish()
	r.pool.Delete()
	assert.Empty(t, s.refusedWrites()[len(before):], "Bootlace's own writes should all be admitted")
}

// overlay runs config/default, which names no published image, with another.
const overlay = `
resources: [%q]
images: [{name: localhost/bootlace, newName: %q, digest: %q}]
`

// A git URL leads to what is committed, so this test does not see changes in the work tree.
func TestKustomizeFromAGitURL(t *testing.T) {
	s := newScene(t)
	s.run("git", "-c", "safe.directory=*", "clone", "--quiet", "--bare", checkout, "bootlace.git")
	commit := strings.TrimSpace(s.run("git", "--git-dir=bootlace.git", "rev-parse", "HEAD"))
	base := "file://" + s.dir + "/bootlace.git//config/default?ref=" + commit
	_, digest, _ := strings.Cut(local.Image, "@")
	repository := s.PublicRegistry.Name("bootlace")
	s.write("kustomization.yaml", fmt.Sprintf(overlay, base, repository, digest))
	s.Cleanup(func(context.Context) { s.kubectl("delete", "--ignore-not-found", "--kustomize", base) })

	s.kubectl("apply", "--kustomize", base)
	s.kubectl("apply", "--kustomize", ".")

	s.requireWorking(repository + "@" + digest)
}

func TestHelmTemplateAppliedWithKubectl(t *testing.T) {
	s := newScene(t)
	rendered := s.helm(tools.Helm3, "template", lab.Release.Name, s.writeChart(local.Chart), "--values", s.writeValues(""))
	manifest := s.write("manifest.yaml", rendered)
	s.Cleanup(func(context.Context) { s.kubectl("delete", "--ignore-not-found", "--filename", manifest) })

	s.kubectl("apply", "--filename", manifest)

	s.requireWorking(local.Image)
}

// requireWorking shows that the controller claims a node, and that its daemon reports the host's image.
func (s *scene) requireWorking(image string) {
	s.t.Helper()
	node := s.Nodes[0]
	s.awaitRunning(image)
	s.CreatePool("observers", v1alpha1.BootcNodePoolSpec{NodeSelector: labtest.Only(node)})
	s.awaitRunning(image, node)
	journal := boots(s.t, node)
	s.Await("the daemon has reported", func(t *assert.CollectT) {
		booted := s.BootcNode(t, node).Status.Booted
		require.NotNil(t, booted)
		assert.Equal(t, journal[len(journal)-1].Digest, booted.ImageDigest)
	})
}
