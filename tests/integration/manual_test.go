package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fixtures/signing"
	"bootlace/tests/framework/manual"
	"bootlace/tests/framework/sandbox"
)

// newReader has kubectl and the plugin, for that cluster.
func newReader(t *testing.T, c *sandbox.Cluster, path ...string) manual.Reader {
	t.Helper()
	plugin, err := buildPlugin()
	require.NoError(t, err)
	return manual.Reader{
		T: t, Dir: t.TempDir(), Patience: 2 * timeout,
		Path: append(path, filepath.Dir(plugin), filepath.Dir(c.KubectlPath)), Env: []string{"KUBECONFIG=" + c.Kubeconfig},
	}
}

func TestThePageFromASigningPipelineToProduction(t *testing.T) {
	f := newFixture(t)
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
	image := f.push("2.0")

	reader := newReader(t, f.Cluster, cosign.Bin).With(cosign.Env...).With("REPO="+f.repository.Name, "DIGEST="+image.Digest)
	for _, block := range manual.Blocks(t, "tasks/promote.md") {
		reader.Run(local.Replace(block))
	}
	nodes[0].awaitVersions(oldVersion, "2.0")
	f.pools[1].set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Windows = nil })
	nodes[1].awaitVersions(oldVersion, "2.0")
}
