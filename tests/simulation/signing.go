package simulation

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// policy is the one that pools may have. The planner reads its key, but no signature is made or checked here.
var policy = &v1alpha1.Verify{PublicKeys: []string{string(pem.EncodeToMemory(&pem.Block{
	Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())),
}))}}

func (w *world) imageOf(digest string) *image { return w.registry[repository+"@"+digest] }

// Signed implements invariants.Truth.
func (w *world) Signed(digest string) bool { return !w.imageOf(digest).unsigned }

// Pushed implements invariants.Truth.
func (w *world) Pushed(digest string) time.Time {
	if image := w.imageOf(digest); image != nil {
		return image.pushedAt
	}
	return time.Time{}
}

func (w *world) signAll() {
	for _, image := range w.images {
		image.unsigned = false
	}
	w.inspectAgain()
}

// inspectAgain replaces the inspector's retries, which would keep a run from coming to rest.
func (w *world) inspectAgain() {
	for _, l := range w.leaders {
		for _, j := range l.inspections.jobs {
			j.stale = true
		}
	}
}

func (w *world) inspect(task plan.Inspection) (found plan.Findings) {
	if task.Verify != nil {
		found.Signature = v1alpha1.SignatureCheck{Policy: task.Verify.Hash(repository), Signer: "the pipeline"}
		if w.faults.RegistryDown || !w.Signed(task.Digest) {
			found.Signature.Signer, found.Signature.Problem = "", "no signature was found"
		}
	}
	return found
}

// Inspect implements rollout.Sources.
func (l *leader) Inspect(tasks []plan.Inspection) { l.inspections.Set(tasks) }

// Findings implements rollout.Sources.
func (l *leader) Findings(pool string) map[string]plan.Findings {
	found := map[string]plan.Findings{}
	for _, j := range l.inspections.jobs {
		if j.task.Pool == pool {
			found[j.task.Digest] = j.report
		}
	}
	return found
}

// reject rejects the pool's target, or any image.
func (w *world) reject(name string) {
	w.editPool(name, func(pool *v1alpha1.BootcNodePool) {
		digest := pick(w, pool.Status.TargetDigest, pick(w, w.images...).digest)
		if image := pool.Spec.Image; image != nil && digest != "" && !slices.Contains(image.RejectedDigests, digest) {
			image.RejectedDigests = append(image.RejectedDigests, digest)
		}
	})
}

func liftRejections(_ *world, spec *v1alpha1.BootcNodePoolSpec) {
	if spec.Image != nil {
		spec.Image.RejectedDigests = nil
	}
}

func (w *world) expedite(name string) {
	w.editPool(name, func(pool *v1alpha1.BootcNodePool) {
		emergency := v1alpha1.Expedite{Digest: w.images[len(w.images)-1].digest, Until: metav1.NewTime(second().Add(pick(w, time.Minute, 20*time.Minute)))}
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, v1alpha1.ExpediteAnnotation, emergency.String())
	})
}
