//go:build e2e

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/hack/chart"
	"bootlace/hack/release"
	"bootlace/hack/tools"
	"bootlace/tests/framework/sandbox"
)

// The tests in helm_*_test.go take a release from install to uninstall with the Helm programs that
// users run. They have the build tag because they need micromamba, and the commit in hack/released.

// user has one Helm program, and a cluster of their own.
type user struct {
	*sandbox.Cluster
	t       *testing.T
	program string
	home    string
}

// withEachHelm runs the test once for each major version of Helm.
func withEachHelm(t *testing.T, test func(*user)) {
	t.Helper()
	for name, pkg := range map[string]string{"Helm3": tools.Helm3, "Helm4": tools.Helm4} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, pkg)
			require.NoError(t, u.CreateNamespaces(t.Context(), everyNamespace...))
			test(u)
		})
	}
}

// newUser makes the test a parallel one, with an empty cluster.
func newUser(t *testing.T, helm string) *user {
	t.Helper()
	t.Parallel()
	bin, err := tools.Conda(t.Context(), helm)
	require.NoError(t, err)
	cluster, err := sandbox.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return &user{Cluster: cluster, t: t, program: filepath.Join(bin, "helm"), home: t.TempDir()}
}

// tryHelm runs a Helm command on the release, and returns all its output.
func (u *user) tryHelm(verb string, args ...string) (string, error) {
	u.t.Log("helm", verb, strings.Join(args, " "))
	args = append([]string{verb, sandbox.Release.Name, "--namespace", sandbox.Namespace}, args...)
	command := exec.CommandContext(u.t.Context(), u.program, args...)
	// Nothing is inherited, since HELM_KUBEAPISERVER and its like would win over the kubeconfig.
	command.Env = []string{"HOME=" + u.home, "KUBECONFIG=" + u.Kubeconfig}
	output, err := command.CombinedOutput()
	return string(output), err
}

func (u *user) helm(verb string, args ...string) {
	u.t.Helper()
	output, err := u.tryHelm(verb, args...)
	require.NoError(u.t, err, output)
}

// helmFails requires a failure whose message has the phrase.
func (u *user) helmFails(phrase, verb string, args ...string) {
	u.t.Helper()
	output, err := u.tryHelm(verb, args...)
	require.Error(u.t, err, output)
	require.Contains(u.t, output, phrase)
}

func (u *user) kubectl(args ...string) {
	u.t.Helper()
	output, err := u.Kubectl(u.t.Context(), args...)
	require.NoError(u.t, err, output)
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// packaged is a chart's archive, and the image that it names. Nothing pulls that image.
type packaged struct{ path, image string }

func save(t *testing.T, archive *chart.Chart, image string) packaged {
	t.Helper()
	return packaged{path: writeFile(t, "bootlace.tgz", string(archive.Archive)), image: image}
}

func localChart(t *testing.T) packaged {
	t.Helper()
	source, err := chart.LoadSource()
	require.NoError(t, err)
	image := "registry.example/bootlace:local@sha256:" + strings.Repeat("b", 64)
	archive, err := source.Package("999.0.0", image)
	require.NoError(t, err)
	return save(t, archive, image)
}

// releasedChart returns the chart that users have. The sandbox runs today's
// controller under it, so only what Helm does with it is worth checking.
func releasedChart(t *testing.T) packaged {
	t.Helper()
	last, err := release.Last(t.Context())
	require.NoError(t, err)
	image := "registry.example/bootlace:released@sha256:" + strings.Repeat("a", 64)
	archive, err := last.Chart(image)
	require.NoError(t, err)
	return save(t, archive, image)
}
