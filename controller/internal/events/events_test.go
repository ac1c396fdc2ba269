package events

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/dryrun"
	"bootlace/controller/plan"
)

var oldDigest, newDigest = "sha256:" + strings.Repeat("a", 64), "sha256:" + strings.Repeat("b", 64)

func threeNodes() plan.Snapshot {
	pool := &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: "workers", Finalizers: []string{v1alpha1.PoolFinalizer}}}
	pool.Spec.NodeSelector.MatchLabels = map[string]string{"role": "worker"}
	pool.Spec.Image = &v1alpha1.ImageSpec{Ref: "registry.example/os@" + newDigest}
	cluster := plan.Snapshot{
		Now:   time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC),
		Pools: []plan.Pool{{Object: pool, Target: plan.Target{Repository: "registry.example/os", Digest: newDigest, Pinned: true}}},
	}
	for _, name := range []string{"n1", "n2", "n3"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: pool.Spec.NodeSelector.DeepCopy().MatchLabels}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		cluster.Nodes = append(cluster.Nodes, plan.Node{Name: name, Object: node, DaemonRunning: true, Bootc: &v1alpha1.BootcNode{
			ObjectMeta: metav1.ObjectMeta{Name: name, Generation: 1},
			Spec:       v1alpha1.BootcNodeSpec{Pool: pool.Name, NodeUID: node.UID},
			Status:     v1alpha1.BootcNodeStatus{Boot: v1alpha1.Boot{ID: "first"}, Booted: &v1alpha1.Deployment{ImageDigest: oldDigest}},
		}})
	}
	return cluster
}

// warningsOfRollout updates three nodes under the real planner. A budget blocks each drain
// for a while, and afterwards so many of the workload's two pods are Ready.
func warningsOfRollout(t *testing.T, blocked time.Duration, ready int32) (warnings []string) {
	t.Helper()
	cluster, recorder := threeNodes(), NewRecorder(&server{}, "host")
	web := v1alpha1.Workload{PodOwner: v1alpha1.PodOwner{Kind: "Deployment", Namespace: "shop", Name: "web"}, Ready: 2}
	lookAtPods := func(task plan.PodTask) *plan.PodReport {
		report := &plan.PodReport{ID: task.ID}
		switch drain := task.Drain; {
		case drain == nil:
			report.Workloads = []v1alpha1.Workload{{PodOwner: web.PodOwner, Ready: ready}}
		case drain.Preview:
			report.Drain.Census.Workloads = []v1alpha1.Workload{web}
		case cluster.Now.Sub(drain.CordonedAt) < blocked:
			report.Drain = plan.DrainReport{Remaining: 1, Blocked: true, Detail: "pod shop/web-1 is protected"}
		}
		return report
	}
	for pass := range 1500 {
		cluster.Now, cluster.Nonce = cluster.Now.Add(time.Second), fmt.Sprint("slot-", pass)
		for _, node := range cluster.Nodes {
			dryrun.Report(node.Bootc, cluster.Now)
			node.Object.Status.NodeInfo.BootID = node.Bootc.Status.Boot.ID
		}
		before, next := cluster, plan.Next(cluster)
		before.Nodes = slices.Clone(cluster.Nodes)
		_, err := dryrun.Execute(&cluster, &next)
		require.NoError(t, err)
		recorder.Committed(&before, &next)
		recorder.NodesChanged(&before, next.Nodes, next.BootcNodes)
		dryrun.RunPodTasks(&cluster, next.PodTasks, lookAtPods)
	}
	require.Equal(t, newDigest, cluster.Pools[0].Object.Status.DeployedDigest)

	close(recorder.queue)
	for event := range recorder.queue {
		if event.Type == corev1.EventTypeWarning {
			warnings = append(warnings, event.regarding.Name+" "+event.Reason+": "+event.Note)
		}
	}
	return warnings
}

func onEachNode(warning string) []string {
	return []string{"n1 " + warning, "n2 " + warning, "n3 " + warning}
}

func TestHealthyDrainsBringNoWarning(t *testing.T) {
	assert.Empty(t, warningsOfRollout(t, 20*time.Second, 2))
}

func TestADrainThatStaysBlockedIsToldOnce(t *testing.T) {
	assert.Equal(t, onEachNode("DrainBlocked: Blocked while draining: pod shop/web-1 is protected"), warningsOfRollout(t, 3*time.Minute, 2))
}

func TestAWorkloadThatDoesNotRecoverIsToldOnce(t *testing.T) {
	const warning = "WorkloadShort: Five minutes after the node's return, Deployment shop/web has 1 Ready pods, and had 2. The rollout goes on"
	assert.Equal(t, onEachNode(warning), warningsOfRollout(t, 0, 1))
}
