//go:build e2e && linux

package e2e

import (
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

func TestPoolRollsBackThenRebootsThenSoftReboots(t *testing.T) {
	c := use(t, defaults)
	newLogin(t, c)
	c.RunWorkload("web", 3, 2)
	runDriver(c)
	runFailingDaemonSet(c)
	watcher := c.KeepPromises(invariants.Rules{MaxUnavailable: 1})

	t.Log("A bad image")
	pool, bad := rollBackBadImage(t, c)

	t.Log("A good one, for two architectures")
	_, others := splitNodes(c)
	pair := runPair(c, others...)
	slowDownShutdown(c, others[0])
	c.Output(others[1], "systemctl", "restart", "dbus") // which leaves its logind running, but off the bus
	before, recovered := observe(t, c), time.Now()
	first, err := c.PushOS(t.Context(), ownName(t),
		osimage.Spec{Version: "2.0", Architecture: "s390x"}, osimage.Spec{Version: "2.0", Architecture: runtime.GOARCH})
	require.NoError(t, err)
	pool.Refresh()
	pool.AwaitDeployed(first.Digest)

	assert.Equal(t, 1, pair.fewestReady(t, watcher), "the Ready pods of a pair with no budget")
	pair.remove(t)
	assert.Equal(t, []string{bad.Digest}, pool.Get(t).Status.RejectedDigests)
	rebooted := observe(t, c)
	assertOneUpdate(t, before, rebooted, first.Platforms[runtime.GOARCH])
	for name, host := range rebooted.hosts {
		assert.NotEqual(t, before.hosts[name].bootID, host.bootID, "%s's boot ID", name)
		assert.Zero(t, host.softReboots, "%s's soft reboots", name)
	}

	t.Log("Another, with soft reboots")
	pool.Edit(func(pool *v1alpha1.BootcNodePool) {
		pool.Spec = followingPool(t, c, c.Nodes...)
		pool.Spec.Rollout.HealthGate.ReadySeconds = new(briefly)
		pool.Spec.Disruption.RebootPolicy = v1alpha1.AllowSoftReboot
	})
	second := newImage(t, c, "")
	pool.Refresh()
	pool.AwaitDeployed(second.Digest)

	softRebooted := observe(t, c)
	assertOneUpdate(t, rebooted, softRebooted, second.Digest)
	for name, host := range softRebooted.hosts {
		assert.Equal(t, rebooted.hosts[name].bootID, host.bootID, "%s's boot ID", name)
		assert.Equal(t, 1, host.softReboots, "%s's soft reboots", name)
	}

	status := pool.Get(t).Status
	assert.EqualValues(t, 3, status.UpdatedCount)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionDegraded, v1alpha1.ReasonHealthy)
	assertNoNodeWasDegraded(t, watcher, recovered)
	assertNoRebootUnderTheController(t, watcher)
	awaitSilence(c)
}

// assertNoRebootUnderTheController asserts that its pod had always left a node by the time of the permit.
func assertNoRebootUnderTheController(t *testing.T, watcher *invariants.Watcher) {
	t.Helper()
	controllers, permits := map[types.UID]string{}, map[string]bool{}
	for _, change := range changesInOrder(t, watcher) {
		switch object := change.Object.(type) {
		case *corev1.Pod:
			// A drain does not wait for the object of a pod that has ended.
			ended := change.Deleted || object.Status.Phase == corev1.PodSucceeded || object.Status.Phase == corev1.PodFailed
			if delete(controllers, object.UID); !ended && object.Labels[v1alpha1.ComponentLabel] == v1alpha1.ComponentController {
				controllers[object.UID] = object.Spec.NodeName
			}
		case *v1alpha1.BootcNode:
			if permit := object.Spec.Permit; permit != nil && !permits[permit.ID+object.Name] {
				permits[permit.ID+object.Name] = true
				assert.NotContains(t, slices.Collect(maps.Values(controllers)), object.Name, "the controller's node got a permit")
			}
		}
	}
	assert.NotEmpty(t, permits)
}

