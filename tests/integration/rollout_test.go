package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/osimage"
)

func TestAPoolMovesItsNodesToAPrivateImage(t *testing.T) {
	f := newFixture(t)
	f.addNodes(3)
	f.runWorkload(3, 2)
	image := f.push("2.0")
	pool := f.createPool()

	status := pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
	assert.Equal(t, image.Digest, status.TargetDigest)
	assert.False(t, status.UpdateAvailable)
	assert.Equal(t, []int32{3, 3, 0, 0}, []int32{status.NodeCount, status.UpdatedCount, status.UpdatingCount, status.DegradedCount})
	assert.True(t, meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionDegraded))
	assert.EqualValues(t, 1, pool.object().Generation, "the controller wrote the pool's spec")
	for _, n := range f.nodes {
		bootcNode := n.bootcNode()
		assert.Equal(t, image.Reference, bootcNode.Spec.DesiredImage, "hosts see only digests")
		assert.Equal(t, image.Digest, bootcNode.Status.Booted.ImageDigest)
		assert.Equal(t, oldVersion, bootcNode.Status.Rollback.Version)
		assert.False(t, n.boots()[1].Soft(), "the default policy is a full reboot")
	}
}

func TestANodeOnTheTargetIsNotTouched(t *testing.T) {
	f := newFixture(t)
	image := f.push("2.0")
	current := f.addHost(fakenode.Config{Setup: fakebootc.Setup{
		Initial: fakebootc.Deployment{Image: "mirror.example/os:another-name", Digest: image.Digest, Version: "2.0"},
	}})
	behind := f.addNode()

	status := f.createPool().awaitDeployed(image)
	assert.EqualValues(t, 2, status.UpdatedCount)
	assert.Equal(t, 1, behind.reboots())
	assert.Zero(t, current.reboots())
	assert.Nil(t, current.staged())
	for _, change := range f.history().Changes {
		if object, isNode := change.Object.(*corev1.Node); isNode && object.Name == current.Name {
			require.False(t, object.Spec.Unschedulable, "it was cordoned")
		}
	}
}

func TestANodeThatJoinsLaterIsUpdated(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitDeployed(image)

	f.addNode()
	pool.awaitState(v1alpha1.ReasonAllUpdated, "2 of 2 nodes")
	f.requireOneRebootEach("2.0")
}

func TestEveryBootcReleaseIsUpdated(t *testing.T) {
	f := newFixture(t)
	for _, release := range fakebootc.Releases() {
		f.addHost(fakenode.Config{Setup: fakebootc.Setup{Release: release}})
	}
	f.rules.MaxUnavailable = len(f.nodes)
	image := f.push("2.0")
	pool := f.createPool(paused, maxUnavailable("100%"), noCanary)

	for i, release := range fakebootc.Releases() {
		n, canLock := f.nodes[i], release != fakebootc.ReleaseNoLock
		n.awaitActivity(v1alpha1.ReasonStaged)
		assert.Equal(t, canLock, n.staged().Locked, "bootc %s", release)
		assert.Equal(t, canLock, meta.IsStatusConditionTrue(n.bootcNode().Status.Conditions, v1alpha1.ConditionCanLock), "bootc %s", release)
	}
	pool.set(resumed)
	pool.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
}

func TestAMultiArchIndexReachesEachArchitecture(t *testing.T) {
	f := newFixture(t)
	architectures := []string{"amd64", "arm64"}
	var specs []osimage.Spec
	for _, architecture := range architectures {
		f.addHost(fakenode.Config{Setup: fakebootc.Setup{Architecture: architecture}})
		specs = append(specs, osimage.Spec{Version: "2.0", Architecture: architecture})
	}
	index := f.pushImage(specs...)

	f.createPool().awaitDeployed(index)
	for i, architecture := range architectures {
		assert.Equal(t, index.Platforms[architecture], f.nodes[i].bootcNode().Status.Booted.ImageDigest)
	}
	f.consistently("no node takes its own digest for another image", func() bool { return f.reboots() == 2 })
	f.requireOneRebootEach("2.0")
}

func TestANodeThatTheIndexLacksIsNamedAndLeftAlone(t *testing.T) {
	f := newFixture(t)
	odd := f.addHost(fakenode.Config{Setup: fakebootc.Setup{Architecture: "s390x"}})
	f.pushImage(osimage.Spec{Version: "2.0", Architecture: "amd64"}, osimage.Spec{Version: "2.0", Architecture: "arm64"})

	pool := f.createPool()
	pool.awaitHealth(v1alpha1.ReasonNodeDegraded, odd.Name, "linux/s390x")
	pool.holdsThroughPasses("the node is in service", f.undisturbed)
}

