//go:build e2e && linux

package e2e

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
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/tools"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

func TestInstallFromARegistryAndAgainDuringADrain(t *testing.T) {
	u := newUser(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	charts := "oci://" + server.Listener.Addr().String() + "/charts"
	u.helm(tools.Helm4, "push", u.writeChart(localRelease.Chart), charts, "--plain-http")
	u.helm(tools.Helm4, "pull", charts+"/bootlace", "--version", localVersion, "--plain-http", "--untar", "--untardir", "pulled")

	install := []string{"upgrade", "--install", lab.Release.Name, "pulled/bootlace", "--values", u.writeValues("")}
	u.helm(tools.Helm4, install...)
	_, nodes := splitNodes(u.Cluster)
	r := u.startRollout(1, nodes...)
	r.pool.AwaitReason(v1alpha1.ConditionUpToDate, v1alpha1.ReasonDrainBlocked)
	draining := r.cordoned(t)
	// Only a controller can let the pool go.
	u.Cleanup(func(context.Context) { u.helm(tools.Helm4, install...) })

	r.uninstall()
	assert.Equal(t, draining, r.cordoned(t))

	u.helm(tools.Helm4, install...)
	u.awaitRunning(localRelease.Image, nodes...)
	u.requireDaemonIsConfined(nodes[0], nodes[1])
	u.requireControllerIsConfined(nodes[0])

	before := u.refusedWrites()
	require.NotEmpty(t, before, "the audit log should have the refusals just seen")
	rotateLogin(t, u.Cluster, r.nodes...)
	assert.Equal(t, draining, r.cordoned(t), "the new controller should go on with the same drain")
	r.finish()
	r.pool.Delete()
	assert.Empty(t, u.refusedWrites()[len(before):], "Bootlace's own writes should all be admitted")
}

// uninstall removes the release, which should take the copies of the pull secrets along, and leave the pool and the hosts.
func (r *rollout) uninstall() {
	r.t.Helper()
	copies := client.ObjectKey{Namespace: lab.Namespace, Name: pullsecret.SecretName}
	require.NoError(r.t, r.Client.Get(r.Context(), copies, &corev1.Secret{}))

	r.helm(tools.Helm4, "uninstall", lab.Release.Name, "--no-hooks")

	r.awaitNoPods()
	r.Await("the copies of the pull secrets are collected", func(t *assert.CollectT) {
		err := r.Client.Get(r.Context(), copies, &corev1.Secret{})
		assert.True(t, apierrors.IsNotFound(err), "error: %v", err)
	})
	assert.Nil(r.t, r.pool.Get(r.t).DeletionTimestamp)
	for _, node := range r.nodes {
		assert.Empty(r.t, r.newBoots(r.t, node), "%s's reboots", node.Name)
	}
}

// overlay runs config/default, which names no published image, with another.
const overlay = `
resources: [%q]
images: [{name: localhost/bootlace, newName: %q, digest: %q}]
`

// A git URL leads to what is committed, so this test does not see changes in the work tree.
func TestInstallWithKustomizeFromAGitURL(t *testing.T) {
	u := newUser(t)
	u.run("git", "-c", "safe.directory=*", "clone", "--quiet", "--bare", u.checkout, "bootlace.git")
	commit := strings.TrimSpace(u.run("git", "--git-dir=bootlace.git", "rev-parse", "HEAD"))
	base := "file://" + u.dir + "/bootlace.git//config/default?ref=" + commit
	_, digest, _ := strings.Cut(localRelease.Image, "@")
	repository := u.PublicRegistry.Name("bootlace")
	u.write("kustomization.yaml", fmt.Sprintf(overlay, base, repository, digest))
	u.Cleanup(func(context.Context) { u.kubectl("delete", "--ignore-not-found", "--kustomize", base) })

	u.kubectl("apply", "--kustomize", base)
	u.kubectl("apply", "--kustomize", ".")

	u.requireWorking(repository + "@" + digest)
}

func TestInstallWithHelmTemplateAndKubectl(t *testing.T) {
	u := newUser(t)
	rendered := u.helm(tools.Helm3, "template", lab.Release.Name, u.writeChart(localRelease.Chart), "--no-hooks", "--values", u.writeValues(""))
	manifest := u.write("manifest.yaml", rendered)
	u.Cleanup(func(context.Context) { u.kubectl("delete", "--ignore-not-found", "--filename", manifest) })

	u.kubectl("apply", "--filename", manifest)

	u.requireWorking(localRelease.Image)
}

// requireWorking shows that the controller claims a node, and that its daemon reports the host's image.
func (u *user) requireWorking(image string) {
	u.t.Helper()
	node := u.Nodes[0]
	u.awaitRunning(image)
	u.CreatePool("observers", v1alpha1.BootcNodePoolSpec{NodeSelector: labtest.Only(node)})
	u.awaitRunning(image, node)
	journal := boots(u.t, node)
	u.Await("the daemon has reported", func(t *assert.CollectT) {
		booted := u.BootcNode(t, node).Status.Booted
		require.NotNil(t, booted)
		assert.Equal(t, journal[len(journal)-1].Digest, booted.ImageDigest)
	})
}
