package plan_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

const day = 24 * time.Hour

func (w *world) image() *v1alpha1.ImageSpec { return w.pool().Object.Spec.Image }

func (w *world) target() string {
	w.settle()
	return w.pool().Object.Status.TargetDigest
}

func (w *world) push(digest string) {
	for _, pool := range w.pools {
		pool.Target.Digest = digest
	}
	w.settle()
}

// complete takes one node to the target.
func (w *world) complete(name, digest string) {
	w.finishDownloads(name)
	w.update(name, digest)
	w.elapse(time.Minute)
}

// deployed has one node, which has completed newDigest.
func deployed(t *testing.T) *world {
	w := newWorld(t, 1, nil)
	w.complete("n1", newDigest)
	require.Equal(t, status.UpToDate, w.verdict().Kind)
	return w
}

func (w *world) closeWindows() {
	w.rollout().Freezes = []v1alpha1.Freeze{{From: metav1.NewTime(w.now), Until: metav1.NewTime(w.now.Add(30 * day))}}
}

func numbered(i int) string { return fmt.Sprintf("sha256:%064x", i) }

func TestDailyBuildsWithAMinimumAgeUpdateEveryDay(t *testing.T) {
	w := newWorld(t, 0, nil)
	w.image().MinAgeSeconds = int32(3 * day / time.Second)
	for build := 1; build <= 50; build++ {
		w.push(numbered(build))
		w.elapse(day + time.Second)
		want := newDigest
		if build >= 3 {
			want = numbered(build - 2)
		}
		require.Equal(t, want, w.target(), "day %d", build)
	}
	assert.Equal(t, status.Suspended, w.verdict().Kind)
	assert.Contains(t, w.verdict().Message, "is old enough at")
}

func TestATagThatMovesFasterThanItsListHoldsStarvesNoPool(t *testing.T) {
	w := newWorld(t, 0, nil)
	w.image().MinAgeSeconds = int32(7 * day / time.Second)
	for hour := 1; hour <= 24*30; hour++ {
		w.push(numbered(hour))
		if w.elapse(time.Hour); hour > 24*8 {
			age := w.now.Sub(w.pool().Object.Status.Seen.Find(w.target()).FirstSeen.Time)
			require.True(t, age > 7*day && age < 8*day, "at hour %d the target is %s old", hour, age)
		}
	}
	assert.Len(t, w.pool().Object.Status.Seen.Images, 32)
}

func TestAWithdrawnDigestNeverComesOfAge(t *testing.T) {
	w := deployed(t)
	w.image().MinAgeSeconds = 3600
	w.push(nextDigest)
	w.pool().Target.Digest = "" // A new leader has no answer yet.
	w.settle()
	assert.Equal(t, w.now.Add(time.Hour+time.Second), w.last.WakeAt, "the time outlasts a restart")
	w.push(newDigest)
	w.elapse(day)
	assert.Equal(t, newDigest, w.target())
	assert.Equal(t, status.UpToDate, w.verdict().Kind)

	w.push(nextDigest)
	assert.Equal(t, newDigest, w.target(), "it is published anew")
	w.elapse(time.Hour + time.Second)
	assert.Equal(t, nextDigest, w.target())
}

func TestOnlyTheSourceMovesATagBackAndOnlyOnTwoPolls(t *testing.T) {
	w := deployed(t)
	w.push(nextDigest)
	before, answer := w.pool().Object.Status, &w.pool().Target
	answer.Digest, answer.Mirror, answer.Unconfirmed = newDigest, "mirror.example/os", true
	assert.Equal(t, nextDigest, w.target())
	assert.Contains(t, w.condition(v1alpha1.ConditionDegraded).Message, "mirror.example/os")
	answer.Mirror = ""
	assert.Equal(t, nextDigest, w.target())
	answer.Unconfirmed, answer.ResolvedAt = false, w.now.Add(-time.Minute)
	assert.Equal(t, nextDigest, w.target(), "a deposed leader's answer")
	answer.ResolvedAt = w.now
	assert.Equal(t, newDigest, w.target())
	assert.True(t, slices.ContainsFunc(status.PoolEvents("workers", &before, &w.pool().Object.Status), func(event status.Event) bool { return event.Reason == "TagMovedBack" }))
}

func TestARejectionTakesNodesBackThroughClosedGatesWithNoRegistry(t *testing.T) {
	for name, reject := range map[string]func(*world){
		"in the spec": func(w *world) { w.image().RejectedDigests = []string{nextDigest} },
		"by annotation": func(w *world) {
			w.pool().Object.Annotations[v1alpha1.RejectedAnnotation] = "\r\n " + nextDigest + "\tbad driver\r\n"
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := deployed(t)
			w.image().Approval, w.image().ApprovedDigest = v1alpha1.ApprovalManual, nextDigest
			w.push(nextDigest)
			w.complete("n1", nextDigest)
			w.closeWindows()
			w.pool().Target = plan.Target{Repository: repository, Problem: "down", Fault: v1alpha1.FaultPassing}
			reject(w)
			w.readyRollback()
			w.update("n1", newDigest)
			w.elapse(time.Minute)

			assert.Equal(t, newDigest, w.target())
			assert.Equal(t, v1alpha1.ReasonDigestRejected, w.verdict().Reason)
			history := w.pool().Object.Status.History
			assert.Equal(t, []v1alpha1.Outcome{v1alpha1.OutcomeCompleted, v1alpha1.OutcomeRejected}, []v1alpha1.Outcome{history[0].Outcome, history[1].Outcome})
			assert.True(t, history[0].Rollback)
			w.retry("1")
			assert.Equal(t, newDigest, w.target(), "a retry lifts only the pool's own")
		})
	}
}

