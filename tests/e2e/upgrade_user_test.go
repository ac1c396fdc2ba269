//go:build e2e && linux

package e2e

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/hack/release"
	"bootlace/hack/tools"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// localVersion is no release's, so that the two images' names differ even just after one.
const localVersion = "0.0.0-local"

// localRelease is the checkout, packaged as a release by the first test that needs it.
var localRelease release.Installable

// user has a cluster without Bootlace, the programs that install it, and a folder outside the checkout to work in.
type user struct {
	*labtest.Cluster
	t             *testing.T
	dir, checkout string
}

// newUser registers the clean-up first, so that a failed test leaves no release to the next.
func newUser(t *testing.T) *user {
	t.Helper()
	checkout, err := tools.Root()
	require.NoError(t, err)
	u := &user{Cluster: labtest.Use(t), t: t, dir: t.TempDir(), checkout: checkout}
	u.Cleanup(func(context.Context) { u.removeBootlace() })
	u.removeBootlace()
	if localRelease.Chart == nil {
		source, err := release.FromSource(checkout, localVersion)
		require.NoError(t, err)
		localRelease, err = source.CopyTo(t.Context(), u.PublicRegistry)
		require.NoError(t, err)
	}
	return u
}

func (u *user) removeBootlace() {
	u.t.Helper()
	u.helm(tools.Helm3, "uninstall", lab.Release.Name, "--ignore-not-found", "--no-hooks")
	u.awaitNoPods()
	u.kubectl("delete", "--ignore-not-found", "crd/bootcnodepools.node.bootc.dev", "crd/bootcnodes.node.bootc.dev",
		"--namespace", lab.Namespace, "configmap/bootc-ledger", "lease/"+lab.Controller.Name)
	// The plain manifests take their namespace along.
	require.NoError(u.t, u.CreateNamespaces(u.Context(), lab.Namespace))
	require.NoError(u.t, u.PutTrustedCA(u.Context()))
}

// run runs a program that must succeed, with none of the user's own configuration.
func (u *user) run(program string, args ...string) string {
	u.t.Helper()
	var stderr bytes.Buffer
	ctx, cancel := context.WithTimeout(u.Context(), 4*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stderr = u.dir, &stderr
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + u.dir, "KUBECONFIG=" + u.Kubeconfig}
	output, err := command.Output()
	require.NoError(u.t, err, "%s %q\n%s%s", filepath.Base(program), args, output, &stderr)
	return string(output)
}

func (u *user) kubectl(args ...string) {
	u.t.Helper()
	u.run(u.KubectlPath, args...)
}

// helm runs tools.Helm3 or tools.Helm4.
func (u *user) helm(version string, args ...string) string {
	u.t.Helper()
	bin, err := tools.Conda(u.Context(), version)
	require.NoError(u.t, err)
	return u.run(filepath.Join(bin, "helm"), append(args, "--namespace", lab.Namespace)...)
}

// write puts a file in the user's folder, and returns its name.
func (u *user) write(name, content string) string {
	u.t.Helper()
	require.NoError(u.t, os.WriteFile(filepath.Join(u.dir, name), []byte(content), 0o600))
	return name
}

func (u *user) writeChart(packaged *chart.Chart) string {
	u.t.Helper()
	return u.write(packaged.Name+"-"+packaged.Version+".tgz", string(packaged.Archive))
}

// writeValues writes values that every release knows.
func (u *user) writeValues(imageRepository string) string {
	u.t.Helper()
	values, err := yaml.Marshal(chart.Values{
		Image:                chart.Image{Repository: imageRepository},
		PullSecretNamespaces: defaults.PullSecretNamespaces,
		TrustedCA:            defaults.TrustedCA,
	})
	require.NoError(u.t, err)
	return u.write("values.yaml", string(values))
}

// awaitRunning waits until the controller, and the daemons of these nodes, are ready on the image.
func (u *user) awaitRunning(image string, nodes ...*lab.Node) {
	u.t.Helper()
	_, digest, _ := strings.Cut(image, "@")
	u.Await("all pods run "+image, func(t *assert.CollectT) {
		for component, count := range map[string]int{v1alpha1.ComponentController: 1, v1alpha1.ComponentDaemon: len(nodes)} {
			pods := u.Pods(t, component)
			require.Len(t, pods, count, component)
			for _, pod := range pods {
				assert.Equal(t, image, pod.Spec.Containers[0].Image)
				require.Len(t, pod.Status.ContainerStatuses, 1)
				assert.True(t, pod.Status.ContainerStatuses[0].Ready, "%s is ready", pod.Name)
				assert.Contains(t, pod.Status.ContainerStatuses[0].ImageID, digest)
			}
		}
	})
}

func (u *user) awaitNoPods() {
	u.t.Helper()
	u.Await("Bootlace's pods are gone", func(t *assert.CollectT) {
		assert.Empty(t, u.Pods(t, v1alpha1.ComponentController))
		assert.Empty(t, u.Pods(t, v1alpha1.ComponentDaemon))
	})
}
