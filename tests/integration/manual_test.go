package integration

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fixtures/signing"
)

// shellBlocks returns a page's commands, block by block.
func shellBlocks(t *testing.T, page string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(block[1]))
	}
	return blocks
}

// shell runs commands as a reader would, with kubectl, the plugin and the folders in path.
func (f *fixture) shell(dir, script string, path []string, env ...string) {
	f.t.Helper()
	plugin, err := buildPlugin()
	require.NoError(f.t, err)
	ctx, cancel := context.WithTimeout(f.ctx, 2*timeout)
	defer cancel()
	command := exec.CommandContext(ctx, "/bin/sh", "-ec", script)
	path = append(path, filepath.Dir(plugin), filepath.Dir(f.KubectlPath), "/usr/bin")
	env = append(env, "KUBECONFIG="+f.Kubeconfig, "PATH="+strings.Join(path, ":"))
	command.Dir, command.Env, command.WaitDelay = dir, env, time.Second
	output, err := command.CombinedOutput()
	require.NoError(f.t, err, "%s\n%s", script, output)
}

func TestThePageFromASigningPipelineToProduction(t *testing.T) {
	f := newFixture(t)
	f.rules.MaxUnavailable = 2 // Both pools go back at once.
	f.addProgram(buildVerifier)
	f.repository.SetPassword("")
	cosign, err := signing.NewCosign(f.ctx, tools.Cosign3, t.TempDir(), []byte("{}"), f.Registry.CA.CertPEM)
	require.NoError(t, err)
	// The cluster is shared, and an hour is long.
	local := strings.NewReplacer("staging", f.name+"-staging", "production", f.name+"-production", "soakSeconds: 3600", "soakSeconds: 1")
	nodes := f.addNodes(2)
	for i, name := range []string{"staging", "production"} {
		nodes[i].edit(func(node *corev1.Node) { node.Labels["node-restriction.kubernetes.io/pool"] = local.Replace(name) })
		f.pools = append(f.pools, &pool{f: f, name: local.Replace(name)})
		f.objects = append(f.objects, &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: local.Replace(name)}})
	}
	image, dir := f.push("2.0"), t.TempDir()

	blocks := shellBlocks(t, "images.md")
	for i, block := range blocks {
		if i == len(blocks)-1 {
			for _, n := range nodes {
				n.awaitVersions(oldVersion, "2.0", oldVersion)
			}
		}
		f.shell(dir, local.Replace(block), []string{cosign.Bin}, append(cosign.Env, "REPO="+f.repository.Name, "DIGEST="+image.Digest)...)
	}
	nodes[0].awaitVersions(oldVersion, "2.0", oldVersion, "2.0")
}
