package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

func TestRemountsBackOffAndEnd(t *testing.T) {
	node := &v1alpha1.BootcNode{}
	var schedule remounts
	start := time.Unix(1, 0)
	attempts := func() (seconds []float64) {
		for now := start; !now.IsZero(); {
			due, again := schedule.due(now, map[string]*v1alpha1.BootcNode{"n1": node}, map[string]*daemonPod{"pod": {node: "n1", running: true}})
			if len(due) > 0 {
				seconds = append(seconds, now.Sub(start).Seconds())
			}
			now = again
		}
		return seconds
	}
	assert.Empty(t, attempts(), "the mounts are current")

	node.Spec.PullSecretHash = "1"
	assert.Equal(t, []float64{0, 0.5, 1.5, 3.5, 7.5, 15.5, 31.5}, attempts())
	assert.Empty(t, attempts())

	node.Spec.TrustedCAHash, node.Generation = "2", 1
	assert.Empty(t, attempts(), "the daemon has not looked yet")
	node.Status.ObservedGeneration = 1
	assert.NotEmpty(t, attempts())
}

func TestOnlyDaemonsPodsAreListedAndWatched(t *testing.T) {
	ctx, tenant := t.Context(), server.Tenant(t, "secrets", "unused")
	store := &Store{core: tenant.Admin.CoreV1(), daemonNamespace: tenant.Namespace}
	none, err := store.daemonPods().ListWithContext(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	for _, component := range []string{"other", v1alpha1.ComponentDaemon} {
		_, err := store.core.Pods(tenant.Namespace).Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: component, Labels: map[string]string{v1alpha1.ComponentLabel: component}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "unused"}}},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
	}

	listed, err := store.daemonPods().ListWithContext(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, listed.(*corev1.PodList).Items, 1)
	watch, err := store.daemonPods().WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: none.(*corev1.PodList).ResourceVersion})
	require.NoError(t, err)
	defer watch.Stop()
	assert.Equal(t, v1alpha1.ComponentDaemon, (<-watch.ResultChan()).Object.(*corev1.Pod).Name)
}
