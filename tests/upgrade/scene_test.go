//go:build e2e && linux

package upgrade

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/hack/tools"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// scene is a user with a cluster, and a folder outside the checkout to work in.
type scene struct {
	*labtest.Cluster
	t   *testing.T
	dir string
}

// newScene registers the clean-up first, so that a failed test leaves no release to the next.
func newScene(t *testing.T) *scene {
	t.Helper()
	s := &scene{Cluster: labtest.Use(t), t: t, dir: t.TempDir()}
	s.Cleanup(func(context.Context) {
		s.helm(tools.Helm3, "uninstall", lab.Release.Name, "--ignore-not-found")
		s.awaitNoPods()
		s.kubectl("delete", "--ignore-not-found", "crd/bootcnodepools.node.bootc.dev", "crd/bootcnodes.node.bootc.dev",
			"--namespace", lab.Namespace, "configmap/bootc-ledger", "lease/bootlace-controller")
	})
	return s
}

// run runs a program that must succeed, with none of the user's own configuration.
func (s *scene) run(program string, args ...string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	ctx, cancel := context.WithTimeout(s.Context(), 4*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stderr = s.dir, &stderr
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "KUBECONFIG=" + s.Kubeconfig()}
	output, err := command.Output()
	require.NoError(s.t, err, "%s %q\n%s%s", filepath.Base(program), args, output, &stderr)
	return string(output)
}

func (s *scene) kubectl(args ...string) {
	s.t.Helper()
	s.run(s.Kubectl(), args...)
}

// helm runs tools.Helm3 or tools.Helm4.
func (s *scene) helm(version string, args ...string) string {
	s.t.Helper()
	bin, err := tools.Conda(s.Context(), version)
	require.NoError(s.t, err)
	return s.run(filepath.Join(bin, "helm"), append(args, "--namespace", lab.Namespace)...)
}

// write puts a file in the user's folder, and returns its name.
func (s *scene) write(name, content string) string {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
	return name
}

func (s *scene) writeChart(packaged *chart.Chart) string {
	s.t.Helper()
	return s.write(packaged.Name+"-"+packaged.Version+".tgz", string(packaged.Archive))
}

// writeValues writes values that every release knows, and makes what they name.
func (s *scene) writeValues(imageRepository string) string {
	s.t.Helper()
	trustedCA, err := s.ApplyTrustedCA(s.Context())
	require.NoError(s.t, err)
	require.NoError(s.t, s.ApplyNamespace(s.Context(), pullSecret.Namespace))
	values, err := yaml.Marshal(chart.Values{
		Image:                chart.Image{Repository: imageRepository},
		PullSecretNamespaces: []string{pullSecret.Namespace},
		TrustedCA:            trustedCA,
	})
	require.NoError(s.t, err)
	return s.write("values.yaml", string(values))
}

// awaitRunning waits until the controller, and the daemons of these nodes, are ready on the image.
func (s *scene) awaitRunning(image string, nodes ...*lab.Node) {
	s.t.Helper()
	_, digest, _ := strings.Cut(image, "@")
	s.Await("all pods run "+image, func(t *assert.CollectT) {
		for component, count := range map[string]int{v1alpha1.ComponentController: 1, v1alpha1.ComponentDaemon: len(nodes)} {
			pods := s.Pods(t, component)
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

// nodesBesideController returns the nodes on which the controller does not run.
func (s *scene) nodesBesideController() (nodes []*lab.Node) {
	s.t.Helper()
	s.Await("the controller has a node", func(t *assert.CollectT) {
		pods := s.Pods(t, v1alpha1.ComponentController)
		require.Len(t, pods, 1)
		require.NotEmpty(t, pods[0].Spec.NodeName)
		nodes = slices.DeleteFunc(slices.Clone(s.Nodes), func(node *lab.Node) bool { return node.Name == pods[0].Spec.NodeName })
	})
	return nodes
}

func (s *scene) awaitNoPods() {
	s.t.Helper()
	s.Await("Bootlace's pods are gone", func(t *assert.CollectT) {
		assert.Empty(t, s.Pods(t, v1alpha1.ComponentController))
		assert.Empty(t, s.Pods(t, v1alpha1.ComponentDaemon))
	})
}
