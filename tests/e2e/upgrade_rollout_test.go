//go:build e2e && linux

package e2e

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// rollout is a pool on its way to a new, private image. Each node's drain lasts until it is let through.
type rollout struct {
	*user
	pool        labtest.Pool
	uid         types.UID
	nodes       []*lab.Node
	digest      string
	bootsBefore map[*lab.Node]int
}

// startRollout returns once as many drains have begun as the budget allows.
func (u *user) startRollout(budget int32, nodes ...*lab.Node) *rollout {
	u.t.Helper()
	r := &rollout{user: u, nodes: nodes, digest: newImage(u.t, u.Cluster, "").Digest, bootsBefore: map[*lab.Node]int{}}
	newLogin(u.t, u.Cluster)
	for _, node := range nodes {
		r.bootsBefore[node] = len(boots(u.t, node))
		u.Create(r.blocker(node))
		u.Create(fixtures.DisruptionBudget(r.blocker(node), 1))
	}
	for _, node := range nodes {
		awaitReadyPods(u.Cluster, r.blocker(node).Name, 1)
	}
	u.KeepPromises(invariants.Rules{MaxUnavailable: int(budget), CRDsChange: true})

	spec := followingPool(u.t, u.Cluster, nodes...)
	spec.Rollout.MaxUnavailable = new(intstr.FromInt32(budget))
	r.pool = u.CreatePool("workers", spec)
	r.uid = r.pool.Get(u.t).UID
	u.Await("the drains have begun", func(t *assert.CollectT) { assert.Len(t, r.cordoned(t), int(budget)) })
	return r
}

// blocker has one pod, on that node. Its disruption budget holds the drain up.
func (r *rollout) blocker(node *lab.Node) *appsv1.Deployment {
	blocker := r.Server("blocker-"+node.Name, 1)
	blocker.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node.Name}
	return blocker
}

func (r *rollout) letThrough(nodes ...*lab.Node) {
	r.t.Helper()
	for _, node := range nodes {
		require.NoError(r.t, client.IgnoreNotFound(r.Client.Delete(r.Context(), fixtures.DisruptionBudget(r.blocker(node), 1))))
	}
}

func (r *rollout) cordoned(t require.TestingT) (nodes []*lab.Node) {
	for _, node := range r.nodes {
		if r.NodeObject(t, node).Spec.Unschedulable {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// finish lets all drains through, and requires that the same pool has then rebooted each node once.
func (r *rollout) finish() {
	r.t.Helper()
	r.letThrough(r.nodes...)
	r.pool.AwaitDeployed(r.digest)
	r.pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonHealthy)
	assert.Equal(r.t, r.uid, r.pool.Get(r.t).UID)
	assert.Empty(r.t, r.cordoned(r.t))
	for _, node := range r.nodes {
		since := r.newBoots(r.t, node)
		require.Len(r.t, since, 1, "%s's reboots", node.Name)
		assert.Equal(r.t, r.digest, since[0].Digest, "%s's image", node.Name)
	}
}

func (r *rollout) newBoots(t require.TestingT, node *lab.Node) []fakebootc.Boot {
	return boots(t, node)[r.bootsBefore[node]:]
}
