package forecast

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const repository = "registry.example/os"

var oldDigest, newDigest = "sha256:" + strings.Repeat("a", 64), "sha256:" + strings.Repeat("b", 64)

// newPool selects the nodes whose role is its name, and is pinned to newDigest.
func newPool(name string) *v1alpha1.BootcNodePool {
	pool := &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.NodeSelector.MatchLabels = map[string]string{"role": name}
	pool.Spec.Image = &v1alpha1.ImageSpec{Ref: repository + "@" + newDigest}
	return pool
}

// newCluster has the pool "workers", whose nodes all run oldDigest from the tag "stable".
func newCluster(names ...string) Cluster {
	pool := newPool("workers")
	pool.Spec.Image.Ref = repository + ":stable"
	pool.Status = v1alpha1.BootcNodePoolStatus{TargetRef: pool.Spec.Image.Ref, TargetDigest: oldDigest, DeployedDigest: oldDigest}
	snapshot := plan.Snapshot{Now: time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC), ReleaseTimeout: time.Minute}
	snapshot.Pools = []plan.Pool{{Object: pool, Target: plan.Target{Repository: repository, Digest: oldDigest}}}
	for _, name := range names {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), Labels: map[string]string{"role": "workers", v1alpha1.ManagedLabel: "true"},
		}}
		node.Status.NodeInfo.BootID = "boot"
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		bootc := &v1alpha1.BootcNode{
			ObjectMeta: metav1.ObjectMeta{Name: name, Generation: 1},
			Spec:       v1alpha1.BootcNodeSpec{Pool: "workers", NodeUID: node.UID},
			Status:     v1alpha1.BootcNodeStatus{ObservedGeneration: 1, Boot: v1alpha1.Boot{ID: "boot"}, Booted: &v1alpha1.Deployment{ImageDigest: oldDigest}},
		}
		snapshot.Nodes = append(snapshot.Nodes, plan.Node{Name: name, Object: node, Bootc: bootc, DaemonRunning: true})
	}
	return Cluster{Snapshot: snapshot}
}

func TestAForecastPlacesEveryNodeAndChangesNothing(t *testing.T) {
	cluster := newCluster("a", "b", "c", "current", "down", "held", "leader", "leaves", "new")
	nodes := cluster.Snapshot.Nodes
	for i, zone := range []string{"z2", "z1", "z2", "z1", "z1", "z1", "z0", "z1", "z1"} {
		nodes[i].Object.Labels["zone"] = zone
	}
	nodes[3].Bootc.Status.Booted.ImageDigest = newDigest
	nodes[4].Object.Status.Conditions = nil
	nodes[5].Object.Annotations = map[string]string{v1alpha1.HoldAnnotation: "true"}
	nodes[7].Object.Labels["role"] = "storage"
	nodes[8].Bootc, nodes[8].DaemonRunning = nil, false
	cluster.Snapshot.LeaderNode, cluster.Snapshot.HookNamespaces = "leader", []string{"ops"}
	cluster.Pods = []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Controller: new(true)}}},
		Spec:       corev1.PodSpec{NodeName: "c"},
	}}
	cluster.Budgets = []policyv1.PodDisruptionBudget{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
	}}
	pool := newPool("workers")
	pool.Spec.Hooks.PreDrain = []v1alpha1.HookReference{{Namespace: "ops"}}
	pool.Spec.Rollout = v1alpha1.RolloutSpec{
		Paused: true, TopologyKey: "zone", MaxUnavailable: new(intstr.FromInt32(3)), MinReadySeconds: 60,
		Canary:  &v1alpha1.Canary{Nodes: 1, SoakSeconds: 3600},
		Windows: []v1alpha1.Window{{Start: "22:00", End: "04:00"}},
	}
	before, err := json.Marshal([]any{cluster, pool})
	require.NoError(t, err)

	got := Of(cluster, []*v1alpha1.BootcNodePool{pool})[0]
	assert.Equal(t, []Reboot{
		{Node: "b", Round: 1, Domain: "z1", Canary: true},
		{Node: "new", Round: 2, Domain: "z1", Assumed: true},
		{Node: "a", Round: 3, Domain: "z2"},
		{Node: "c", Round: 3, Domain: "z2", Blocked: "pod shop/db-0 is protected by PodDisruptionBudget shop/db"},
		{Node: "leader", Round: 4, Domain: "z0"},
	}, got.Reboots)
	assert.Equal(t, [][]string{{"new"}, {"leaves"}, {"current"}, {"held"}, nil}, [][]string{got.Joining, got.Leaving, got.Current, got.Held, got.Problems})
	assert.Equal(t, []Stuck{{"down", "not Ready"}}, got.Stuck)
	assert.True(t, got.Paused)
	assert.Equal(t, 10*time.Hour, got.Window.Until.Sub(cluster.Snapshot.Now))

	after, err := json.Marshal([]any{cluster, pool})
	require.NoError(t, err)
	assert.JSONEq(t, string(before), string(after))
}

