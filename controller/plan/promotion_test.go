package plan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

// promoting has n1 and n2 in the pool staging, and n3 in production, which comes after it on the same tag.
func promoting(t *testing.T) *world {
	w := newWorld(t, 0, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.After = []string{"staging"} })
	w.pool().Object.Spec.NodeSelector.MatchLabels = map[string]string{"role": "production"}
	w.addPool("staging").Object.Spec.NodeSelector.MatchLabels = map[string]string{"role": "staging"}
	for name, role := range map[string]string{"n1": "staging", "n2": "staging", "n3": "production"} {
		w.addNode(name)
		w.label("role", role, name)
		w.settle()
		w.report(name, v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
			status.Boot, status.Booted = v1alpha1.Boot{ID: "boot-0"}, deployment(oldDigest)
		})
	}
	w.settle()
	return w
}

func (w *world) staging() *v1alpha1.BootcNodePool { return w.pools[1].Object }

// offered is what production's node is asked to download.
func (w *world) offered() string {
	w.elapse(time.Second)
	w.elapse(time.Second)
	return v1alpha1.DigestOf(w.nodes["n3"].Bootc.Spec.DesiredImage)
}

func TestProductionTakesOnlyWhatStagingHasCompleted(t *testing.T) {
	w := promoting(t)
	w.finishDownloads("n1", "n2")
	w.complete("n1", newDigest)
	assert.Empty(t, w.offered())
	assert.Contains(t, w.verdict().Message, "waits for pool staging to complete it")
	w.complete("n2", newDigest)
	w.push(nextDigest)
	assert.Equal(t, newDigest, w.offered(), "though the tag and staging have moved on")
	w.finishDownloads("n3")
	assert.Contains(t, w.cordoned(), "n3")
}

func TestABadImageReachesProductionByNoWay(t *testing.T) {
	pinned := repository + "@" + oldDigest
	for name, act := range map[string]func(*world){
		"rolled back": func(w *world) {
			w.staging().Annotations[v1alpha1.PinAnnotation] = v1alpha1.Pin{Over: repository + ":stable", Image: pinned}.String()
			w.staging().Spec.Image.Ref, w.pools[1].Target = pinned, plan.Target{Repository: repository, Digest: oldDigest, Pinned: true}
		},
		"pinned by hand": func(w *world) {
			w.staging().Spec.Image.Ref, w.pools[1].Target = pinned, plan.Target{Repository: repository, Digest: oldDigest, Pinned: true}
		},
		"held":              func(w *world) { w.hold("n1"); w.hold("n2") },
		"retried, and held": func(w *world) { w.hold("n1"); w.hold("n2"); w.staging().Annotations[v1alpha1.RetryAnnotation] = "1" },
		"paused":            func(w *world) { w.staging().Spec.Rollout.Paused = true },
		"emptied":           func(w *world) { w.label("role", "none", "n1", "n2") },
		"deleted":           func(w *world) { w.pools = w.pools[:1] },
		"without an image":  func(w *world) { w.staging().Spec.Image = nil },
		"given a newer one": func(w *world) { w.push(nextDigest) },
	} {
		t.Run(name, func(t *testing.T) {
			w := promoting(t)
			w.finishDownloads("n1", "n2")
			w.update("n1", oldDigest)
			act(w)
			w.elapse(day)
			assert.Empty(t, w.offered())
		})
	}
}

func TestASupersededDigestIsPromotedOnceItsCanaryHasSoaked(t *testing.T) {
	w := promoting(t)
	w.staging().Spec.Rollout.Canary = &v1alpha1.Canary{Nodes: 1, SoakSeconds: 3600}
	w.finishDownloads("n1", "n2")
	w.complete("n1", newDigest)
	w.push(nextDigest)
	assert.Empty(t, w.offered())
	w.elapse(time.Hour)
	assert.Equal(t, newDigest, w.offered())
}

func TestProductionLearnsOfADigestThatCameAndWentBetweenItsPolls(t *testing.T) {
	w := promoting(t)
	w.elapse(time.Minute)
	w.pools[1].Target.Digest = nextDigest
	w.finishDownloads("n1", "n2")
	w.complete("n1", nextDigest)
	w.complete("n2", nextDigest)
	w.push(numbered(1))
	assert.Equal(t, nextDigest, w.offered())
}

func TestARejectionInStagingStopsProduction(t *testing.T) {
	w := promoting(t)
	w.finishDownloads("n1", "n2")
	w.complete("n1", newDigest)
	w.complete("n2", newDigest)
	require.Equal(t, newDigest, w.offered())
	w.finishDownloads("n3")
	w.staging().Spec.Image.RejectedDigests = []string{newDigest}
	assert.Empty(t, w.offered())
	assert.NotContains(t, w.cordoned(), "n3")
	assert.Contains(t, w.verdict().Message, "was rejected by pool staging")
}

func TestProductionSaysThatTheFixForARejectedDigestIsOnItsWay(t *testing.T) {
	w := promoting(t)
	w.finishDownloads("n1", "n2")
	w.complete("n1", newDigest)
	w.complete("n2", newDigest)
	w.staging().Spec.Image.RejectedDigests = []string{newDigest}
	w.settle()
	require.Equal(t, v1alpha1.ReasonDigestRejected, w.verdict().Reason)

	w.push(nextDigest)
	verdict := w.verdict()
	assert.Equal(t, status.Progressing, verdict.Kind)
	assert.Equal(t, v1alpha1.ReasonWaitingForPool, verdict.Reason)
	assert.Contains(t, verdict.Message, plan.Short(newDigest)+" was rejected by pool staging")
	assert.Contains(t, verdict.Message, plan.Short(nextDigest)+" waits for pool staging")
}

func TestTwoSpellingsOfATagAreOneReference(t *testing.T) {
	w := promoting(t)
	w.staging().Spec.Image.Ref, w.image().Ref = strings.ToUpper(repository[:1])+repository[1:], repository+":latest"
	assert.Empty(t, w.offered())
}
