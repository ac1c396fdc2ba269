//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// briefly is the readySeconds of a test that has a DaemonSet.
const briefly int32 = 2

var defaultGate = flag.Bool("default-gate", false, "try the images that break pods under the health gate's default times, which takes a quarter of an hour")

func TestImagesThatBreakPodsAreTriedOnOneNodeAndRolledBack(t *testing.T) {
	c := use(t, defaults)
	runDriver(c)
	rules, nodes := invariants.Rules{MaxUnavailable: 1}, [][]*lab.Node{c.Nodes, c.Nodes}
	if *defaultGate {
		// Two pools share the ten minutes.
		rules.MaxUnavailable, nodes = 2, [][]*lab.Node{c.Nodes[:2], c.Nodes[2:]}
	}
	c.KeepPromises(rules)

	for i, image := range []brokenImage{{osimage.NoDriver, "BackOff"}, {osimage.NoPodNetwork, "FailedCreatePodSandBox"}} {
		t.Run(string(image.defect), func(t *testing.T) {
			if *defaultGate {
				t.Parallel()
			}
			image.try(t, labtest.UseOnly(t, nodes[i]...))
		})
	}
}

// brokenImage boots to Ready, and the driver's pod does not work on it.
type brokenImage struct {
	defect osimage.Defect
	// symptom is the reason of the kubelet's event about that pod.
	symptom string
}

func (b brokenImage) try(t *testing.T, c *labtest.Cluster) {
	tag, bad, err := c.PushPublicOS(t.Context(), ownName(t), osimage.Spec{Version: rand.Text(), Defect: b.defect})
	require.NoError(t, err)
	spec := v1alpha1.BootcNodePoolSpec{
		NodeSelector: labtest.Only(c.Taken()...),
		Image:        &v1alpha1.ImageSpec{Ref: tag},
		Rollout:      v1alpha1.RolloutSpec{OnFailure: v1alpha1.RollBack},
	}
	if *defaultGate {
		c.Timeout += 10 * time.Minute
	} else {
		spec.Rollout.HealthGate = v1alpha1.HealthGate{ReadySeconds: new(briefly), TimeoutSeconds: 20}
	}
	rebooted, began := bootsSince(t, c), time.Now()

	pool := c.CreatePool(ownName(t), spec)

	pool.AwaitReason(v1alpha1.ConditionUpToDate, v1alpha1.ReasonWaitingForPods)
	message := pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolledBack)
	c.Say(message)
	assert.Equal(t, []string{bad.Digest}, pool.Get(t).Status.RejectedDigests)
	require.Len(t, rebooted(), 1, "only one node tried it")
	for canary, later := range rebooted() {
		drivers := appPods(t, c, driverApp)
		driver := drivers[slices.IndexFunc(drivers, func(pod corev1.Pod) bool { return pod.Spec.NodeName == canary.Name })]
		assert.Contains(t, message, canary.Name+": failed the health gate: pod default/"+driver.Name)
		assert.True(t, hadEvent(t, c, &driver, b.symptom, began), "the pod had no event %s, so something else broke it", b.symptom)
		require.Len(t, later, 2)
		journal := boots(t, canary)
		assert.Equal(t, []string{bad.Digest, journal[len(journal)-3].Digest}, []string{later[0].Digest, later[1].Digest})
		awaitInService(c, canary)
	}
	awaitReadyPods(c, driverApp, len(c.Nodes))
}

func hadEvent(t *testing.T, c *labtest.Cluster, pod *corev1.Pod, reason string, since time.Time) bool {
	t.Helper()
	var events corev1.EventList
	require.NoError(t, c.Client.List(t.Context(), &events, client.MatchingFields{"involvedObject.uid": string(pod.UID), "reason": reason}))
	return slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return event.LastTimestamp.After(since) })
}