// slowDownShutdown has the node's next shutdown stop D-Bus well before the daemon's container. That is no fault of the host's.
func slowDownShutdown(c *labtest.Cluster, node *lab.Node) {
	c.Output(node, "systemd-run", "--unit=slow-to-stop", "--remain-after-exit", "--property=DefaultDependencies=no",
		"--property=Conflicts=shutdown.target", "--property=Before=shutdown.target dbus.socket",
		"--property=TimeoutStopSec=1min", "--property=ExecStop=sleep 7", "true")
}

func assertNoNodeWasDegraded(t *testing.T, watcher *invariants.Watcher, since time.Time) {
	t.Helper()
	history, err := watcher.History(t.Context())
	require.NoError(t, err)
	for _, change := range history.Changes {
		if node, ok := change.Object.(*v1alpha1.BootcNode); ok && change.Seen.After(since) {
			conditions := node.Status.Conditions
			assert.False(t, meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionDegraded), "%s: %v", node.Name, conditions)
		}
	}
}

// observation is what the machines and the API server say, with no word from Bootlace.
type observation struct {
	hosts      map[string]hostObservation
	evictions  int
	controller types.UID
}

type hostObservation struct {
	bootID, digest     string
	boots, softReboots int
	cordoned           bool
}

func observe(t *testing.T, c *labtest.Cluster) observation {
	t.Helper()
	seen := observation{hosts: map[string]hostObservation{}}
	for _, node := range c.Nodes {
		softReboots, err := strconv.Atoi(c.Output(node, "systemctl", "show", "--value", "--property=SoftRebootsCount"))
		require.NoError(t, err)
		seen.hosts[node.Name] = hostObservation{
			bootID:      c.Output(node, "cat", "/proc/sys/kernel/random/boot_id"),
			digest:      currentBoot(t, node).Digest,
			boots:       len(boots(t, node)),
			softReboots: softReboots,
			cordoned:    c.NodeObject(t, node).Spec.Unschedulable,
		}
	}
	for _, write := range writes(t, c) {
		if write.Object.Subresource == "eviction" && write.Response.Code < 300 {
			seen.evictions++
		}
	}
	c.Await("the controller's pod is ready", func(t *assert.CollectT) {
		pods := c.Pods(t, v1alpha1.ComponentController)
		require.Len(t, pods, 1)
		require.Equal(t, corev1.PodRunning, pods[0].Status.Phase)
		require.True(t, pods[0].Status.ContainerStatuses[0].Ready)
		seen.controller = pods[0].UID
	})
	return seen
}

func assertOneUpdate(t *testing.T, before, after observation, digest string) {
	t.Helper()
	for name, host := range after.hosts {
		assert.Equal(t, digest, host.digest, "%s's image", name)
		assert.Equal(t, before.hosts[name].boots+1, host.boots, "%s's boots", name)
		assert.False(t, host.cordoned, "%s is cordoned", name)
	}
	assert.GreaterOrEqual(t, after.evictions-before.evictions, 3, "every replica was in the way of a reboot")
	assert.NotEqual(t, before.controller, after.controller, "the controller's pod has moved")
}

func writes(t require.TestingT, c *labtest.Cluster) []lab.Write {
	all, err := c.Writes()
	require.NoError(t, err)
	return all
}

// awaitSilence waits for a spell, longer than a lease, in which only the lease is written.
func awaitSilence(c *labtest.Cluster) {
	c.Await("Bootlace has written nothing but its lease for a while", func(t *assert.CollectT) {
		var last lab.Write
		for _, write := range writes(t, c) {
			if strings.HasPrefix(write.User.Name, "system:serviceaccount:"+lab.Namespace+":") && write.Object.Resource != "leases" {
				last = write
			}
		}
		require.NotZero(t, last.Time, "the audit log has no write by Bootlace")
		assert.Greater(t, time.Since(last.Time), 16*time.Second, "last write: %+v", last)
	})
}
