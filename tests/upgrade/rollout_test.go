//go:build e2e && linux

package upgrade

import (
	"context"
	"crypto/rand"
	"encoding/base64"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const registryUser = "robot"

// pullSecret is outside the release's namespace, so only pullSecretNamespaces lets the controller read it.
var pullSecret = v1alpha1.SecretReference{Namespace: "team-a", Name: "os-pull"}

// rollout is a pool on its way to a new, private image. Each node's drain lasts until it is let through.
type rollout struct {
	*scene
	pool        labtest.Pool
	uid         types.UID
	nodes       []*lab.Node
	digest      string
	bootsBefore map[*lab.Node]int
}

// startRollout returns once as many drains have begun as the budget allows.
func (s *scene) startRollout(budget int32, nodes ...*lab.Node) *rollout {
	s.t.Helper()
	image, err := s.PushOS(s.Context(), "stable", osimage.Spec{Version: rand.Text()})
	require.NoError(s.t, err)
	r := &rollout{scene: s, nodes: nodes, digest: image.Digest, bootsBefore: map[*lab.Node]int{}}
	r.newLogin()
	for _, node := range nodes {
		r.bootsBefore[node] = len(boots(s.t, node))
		s.Cleanup(func(context.Context) { r.letThrough(node) })
		require.NoError(s.t, s.Client.Create(s.Context(), r.obstacle(node)))
	}
	s.KeepPromises(invariants.Rules{MaxUnavailable: int(budget), CRDsChange: true})

	spec := v1alpha1.BootcNodePoolSpec{
		NodeSelector:  labtest.Only(nodes...),
		Image:         &v1alpha1.ImageSpec{Ref: s.OSImage("stable")},
		PullSecretRef: new(pullSecret),
	}
	spec.Rollout.MaxUnavailable = new(intstr.FromInt32(budget))
	r.pool = s.CreatePool("workers", spec)
	r.uid = r.pool.Get(s.t).UID
	s.Await("the drains have begun", func(t *assert.CollectT) { assert.Len(t, r.cordoned(t), int(budget)) })
	return r
}

// obstacle is a pod with no owner, which a drain waits for.
func (r *rollout) obstacle(node *lab.Node) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "obstacle-" + node.Name},
		Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "idle", Image: r.WorkloadImage()}}},
	}
}

func (r *rollout) letThrough(nodes ...*lab.Node) {
	r.t.Helper()
	for _, node := range nodes {
		require.NoError(r.t, client.IgnoreNotFound(r.Client.Delete(r.Context(), r.obstacle(node), client.GracePeriodSeconds(0))))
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

// newLogin changes the registry's password, and returns it as hosts store it.
func (r *rollout) newLogin() (auth string) {
	r.t.Helper()
	password := rand.Text()
	require.NoError(r.t, r.ApplyLogin(r.Context(), pullSecret, registryUser, password, r.OSRegistry))
	return base64.StdEncoding.EncodeToString([]byte(registryUser + ":" + password))
}

// rotateLogin shows that the whole way from the team's Secret to the hosts is open.
func (r *rollout) rotateLogin() {
	r.t.Helper()
	auth := r.newLogin()
	r.Await("a new password has reached the hosts", func(t *assert.CollectT) {
		for _, node := range r.nodes {
			file, err := node.Output(r.Context(), "cat", "/run/ostree/auth.json")
			require.NoError(t, err)
			assert.Contains(t, file, auth, node.Name)
		}
	})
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

func boots(t require.TestingT, node *lab.Node) []fakebootc.Boot {
	journal, err := node.Host().Journal()
	require.NoError(t, err)
	return journal
}
