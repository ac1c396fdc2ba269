//go:build e2e && linux

package e2e

import (
	"cmp"
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const driverApp = "driver"

// appPods lists those that have that value of the label app.
func appPods(t require.TestingT, c *labtest.Cluster, app string) []corev1.Pod {
	var pods corev1.PodList
	require.NoError(t, c.Client.List(c.Context(), &pods, client.MatchingLabels{"app": app}))
	return pods.Items
}

func awaitReadyPods(c *labtest.Cluster, app string, count int) {
	c.Await(app+" is Ready", func(t *assert.CollectT) {
		pods := appPods(t, c, app)
		require.Len(t, pods, count)
		for _, pod := range pods {
			assert.True(t, fixtures.PodIsReady(&pod), pod.Name)
		}
	})
}

// createApp is Create, but the test ends only once the workload's pods have: a later gate would watch them.
func createApp(c *labtest.Cluster, workload client.Object) {
	c.Cleanup(func(context.Context) {
		c.Await(workload.GetName()+" is gone", func(t *assert.CollectT) { assert.Empty(t, appPods(t, c, workload.GetName())) })
	})
	c.Create(workload)
}

// needing returns a DaemonSet whose pods need the pod network, and a file in the host's /run/driver.
func needing(c *labtest.Cluster, app, file string) *appsv1.DaemonSet {
	set := fixtures.DaemonSet(c.Server(app, 0))
	pod := &set.Spec.Template.Spec
	pod.Volumes = []corev1.Volume{{Name: "driver", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/run/driver"}}}}
	pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "driver", MountPath: "/driver"}}
	pod.Containers[0].Args = append(pod.Containers[0].Args, "-require=/driver/"+file)
	return set
}

// runDriver runs a DaemonSet that works on every sound image.
func runDriver(c *labtest.Cluster) {
	createApp(c, needing(c, driverApp, "loaded"))
	awaitReadyPods(c, driverApp, len(c.Nodes))
}

// runFailingDaemonSet runs one that works on none.
func runFailingDaemonSet(c *labtest.Cluster) {
	set := needing(c, "failing", "absent")
	createApp(c, set)
	c.Await("a DaemonSet fails on every node", func(t *assert.CollectT) {
		pods := appPods(t, c, set.Name)
		require.Len(t, pods, len(c.Nodes))
		for _, pod := range pods {
			assert.Positive(t, c.Container(t, &pod).RestartCount)
		}
	})
}

// pair is a probed Deployment of two replicas on two nodes, with no disruption budget.
type pair struct {
	cluster    *labtest.Cluster
	deployment *appsv1.Deployment
}

// runPair keeps it to these nodes, so that an evicted pod has to wait for its own. Its
// probe takes longer to pass than a controller that did not wait would to reach the other.
func runPair(c *labtest.Cluster, nodes ...*lab.Node) pair {
	deployment := c.Server("pair", 2)
	pod := &deployment.Spec.Template.Spec
	probe := pod.Containers[0].ReadinessProbe
	probe.PeriodSeconds, probe.SuccessThreshold = 2, 4
	allowed := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: labtest.Only(nodes...).MatchExpressions[0].Values}
	pod.Affinity = &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{allowed}}},
		}},
		PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: deployment.Spec.Selector},
		}},
	}
	createApp(c, deployment)
	awaitReadyPods(c, deployment.Name, 2)
	return pair{cluster: c, deployment: deployment}
}

// fewestReady replays every change to its pods since both were first Ready.
func (p pair) fewestReady(t *testing.T, watcher *invariants.Watcher) int {
	t.Helper()
	ready, started, fewest := map[types.UID]bool{}, false, 2
	for _, change := range changesInOrder(t, watcher) {
		pod, isPod := change.Object.(*corev1.Pod)
		if !isPod || pod.Labels["app"] != p.deployment.Name {
			continue
		}
		if delete(ready, pod.UID); !change.Deleted && fixtures.PodIsReady(pod) {
			ready[pod.UID] = true
		}
		if started = started || len(ready) == 2; started {
			fewest = min(fewest, len(ready))
		}
	}
	require.True(t, started, "the history lacks the pair")
	return fewest
}

func (p pair) remove(t *testing.T) {
	t.Helper()
	require.NoError(t, p.cluster.Client.Delete(t.Context(), p.deployment))
}

// changesInOrder returns the API's history as etcd took it.
func changesInOrder(t *testing.T, watcher *invariants.Watcher) []invariants.Change {
	t.Helper()
	history, err := watcher.History(t.Context())
	require.NoError(t, err)
	slices.SortStableFunc(history.Changes, func(a, b invariants.Change) int { return cmp.Compare(a.Revision, b.Revision) })
	return history.Changes
}
