package integration

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/sandbox"
)

func TestTheRefreshAnnotationResolvesTheTagNow(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	first := f.push("2.0")
	pool := f.createPool()
	pool.awaitDeployed(first)

	second := f.push("3.0")
	f.consistently("the tag is not due yet", func() bool { return pool.status().TargetDigest == first.Digest })
	pool.refresh()
	status := pool.awaitDeployed(second)
	assert.Equal(t, pool.object().Annotations[v1alpha1.RefreshAnnotation], status.LastHandledRefresh)
	assert.Equal(t, []string{oldVersion, "2.0", "3.0"}, n.versions())
}

func TestADigestWinsOverItsTag(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	pinned := f.push("2.0")
	f.push("3.0")

	f.createPool(imageRef(f.repository.Name + ":stable@" + pinned.Digest)).awaitDeployed(pinned)
	f.requireOneRebootEach("2.0")
}

func TestARegistryOutageKeepsTheLastTargetAndHoldsUpNoOtherPool(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]int{"429": http.StatusTooManyRequests, "502": http.StatusBadGateway, "never": 0} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			n, otherNode := f.addNode(), f.addNode()
			good := f.push("2.0")
			pool := f.createPool(only(n))
			pool.awaitDeployed(good)

			release := make(chan struct{})
			outage := sandbox.Hang(release)
			if code != 0 {
				outage = sandbox.Refuse(code)
			}
			f.repository.Intercept(outage)
			next, asked := f.push("3.0"), f.repository.Requests()
			pool.refresh()
			f.eventually("the registry is asked", func() bool { return f.repository.Requests() > asked })
			if code != 0 {
				pool.awaitState(v1alpha1.ReasonResolving, "the tag may have moved", name)
				pool.awaitHealth(v1alpha1.ReasonHealthy) // It may pass.
			}

			other := f.Registry.Repository(f.name + "/other")
			otherImage, err := other.Push(f.ctx, "stable", osimage.Spec{Version: "2.1"})
			require.NoError(t, err)
			f.createPool(only(otherNode), imageRef(other.Name+":stable")).awaitDeployed(otherImage)
			pool.holdsThroughPasses("the last good digest is in force", func() bool {
				return pool.status().TargetDigest == good.Digest && !n.cordoned() && n.reboots() == 1
			})

			f.repository.Intercept(nil)
			close(release)
			pool.refresh()
			pool.awaitDeployed(next)
			pool.awaitHealth(v1alpha1.ReasonHealthy)
		})
	}
}

// only labels a node, and narrows a pool to it.
func only(n *node) setting {
	const key = "test.example/only"
	n.edit(func(object *corev1.Node) { object.Labels[key] = n.Name })
	return selecting(map[string]string{key: n.Name})
}

func TestOnlyATagWaitsForARegistryThatHangs(t *testing.T) {
	f := newFixture(t)
	image, release := f.push("2.0"), make(chan struct{})
	defer close(release)
	f.repository.Intercept(sandbox.Hang(release))
	tagged := f.createPool(selecting(map[string]string{fixtureLabel: "none"}))
	tagged.awaitState(v1alpha1.ReasonResolving)

	pinned := f.createPool(imageRef(image.Reference))
	assert.Equal(t, image.Digest, pinned.awaitState(v1alpha1.ReasonNoNodes).TargetDigest)
	pinned.awaitHealth(v1alpha1.ReasonHealthy)
	assert.Empty(t, tagged.status().TargetDigest)
}

func TestAWrongPasswordIsExplainedAndANewOneTriedAtOnce(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	right := f.newPassword()
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitHealth(v1alpha1.ReasonTagResolutionError, "401", "credentials are wrong")

	f.setSecret(right)
	pool.awaitDeployed(image)
}

func TestAMissingTagIsExplained(t *testing.T) {
	f := newFixture(t)
	f.push("2.0")

	f.createPool(imageRef(f.repository.Name+":typo")).awaitHealth(v1alpha1.ReasonTagResolutionError, ":typo", "404")
}

func TestNeitherControllerNorHostTrustsTheRegistryWithoutTrustedCA(t *testing.T) {
	f := newPrivateFixture(t)
	undo := f.upgrade(func(values *chart.Values) { values.TrustedCA = chart.TrustedCA{} })
	n := f.addNode()
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitHealth(v1alpha1.ReasonTagResolutionError, "unknown authority", "trustedCA")

	pool.set(imageRef(image.Reference))
	assert.Contains(t, n.awaitDegraded(v1alpha1.ReasonStagingFailed), "certificate")

	undo()
	pool.awaitDeployed(image)
}
