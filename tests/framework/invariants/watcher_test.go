package invariants

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fakebootc"
)

func startAPIServer(t *testing.T) (*envtest.Environment, client.Client) {
	programs, err := tools.ControlPlane(t.Context())
	require.NoError(t, err)
	server := &envtest.Environment{
		BinaryAssetsDirectory: programs, UseExistingCluster: new(false),
		CRDDirectoryPaths: []string{"../../../config/crd"}, ErrorIfCRDPathMissing: true,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
		ControlPlaneStartTimeout: 3 * time.Minute, ControlPlaneStopTimeout: time.Minute,
	}
	server.ControlPlane.GetAPIServer().Configure().Set("bind-address", "127.0.0.1")
	config, err := server.Start()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })

	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	api, err := client.New(config, client.Options{Scheme: scheme})
	require.NoError(t, err)
	return server, api
}

func TestTheWatcherOrdersChangesAcrossResources(t *testing.T) {
	ctx := t.Context()
	server, api := startAPIServer(t)
	host := fakebootc.Host{Root: t.TempDir()}
	require.NoError(t, host.Init(fakebootc.Setup{}))
	_, err := host.Boot(ctx, "first")
	require.NoError(t, err)

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{v1alpha1.SlotAnnotation: "slot"}}}
	node.Spec.Unschedulable = true
	require.NoError(t, api.Create(ctx, node))
	bootcNode := &v1alpha1.BootcNode{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: v1alpha1.BootcNodeSpec{Pool: "pool", NodeUID: node.UID}}
	require.NoError(t, api.Create(ctx, bootcNode))
	bootcNode.Status.Staged = &v1alpha1.Deployment{Image: "registry.example/os", ImageDigest: newDigest}
	require.NoError(t, api.Status().Update(ctx, bootcNode))

	watcher, err := Watch(ctx, server.Config, map[string]Host{"a": host}, Rules{})
	require.NoError(t, err)
	defer watcher.Stop()

	// In one round alone the permit comes just before the pod is gone, not just after.
	const rounds, hasty = 30, 20
	for round := range rounds {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("web-", round)},
			Spec:       corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "web", Image: "web"}}},
		}
		require.NoError(t, api.Create(ctx, pod))
		bootcNode.Spec.Permit = &v1alpha1.Permit{
			ID: fmt.Sprint(round), Action: v1alpha1.ActionBootStaged, ImageDigest: newDigest,
			NodeUID: node.UID, Boot: v1alpha1.Boot{ID: "another"}, Deadline: metav1.Now(),
		}
		if round == hasty {
			require.NoError(t, api.Update(ctx, bootcNode))
		}
		require.NoError(t, api.Delete(ctx, pod, client.GracePeriodSeconds(0)))
		require.NoError(t, api.Update(ctx, bootcNode))
	}
	assert.EqualError(t, watcher.Verify(ctx), Violation{"P2", PermitBeforeDrain, "a", "permit 20 was given with default/web-20 still there"}.String())

	watcher.Excuse("a", PermitBeforeDrain)
	_, err = host.Boot(ctx, "second")
	require.NoError(t, err)
	assert.ErrorContains(t, watcher.Verify(ctx), string(UnpermittedReboot))
	watcher.AllowStrayReboot("a")
	assert.NoError(t, watcher.Verify(ctx))

	watcher.Stop()
	assert.ErrorContains(t, watcher.Verify(ctx), "the watch has ended", "a watcher that sees nothing must not pass")
}