func TestARejectionUndoesDrainsAndDiscardsStages(t *testing.T) {
	w := draining(t, 2)
	w.image().RejectedDigests = []string{newDigest}
	assert.Empty(t, w.cordoned())
	for _, node := range w.nodes {
		assert.Empty(t, node.Bootc.Spec.DesiredImage)
	}
	assert.Contains(t, w.verdict().Message, "kubectl bootlace unreject workers")
	w.image().RejectedDigests = nil
	w.pool().Object.Generation++
	w.finishDownloads("n1", "n2")
	assert.Len(t, w.cordoned(), 1)
}

func TestARejectionAfterAPoolsFirstRolloutGoesBackToWhatEachNodeRan(t *testing.T) {
	w := deployed(t)
	w.closeWindows()
	w.image().RejectedDigests = []string{newDigest}
	w.readyRollback()
	w.update("n1", oldDigest)
	w.elapse(time.Minute)
	assert.Equal(t, v1alpha1.ReasonRolledBack, w.verdict().Reason)
}

func TestANodeLeavesARejectedImageThoughItsSuccessorMustWait(t *testing.T) {
	w := deployed(t)
	w.closeWindows()
	w.push(nextDigest)
	w.image().RejectedDigests = []string{newDigest}
	w.readyRollback()
	w.update("n1", oldDigest)
	w.elapse(time.Minute)
	w.finishDownloads("n1")
	assert.Equal(t, plan.WaitWindow, w.state("n1").Wait)
}

func TestARejectionDoesNotBringUpADigestThatWasPassedOver(t *testing.T) {
	w := deployed(t)
	w.image().Approval = v1alpha1.ApprovalManual
	w.push(numbered(1))
	w.image().ApprovedDigest = nextDigest
	w.push(nextDigest)
	w.image().Approval, w.image().RejectedDigests = v1alpha1.ApprovalAutomatic, []string{nextDigest}
	w.elapse(time.Minute)
	assert.Equal(t, newDigest, w.target())
}

func TestAPoolThatIsRestoredWithoutItsStatusStillRejects(t *testing.T) {
	w := rejected(t)
	w.pool().Object.Generation = 1
	w.settle()
	w.pool().Object.Status, w.ledger = v1alpha1.BootcNodePoolStatus{ObservedGeneration: -1}, plan.Ledger{}
	w.settle()
	assert.Equal(t, []string{newDigest}, w.rejectedDigests())
	assert.Empty(t, w.nodes["n3"].Bootc.Spec.DesiredImage)
	w.retry("1")
	w.elapse(time.Second)
	assert.Empty(t, w.rejectedDigests())
	assert.NotContains(t, w.pool().Object.Annotations, v1alpha1.VerdictsAnnotation)
}

func TestAnEmergencyIsForOneDigestAndEndsByItself(t *testing.T) {
	w := deployed(t)
	w.closeWindows()
	w.image().MinAgeSeconds = 86400
	expedite := func(digest string) {
		w.pool().Object.Annotations[v1alpha1.ExpediteAnnotation] = v1alpha1.Expedite{Digest: digest, Until: metav1.NewTime(w.now.Add(time.Hour)), Reason: "CVE"}.String()
	}
	expedite(nextDigest)
	w.push(nextDigest)
	w.complete("n1", nextDigest)
	assert.Equal(t, "CVE", w.pool().Object.Status.History[0].Expedited)
	w.push(numbered(1))
	assert.Equal(t, nextDigest, w.target())

	expedite(numbered(1))
	w.finishDownloads("n1")
	require.NotEmpty(t, w.cordoned())
	w.elapse(time.Hour)
	assert.Empty(t, w.cordoned())
	assert.Zero(t, w.pool().Object.Status.Expedite)

	w.pool().Object.Annotations[v1alpha1.ExpediteAnnotation] = "true"
	assert.Contains(t, w.condition(v1alpha1.ConditionDegraded).Message, "must be a digest, an end and a reason")
}

func publicKey(seed byte) string {
	der, _ := x509.MarshalPKIXPublicKey(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize)).Public())
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

// find answers the inspection of a digest's signatures.
func (w *world) find(digest, signer, problem string) {
	w.settle()
	i := slices.IndexFunc(w.last.Inspections, func(task plan.Inspection) bool { return task.Digest == digest && task.Verify != nil })
	require.GreaterOrEqual(w.t, i, 0, "nobody asks")
	w.pool().Findings = map[string]plan.Findings{digest: {Signature: v1alpha1.SignatureCheck{Policy: w.last.Inspections[i].Verify.Hash(repository), Signer: signer, Problem: problem}}}
	w.settle()
}

