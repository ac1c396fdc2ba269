//go:build e2e && linux

// Package e2e runs the built image and the chart on the lab's real nodes.
//
// All tests share one lab, and each begins by giving the release the values that it needs.
// They run in the order of their files, which keeps those with like values together.
// The tests named TestInstall… and TestUpgrade… begin with no release; `make upgrade-test` runs those.
package e2e

import (
	"context"
	"crypto/rand"
	"flag"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const (
	allowedNamespace = "team-a"
	checksNamespace  = "checks"
)

// defaults are the values of the release, unless a test needs others.
var defaults = chart.Values{PullSecretNamespaces: []string{allowedNamespace}, HookNamespaces: []string{checksNamespace}}

func TestMain(m *testing.M) {
	// Parallel tests wait for their nodes, so the number of cores is no limit.
	if err := flag.Set("test.parallel", "3"); err != nil {
		panic(err)
	}
	labtest.Main(m, "e2e", func(ctx context.Context, l *lab.Lab) error { return l.Complete(ctx, &defaults) }, labtest.NoPasswordLeaked)
}

// use gives the test the whole lab, with a release that has these values.
func use(t *testing.T, values chart.Values) *labtest.Cluster {
	t.Helper()
	c := labtest.Use(t)
	awaitNoDaemons(c)
	c.Upgrade(values)
	return c
}

// awaitNoDaemons comes before any look at what is left on a host, which a daemon can still change while it stops.
func awaitNoDaemons(c *labtest.Cluster) {
	c.Await("the daemons are gone", func(t *assert.CollectT) { assert.Empty(t, c.Pods(t, v1alpha1.ComponentDaemon)) })
}

// ownName names the test's tag, its user at the registry and its pull secret, so that tests can run side by side.
func ownName(t *testing.T) string {
	return strings.ToLower(strings.TrimPrefix(path.Base(t.Name()), "Test"))
}

// pullSecret is outside the release's namespace, so only pullSecretNamespaces lets the controller read it.
func pullSecret(t *testing.T) v1alpha1.SecretReference {
	return v1alpha1.SecretReference{Namespace: allowedNamespace, Name: ownName(t)}
}

// newLogin gives the test's user a new password at the OS registry, and writes it to the test's pull secret.
func newLogin(t *testing.T, c *labtest.Cluster) labtest.Login {
	t.Helper()
	login := labtest.Login{Key: c.OSRegistry.Host, User: ownName(t), Password: rand.Text()}
	require.NoError(t, c.ApplyLogin(t.Context(), pullSecret(t), login.User, login.Password, c.OSRegistry))
	return login
}

// newImage moves the test's tag to an image that no node runs yet.
func newImage(t *testing.T, c *labtest.Cluster, defect osimage.Defect) osimage.Pushed {
	t.Helper()
	pushed, err := c.PushOS(t.Context(), ownName(t), osimage.Spec{Version: rand.Text(), Defect: defect})
	require.NoError(t, err)
	return pushed
}

// followingPool keeps the nodes on the test's tag.
func followingPool(t *testing.T, c *labtest.Cluster, nodes ...*lab.Node) v1alpha1.BootcNodePoolSpec {
	return v1alpha1.BootcNodePoolSpec{
		NodeSelector:  labtest.Only(nodes...),
		Image:         &v1alpha1.ImageSpec{Ref: c.OSImage(ownName(t))},
		PullSecretRef: new(pullSecret(t)),
	}
}

// pausedPool downloads the test's tag, and reboots nothing.
func pausedPool(t *testing.T, c *labtest.Cluster, nodes ...*lab.Node) v1alpha1.BootcNodePoolSpec {
	spec := followingPool(t, c, nodes...)
	spec.Rollout.Paused = true
	return spec
}

func setPaused(pool labtest.Pool, paused bool) {
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Rollout.Paused = paused })
}

// splitNodes returns the controller's node, and those that can fail while the controller watches.
func splitNodes(c *labtest.Cluster) (controllers *lab.Node, others []*lab.Node) {
	c.Await("the controller has a node", func(t *assert.CollectT) {
		pods := c.Pods(t, v1alpha1.ComponentController)
		require.Len(t, pods, 1)
		var err error
		controllers, err = c.Node(pods[0].Spec.NodeName)
		require.NoError(t, err)
	})
	return controllers, slices.DeleteFunc(slices.Clone(c.Nodes), func(node *lab.Node) bool { return node == controllers })
}

// runningDaemon waits until the node has one daemon, which runs.
func runningDaemon(c *labtest.Cluster, node *lab.Node) (pod corev1.Pod) {
	c.Await("one daemon runs on "+node.Name, func(t *assert.CollectT) {
		pods := slices.DeleteFunc(c.Pods(t, v1alpha1.ComponentDaemon), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node.Name })
		require.Len(t, pods, 1)
		pod = pods[0]
		assert.Equal(t, corev1.PodRunning, pod.Status.Phase)
	})
	return pod
}

// boots returns the host's own record of its boots, oldest first.
func boots(t require.TestingT, node *lab.Node) []fakebootc.Boot {
	journal, err := node.Host().Journal()
	require.NoError(t, err)
	return journal
}

func currentBoot(t require.TestingT, node *lab.Node) fakebootc.Boot {
	journal := boots(t, node)
	return journal[len(journal)-1]
}

// bootsSince returns a function that tells, for each of the test's nodes that has
// rebooted since this call, the boots that it has had.
func bootsSince(t *testing.T, c *labtest.Cluster) func() map[*lab.Node][]fakebootc.Boot {
	before := map[*lab.Node]int{}
	for _, node := range c.Taken() {
		before[node] = len(boots(t, node))
	}
	return func() map[*lab.Node][]fakebootc.Boot {
		later := map[*lab.Node][]fakebootc.Boot{}
		for node, count := range before {
			if all := boots(t, node); len(all) > count {
				later[node] = all[count:]
			}
		}
		return later
	}
}

func staged(t require.TestingT, node *lab.Node) *fakebootc.Deployment {
	state, err := node.Host().State()
	require.NoError(t, err)
	return state.Staged
}

// setFaults gives a node faults until the test ends.
func setFaults(t *testing.T, c *labtest.Cluster, node *lab.Node, faults fakebootc.Faults) {
	t.Helper()
	require.NoError(t, node.SetFaults(t.Context(), faults))
	c.Cleanup(func(ctx context.Context) { require.NoError(t, node.SetFaults(ctx, fakebootc.Faults{})) })
}
