package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/sandbox"
)

func healthTimeout(seconds int32) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.HealthGate.TimeoutSeconds = seconds }
}

func TestAnImageThatBreaksADaemonSetIsTriedOnOneNodeAndRolledBack(t *testing.T) {
	f := newFixture(t)
	canary, other := f.addNode(), f.addNode()
	f.createDaemonSet("driver", annotated(sandbox.CrashAnnotation, "2.0"))
	broken := "pod default/" + canary.awaitReadyPod("driver").Name + " is not Ready: CrashLoopBackOff"
	other.awaitReadyPod("driver")
	f.rules.MaxUnavailable = 2
	bad := f.push("2.0")
	pool := f.createPool(rollingBack, maxUnavailable("100%"))

	pool.awaitState(v1alpha1.ReasonWaitingForPods, canary.Name, broken)
	pool.holdsThroughPasses("both serve, and the other waits", func() bool { return len(f.cordoned()) == 0 && other.reboots() == 0 })

	pool.set(healthTimeout(1))
	status := pool.awaitHealth(v1alpha1.ReasonRolledBack, canary.Name, broken)
	assert.Equal(t, []string{bad.Digest}, status.RejectedDigests)
	assert.Equal(t, []string{oldVersion, "2.0", oldVersion}, canary.versions())
	assert.Zero(t, other.reboots())
	canary.awaitReadyPod("driver")
}

func TestTheNextNodeWaitsUntilPodsHaveStayedReady(t *testing.T) {
	const readySeconds = 3
	f := newFixture(t)
	first, second := f.addNode(), f.addNode()
	f.createDaemonSet("agent")
	first.awaitReadyPod("agent")
	image := f.push("2.0")

	f.createPool(noCanary, podsReadyFor(readySeconds)).awaitDeployed(image)
	assert.Greater(t, second.boots()[0].Ended.Sub(first.boots()[1].Began), readySeconds*time.Second)
}

// A control plane spans all pools, so this needs a cluster to itself.
func TestAStaticPodThatStaysDownKeepsTheRestOfTheControlPlaneUp(t *testing.T) {
	f := newPrivateFixture(t)
	etcd := staticPod("etcd")
	etcd.Annotations = map[string]string{sandbox.CrashAnnotation: "2.0"}
	for range 3 {
		n := f.addHost(fakenode.Config{}, etcd)
		n.edit(func(object *corev1.Node) { object.Labels["node-role.kubernetes.io/etcd"] = "true" })
		n.awaitReadyPod("etcd")
	}
	f.push("2.0")
	pool := f.createPool(maxUnavailable("3"), noCanary, healthTimeout(3))

	pool.awaitHealth(v1alpha1.ReasonRolloutHalted, "failed the health gate")
	tried := f.awaitCordoned(1)[0]
	broken := "pod default/etcd-" + tried.Name + " is not Ready"
	pool.awaitHealth(v1alpha1.ReasonRolloutHalted, broken)
	require.Equal(t, 1, f.reboots())

	tried.setHold("true")
	pool.retry()
	pool.awaitState(v1alpha1.ReasonWaitingForQuorum, broken)
	f.consistently("a hold excuses no member", func() bool { return f.reboots() == 1 && len(f.cordoned()) == 0 })
}
