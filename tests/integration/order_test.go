package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
)

func TestApprovalAndAWindowEachHoldARolloutBack(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	image := f.push("2.0")
	thaw := metav1.NewTime(time.Now().Add(48 * time.Hour).Truncate(time.Second))
	pool := f.createPool(func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Image.Approval = v1alpha1.ApprovalManual
		spec.Rollout.Freezes = []v1alpha1.Freeze{{From: metav1.NewTime(time.Unix(1, 0)), Until: thaw, Reason: "holidays"}}
	})
	assert.Equal(t, image.Digest, pool.awaitState(v1alpha1.ReasonAwaitingApproval).AvailableDigest)
	assert.Nil(t, n.staged())

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Image.ApprovedDigest = image.Digest })
	assert.True(t, thaw.Equal(pool.awaitState(v1alpha1.ReasonWaitingForWindow, "holidays", "The next window opens").NextWindow))

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Freezes, spec.Rollout.Windows = nil, []v1alpha1.Window{{Start: "00:00", End: "24:00", TimeZone: "Europe/Berln"}}
	})
	pool.awaitHealth(v1alpha1.ReasonInvalidSpec, `unknown time zone "Europe/Berln"`)
	require.True(t, f.undisturbed())

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Windows[0].TimeZone = "Europe/Berlin" })
	pool.awaitDeployed(image)
}

// twoPools gives each of two new nodes a pool of its own.
func twoPools(f *fixture, settings ...setting) (pools [2]*pool) {
	for i := range pools {
		n := f.addNode()
		n.edit(func(object *corev1.Node) { object.Labels["test.example/node"] = n.Name })
		pools[i] = f.createPool(append([]setting{selecting(map[string]string{"test.example/node": n.Name})}, settings...)...)
	}
	return pools
}

func TestALaterPoolMakesTheEarlierOneCheckItsTag(t *testing.T) {
	f := newFixture(t)
	image := f.push("2.0")
	pools := twoPools(f, paused)
	pools[1].set(resumed, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.After = []string{pools[0].name} })
	pools[0].set(resumed)
	pools[1].awaitDeployed(image)

	pools[0].set(paused)
	image = f.push("3.0")
	pools[1].refresh()
	pools[1].awaitState(v1alpha1.ReasonWaitingForPool, pools[0].name)
	assert.Equal(t, image.Digest, pools[0].awaitState(v1alpha1.ReasonPaused).TargetDigest)
	assert.Equal(t, 2, f.reboots())

	pools[0].set(resumed)
	pools[1].awaitDeployed(image)
}

func TestTheChartsBudgetSpansPools(t *testing.T) {
	f := newPrivateFixture(t)
	f.upgrade(func(values *chart.Values) { values.MaxUnavailable = "1" })
	image := f.push("2.0")
	pools := twoPools(f, paused)
	budget := f.nodes[0].blockDrain()
	pools[0].set(resumed)
	pools[0].awaitState(v1alpha1.ReasonDrainBlocked)

	pools[1].set(resumed)
	pools[1].awaitState(v1alpha1.ReasonWaitingForBudget, "all pools share")
	f.remove(budget)
	pools[1].awaitDeployed(image)
}
