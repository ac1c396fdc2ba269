package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/sandbox"
)

// trackingMarks are how Argo CD, Flux, Helm and kubectl know an object for theirs, and so prune it.
const trackingMarks = `{"metadata": {
  "labels": {"app.kubernetes.io/instance": "bootlace", "kustomize.toolkit.fluxcd.io/name": "pools"},
  "annotations": {"argocd.argoproj.io/tracking-id": "pools", "meta.helm.sh/release-name": "bootlace",
    "kubectl.kubernetes.io/last-applied-configuration": "{}"}}}`

func TestWhatTheControllerMakesInheritsNoTrackingLabels(t *testing.T) {
	f := newPrivateFixture(t)
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitHealth(v1alpha1.ReasonHealthy)
	generation := pool.object().Generation
	for _, source := range []client.Object{
		pool.object(), f.secret,
		read[corev1.ConfigMap](f, sandbox.Namespace, sandbox.RegistryCA),
		read[corev1.ServiceAccount](f, sandbox.Namespace, daemonAccount),
	} {
		require.NoError(t, f.Client.Patch(f.ctx, source, mergePatch(trackingMarks)))
	}

	// The copies are older than the labels and annotations, so they are made again.
	secret := func() *corev1.Secret { return read[corev1.Secret](f, sandbox.Namespace, pullsecret.SecretName) }
	bundle := func() *corev1.ConfigMap { return read[corev1.ConfigMap](f, sandbox.Namespace, cabundle.ConfigMapName) }
	copied := func() bool { return secret() != nil && bundle() != nil }
	f.eventually("the copies are made", copied)
	f.remove(secret())
	f.remove(bundle())
	f.eventually("the copies are made again", copied)
	n := f.addNode()
	pool.awaitState(v1alpha1.ReasonAllUpdated, "1 of 1 nodes")
	pool.awaitDeployed(image)

	// A copy has one label of its own, which tells it from someone else's object of that name.
	own := map[string]string{"app.kubernetes.io/managed-by": "bootlace"}
	for made, labels := range map[client.Object]map[string]string{
		secret(): own, bundle(): own, n.bootcNode(): nil, read[corev1.ConfigMap](f, sandbox.Namespace, ledgerName): nil,
	} {
		assert.Equal(t, labels, made.GetLabels(), made.GetName())
		assert.Empty(t, made.GetAnnotations(), made.GetName())
	}
	assert.Equal(t, generation, pool.object().Generation, "the controller wrote the pool's spec")
}