func TestAForecastNamesNodesThatWouldNotBeDrained(t *testing.T) {
	cluster, pool := newCluster("bare", "cordoned", "fine"), newPool("workers")
	pool.Spec.Rollout.MaxUnavailable = new(intstr.FromInt32(2))
	cluster.Pods = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "debug"}, Spec: corev1.PodSpec{NodeName: "bare"}}}
	cluster.Snapshot.Nodes[1].Object.Spec.Unschedulable = true

	got := Of(cluster, []*v1alpha1.BootcNodePool{pool})[0]
	assert.Equal(t, []Reboot{{Node: "fine", Round: 1, Canary: true}}, got.Reboots)
	assert.Equal(t, []Stuck{
		{"bare", "its drain could not end: pod shop/debug has no owner to start it again, and deleteUnmanagedPods is false"},
		{"cordoned", "staged, but someone else has cordoned it"},
	}, got.Stuck)
}

func TestAHookThatCannotRunStopsTheForecast(t *testing.T) {
	cluster := newCluster("a")
	cluster.HookProblems = map[string]string{"workers": "CronJob ops/check does not exist"}
	got := Of(cluster, []*v1alpha1.BootcNodePool{newPool("workers")})[0]
	assert.Contains(t, fmt.Sprint(got.Problems), "CronJob ops/check does not exist")
	assert.Empty(t, got.Reboots)
}

func TestWhereTheDigestComesFrom(t *testing.T) {
	const stable, other = repository + ":stable", repository + ":other"
	const manual = v1alpha1.ApprovalManual
	for name, test := range map[string]struct {
		spec    v1alpha1.ImageSpec
		want    Image
		reboots int
	}{
		"pinned":          {v1alpha1.ImageSpec{Ref: stable + "@" + oldDigest}, Image{Digest: oldDigest, Pinned: true}, 0},
		"the same tag":    {v1alpha1.ImageSpec{Ref: stable, Approval: manual}, Image{Digest: oldDigest}, 0},
		"newly approved":  {v1alpha1.ImageSpec{Ref: stable, Approval: manual, ApprovedDigest: newDigest}, Image{Digest: newDigest}, 1},
		"made automatic":  {v1alpha1.ImageSpec{Ref: stable}, Image{Digest: newDigest}, 1},
		"another tag":     {v1alpha1.ImageSpec{Ref: other}, Image{}, 1},
		"another, manual": {v1alpha1.ImageSpec{Ref: other, Approval: manual}, Image{NeedsApproval: true}, 1},
	} {
		cluster, pool := newCluster("a"), newPool("workers")
		cluster.Snapshot.Pools[0].Object.Status.AvailableDigest = newDigest
		pool.Spec.Image, test.want.Ref = &test.spec, test.spec.Ref
		got := Of(cluster, []*v1alpha1.BootcNodePool{pool})[0]
		assert.Equal(t, &test.want, got.Image, name)
		assert.Len(t, got.Reboots, test.reboots, name)
	}
}

func TestPoolsInOneFileAreForecastTogether(t *testing.T) {
	cluster := newCluster("a", "b")
	cluster.SecretNamespaces = []string{"ops"}
	cluster.Snapshot.Nodes[1].Object.Labels["role"] = "storage"
	storage, rival, refused := newPool("storage"), newPool("rival"), newPool("refused")
	storage.Spec.Rollout.After = []string{"workers"}
	rival.Spec.NodeSelector.MatchLabels["role"] = "workers"
	refused.Spec.PullSecretRef = &v1alpha1.SecretReference{Namespace: "shop", Name: "pull"}

	got := Of(cluster, []*v1alpha1.BootcNodePool{storage, rival, refused})
	assert.Equal(t, []Reboot{{Node: "b", Round: 1, Canary: true}}, got[0].Reboots, "its image is known from its old pool")
	assert.Equal(t, []Conflict{{Node: "a", Owner: "workers"}}, got[1].Conflicts)
	assert.Empty(t, got[1].Nodes)
	assert.Contains(t, fmt.Sprint(got[2].Problems), "Secret shop/pull would be refused")
}

func TestALargeClusterGetsItsWholeOrder(t *testing.T) {
	var names, order []string
	for i := range 5000 {
		names = append(names, fmt.Sprintf("n%04d", i))
	}
	got := Of(newCluster(names...), []*v1alpha1.BootcNodePool{newPool("workers")})[0]
	for _, reboot := range got.Reboots {
		order = append(order, reboot.Node)
	}
	require.Equal(t, names, order)
	assert.Equal(t, []int{1, 2, 0}, []int{got.Reboots[0].Round, got.Reboots[1].Round, got.Reboots[4999].Round})
}