func TestAnUnverifiedDigestIsNeitherOfferedNorDownloaded(t *testing.T) {
	w := deployed(t)
	w.image().Verify, w.image().Approval = &v1alpha1.Verify{PublicKeys: []string{publicKey(1)}}, v1alpha1.ApprovalManual
	w.find(newDigest, "key 1", "")
	w.push(nextDigest)
	w.find(nextDigest, "", "it has no signature")
	w.elapse(9 * time.Minute)
	assert.Equal(t, status.Progressing, w.verdict().Kind)
	w.push(numbered(1))
	w.find(numbered(1), "", "it has no signature")
	w.elapse(time.Minute)
	assert.Equal(t, status.Verdict{Kind: status.Stalled, Reason: v1alpha1.ReasonSignatureError, Message: "sha256:000000000000 is not verified: it has no signature"}, w.verdict())
	assert.Equal(t, newDigest, w.target())
	assert.Empty(t, w.pool().Object.Status.AvailableDigest)

	w.find(numbered(1), "key 1", "")
	assert.Equal(t, numbered(1), w.pool().Object.Status.AvailableDigest)
	assert.Contains(t, w.verdict().Message, "signed by key 1")
}

func TestAChangedPolicyVerifiesAgainAndARestartDoesNot(t *testing.T) {
	w := newWorld(t, 2, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Image.Verify = &v1alpha1.Verify{PublicKeys: []string{publicKey(1)}}
	})
	assert.Empty(t, w.target())
	w.find(newDigest, "key 1", "")
	w.pool().Findings, w.pool().Target.Digest = nil, ""
	w.finishDownloads("n1", "n2")
	require.Len(t, w.cordoned(), 1)
	assert.Empty(t, w.last.Inspections)

	w.image().Verify = &v1alpha1.Verify{PublicKeys: []string{publicKey(2)}}
	w.find(newDigest, "", "it has a signature by another key")
	assert.Empty(t, w.cordoned())
	assert.Empty(t, w.nodes["n2"].Bootc.Spec.DesiredImage)

	w.image().Verify = &v1alpha1.Verify{Identities: []v1alpha1.Identity{{Issuer: "https://issuer.example", SubjectRegExp: "("}}}
	w.pool().Object.Generation++
	assert.Contains(t, w.condition(v1alpha1.ConditionDegraded).Message, "spec.image.verify.identities[0].subjectRegExp")
}

func TestATargetThatTheRegistryHasDroppedIsSaidAndTakenFromTheDisk(t *testing.T) {
	w := deployed(t)
	w.push(nextDigest)
	w.complete("n1", nextDigest)
	w.elapse(day)
	w.image().RejectedDigests = []string{nextDigest}
	w.settle()
	require.Equal(t, []plan.Inspection{{Pool: "workers", Digest: newDigest, Watch: true}}, w.last.Inspections)
	require.False(t, w.nodes["n1"].Bootc.Spec.UseRollback, "staging it again would keep /etc")
	w.pool().Findings = map[string]plan.Findings{newDigest: {Missing: new(true)}}
	w.readyRollback()
	assert.NotEmpty(t, w.cordoned())
	assert.Equal(t, v1alpha1.ReasonImageMissing, w.condition(v1alpha1.ConditionDegraded).Reason)
}

func TestAnUnlockedImageOfAnotherProgramsIsAProblem(t *testing.T) {
	w := deployed(t)
	for locked, want := range map[bool]status.Kind{true: status.UpToDate, false: status.Stalled} {
		w.report("n1", v1alpha1.ReasonIdle, func(host *v1alpha1.BootcNodeStatus) {
			host.Staged = deployment(nextDigest)
			host.Staged.Locked = locked
		})
		w.elapse(time.Second)
		assert.Equal(t, want, w.verdict().Kind)
	}
}

func TestUndoingAnEditOfTheReferenceKeepsOnlyATargetThatWasInUse(t *testing.T) {
	for name, test := range map[string]struct {
		prepare func(*world)
		want    string
	}{
		"taken": {func(*world) {}, newDigest},
		"withdrawn": {func(w *world) {
			w.pool().Object.Status.Seen.Images[0].Withdrawn = true
		}, ""},
		"never taken, and a target only since it was rejected": {func(w *world) {
			w.pool().Object.Status.Seen.Images[0].Taken = false
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 0, nil)
			require.Equal(t, newDigest, w.target())
			test.prepare(w)
			first := w.image().Ref
			w.image().Approval = v1alpha1.ApprovalManual
			w.image().Ref += "-typo"
			w.push(numbered(1))
			w.image().Ref = first
			w.push(numbered(2))
			assert.Equal(t, test.want, w.target())
			w.push(newDigest)
			assert.Equal(t, test.want, w.target(), "it needs an approval, unless it was in use")
		})
	}
}
