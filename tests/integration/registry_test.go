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
	s := newScene(t)
	n := s.addNode()
	first := s.push("2.0")
	pool := s.createPool()
	pool.awaitDeployed(first)

	second := s.push("3.0")
	s.consistently("the tag is not due yet", func() bool { return pool.status().TargetDigest == first.Digest })
	pool.refresh()
	status := pool.awaitDeployed(second)
	assert.Equal(t, pool.object().Annotations[v1alpha1.RefreshAnnotation], status.LastHandledRefresh)
	assert.Equal(t, []string{oldVersion, "2.0", "3.0"}, n.versions())
}

func TestAMovedTagIsFoundAtTheNextInterval(t *testing.T) {
	s := newPrivateScene(t)
	s.addControllerArgs("--tag-resolution-interval=1s")
	first := s.push("2.0")
	pool := s.createPool()
	pool.awaitStatus("has its first target", func(status v1alpha1.BootcNodePoolStatus) bool { return status.TargetDigest == first.Digest })

	second := s.push("3.0")
	pool.awaitStatus("follows the tag", func(status v1alpha1.BootcNodePoolStatus) bool { return status.TargetDigest == second.Digest })
}

func TestADigestWinsOverItsTag(t *testing.T) {
	s := newScene(t)
	s.addNode()
	pinned := s.push("2.0")
	s.push("3.0")

	s.createPool(imageRef(s.repository.Name + ":stable@" + pinned.Digest)).awaitDeployed(pinned)
	s.requireOneRebootEach("2.0")
}

func TestARegistryOutageKeepsTheLastTargetAndHoldsUpNoOtherPool(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]int{"429": http.StatusTooManyRequests, "502": http.StatusBadGateway, "never": 0} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			n, otherNode := s.addNode(), s.addNode()
			good := s.push("2.0")
			pool := s.createPool(only(n))
			pool.awaitDeployed(good)

			release := make(chan struct{})
			outage := sandbox.Hang(release)
			if code != 0 {
				outage = sandbox.Refuse(code)
			}
			s.repository.Intercept(outage)
			next, asked := s.push("3.0"), s.repository.Requests()
			pool.refresh()
			s.eventually("the registry is asked", func() bool { return s.repository.Requests() > asked })
			if code != 0 {
				pool.awaitHealth(v1alpha1.ReasonTagResolutionError, name)
			}

			other := s.Registry.Repository(s.name + "/other")
			otherImage, err := other.Push(s.ctx, "stable", osimage.Spec{Version: "2.1"})
			require.NoError(t, err)
			s.createPool(only(otherNode), imageRef(other.Name+":stable")).awaitDeployed(otherImage)
			s.consistently("the last good digest is in force", func() bool {
				return pool.status().TargetDigest == good.Digest && !n.cordoned() && n.reboots() == 1
			})

			s.repository.Intercept(nil)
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
	s := newScene(t)
	image, release := s.push("2.0"), make(chan struct{})
	defer close(release)
	s.repository.Intercept(sandbox.Hang(release))
	tagged := s.createPool(selecting(map[string]string{sceneLabel: "none"}))
	tagged.awaitState(v1alpha1.ReasonResolving)

	pinned := s.createPool(imageRef(image.Reference))
	assert.Equal(t, image.Digest, pinned.awaitState(v1alpha1.ReasonAllUpdated).TargetDigest)
	pinned.awaitHealth(v1alpha1.ReasonHealthy)
	assert.Empty(t, tagged.status().TargetDigest)
}

func TestAWrongPasswordIsExplainedAndANewOneTriedAtOnce(t *testing.T) {
	s := newScene(t)
	s.addNode()
	right := s.newPassword()
	image := s.push("2.0")
	pool := s.createPool()
	pool.awaitHealth(v1alpha1.ReasonTagResolutionError, "401", "credentials are wrong")

	s.setSecret(right)
	pool.awaitDeployed(image)
}

func TestAMissingTagIsExplained(t *testing.T) {
	s := newScene(t)
	s.push("2.0")

	s.createPool(imageRef(s.repository.Name+":typo")).awaitHealth(v1alpha1.ReasonTagResolutionError, ":typo", "404")
}

func TestNeitherControllerNorHostTrustsTheRegistryWithoutTrustedCA(t *testing.T) {
	s := newPrivateScene(t)
	undo := s.upgrade(func(values *chart.Values) { values.TrustedCA = chart.TrustedCA{} })
	n := s.addNode()
	image := s.push("2.0")
	pool := s.createPool()
	pool.awaitHealth(v1alpha1.ReasonTagResolutionError, "unknown authority", "trustedCA")

	pool.set(imageRef(image.Reference))
	assert.Contains(t, n.awaitDegraded(v1alpha1.ReasonStagingFailed), "certificate")

	undo()
	pool.awaitDeployed(image)
}