func TestASoftRebootIsUsedOnlyWhileTheKernelStays(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	sameKernel := f.push("2.0")
	pool := f.createPool(softReboots)
	pool.awaitDeployed(sameKernel)

	newKernel := f.pushImage(osimage.Spec{Version: "3.0", Kernel: "6.13.0"})
	pool.refresh()
	pool.awaitDeployed(newKernel)

	require.Equal(t, []string{oldVersion, "2.0", "3.0"}, n.versions())
	assert.True(t, n.boots()[1].Soft())
	assert.False(t, n.boots()[2].Soft())
}

func TestAReadyFromBeforeTheRebootProvesNothing(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]setting{"full reboot": nil, "soft reboot": {softReboots}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			n := f.addNode()
			release := n.DelayStatus()
			image := f.push("2.0")
			pool := f.createPool(settings...)

			pool.awaitState(v1alpha1.ReasonRolloutInProgress, "rebooted, waiting to be Ready")
			require.True(t, fixtures.IsReady(n.object()))
			pool.holdsThroughPasses("the node stays cordoned", n.cordoned)

			release()
			pool.awaitDeployed(image)
			f.requireOneRebootEach("2.0")
		})
	}
}

func TestANewTargetReplacesAStagedOne(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	f.push("2.0")
	pool := f.createPool(paused)
	n.awaitActivity(v1alpha1.ReasonStaged)

	newer := f.push("3.0")
	pool.set(imageRef(newer.Reference), resumed)
	pool.awaitDeployed(newer)
	f.requireOneRebootEach("3.0")
}

func TestAStrayRebootKeepsTheOldImage(t *testing.T) {
	t.Parallel()
	for _, release := range []fakebootc.Release{fakebootc.ReleaseOstreeLock, fakebootc.ReleaseUpgradeLock, fakebootc.ReleaseSwitchLock} {
		t.Run("bootc "+string(release), func(t *testing.T) {
			f := newFixture(t)
			n := f.addHost(fakenode.Config{Setup: fakebootc.Setup{Release: release}})
			image := f.push("2.0")
			pool := f.createPool(paused, softReboots)
			n.awaitActivity(v1alpha1.ReasonStaged)

			n.strayReboot()
			require.Equal(t, []string{oldVersion, oldVersion}, n.versions())

			pool.set(resumed)
			pool.awaitDeployed(image)
			assert.Equal(t, []string{oldVersion, oldVersion, "2.0"}, n.versions())
		})
	}
}

func TestBootcsOwnTimerCannotApplyAStagedImage(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	f.push("2.0")
	pool := f.createPool(paused)
	n.awaitActivity(v1alpha1.ReasonStaged)
	assert.False(t, n.Host.FireTimer())

	// The timer is overdue now, and fires as soon as it is given back.
	pool.delete()
	pool.awaitGone()
	f.consistently("the host has not rebooted", f.undisturbed)
	assert.Nil(t, n.staged())
}

func TestAHostWithoutBootcSaysSoAndHoldsNobodyUp(t *testing.T) {
	f := newFixture(t)
	plain, sound := f.addHost(fakenode.Config{NoBootc: true}), f.addNode()
	f.push("2.0")
	pool := f.createPool()

	assert.Contains(t, plain.awaitDegraded(v1alpha1.ReasonNotBootc), "bootc")
	pool.awaitHealth(v1alpha1.ReasonNodeDegraded, plain.Name)
	status := pool.awaitState(v1alpha1.ReasonWaitingForNodes, "1 of 2 nodes")
	assert.EqualValues(t, 1, status.DegradedCount)
	assert.Equal(t, []string{oldVersion, "2.0"}, sound.versions())
	assert.Zero(t, plain.reboots())
	assert.Empty(t, f.cordoned())
}

func TestAPoolWithoutAnImageOnlyReportsAndSyncsCredentials(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	f.createPool(withoutImage).awaitState(v1alpha1.ReasonNoImage)

	n.awaitCredentials(f.passwords[0])
	n.awaitActivity(v1alpha1.ReasonIdle)
	assert.Equal(t, oldVersion, n.bootcNode().Status.Booted.Version)
	timer, err := n.Host.Unit(f.ctx, fakenode.TimerUnit)
	require.NoError(t, err)
	assert.True(t, timer.Active && !timer.Masked, "bootc's own updates go on")
}
