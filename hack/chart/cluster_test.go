package chart_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"bootlace/hack/chart"
	"bootlace/hack/tools"
)

const serverTimeout = 2 * time.Minute

func startAPIServer(t *testing.T) *rest.Config {
	t.Helper()
	programs, err := tools.ControlPlane(t.Context())
	require.NoError(t, err)
	environment := &envtest.Environment{
		BinaryAssetsDirectory:    programs,
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: serverTimeout,
		ControlPlaneStopTimeout:  serverTimeout,
	}
	config, err := environment.Start()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, environment.Stop()) })
	return config
}

func TestTheControllerMeetsTheRestrictedLevel(t *testing.T) {
	ctx, admin := t.Context(), kubernetes.NewForConfigOrDie(startAPIServer(t))
	source, err := chart.LoadSource()
	require.NoError(t, err)
	manifest, err := source.Render(chart.Release{Name: "bootlace", Namespace: "ops"}, chart.Values{})
	require.NoError(t, err)
	restricted := metav1.ObjectMeta{Name: "ops", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}
	_, err = admin.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: restricted}, metav1.CreateOptions{})
	require.NoError(t, err)
	create := func(name string, spec corev1.PodSpec) error {
		_, err := admin.CoreV1().Pods("ops").Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
		return err
	}

	require.NoError(t, create("controller", manifest.Controller().Spec))
	require.ErrorContains(t, create("daemon", manifest.Daemon().Spec), "violates PodSecurity", "the level should be in force")
}
