package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/registry"
	"bootlace/controller/plan"
)

// unknownDigest stands for a tag that has not been resolved. No host runs it.
const unknownDigest = "sha256:unknown"

// Image is what a pool's nodes would move to.
type Image struct {
	Ref string `json:"ref"`
	// Digest is empty if it is unknown, and then every node is assumed to need it.
	Digest string `json:"digest,omitempty"`
	// Pinned means that Digest is from Ref, and not from the pool's status.
	Pinned bool `json:"pinned,omitempty"`
	// NeedsApproval means that nothing starts before the digest is approved.
	NeedsApproval bool `json:"needsApproval,omitempty"`
	// NeedsSignature and MinAgeSeconds mean the same of a digest that the pool has not taken yet.
	NeedsSignature bool  `json:"needsSignature,omitempty"`
	MinAgeSeconds  int32 `json:"minAgeSeconds,omitempty"`
	// Waiting is a newer digest than the pool's target, that the controller has seen.
	Waiting *v1alpha1.SeenImage `json:"waiting,omitempty"`
}

// propose puts a pool into the world, in place of any of its name.
func (w *world) propose(object *v1alpha1.BootcNodePool, secretNamespaces []string) Pool {
	forecast := Pool{Name: object.Name, New: w.snapshot.Pool(object.Name).Object == nil}
	if forecast.New {
		// Each is younger than all before it, whatever this machine's clock says.
		created := metav1.NewTime(w.snapshot.Now)
		for _, pool := range w.snapshot.Pools {
			if created.Before(&pool.Object.CreationTimestamp) {
				created = pool.Object.CreationTimestamp
			}
		}
		w.snapshot.Pools = append(w.snapshot.Pools, plan.Pool{Object: &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: object.Name, CreationTimestamp: created}}})
	}
	old, next := w.snapshot.Pool(object.Name), plan.Pool{Object: withoutDelays(object)}
	next.Object.CreationTimestamp, next.Object.Status = old.Object.CreationTimestamp, old.Object.Status
	next.Object.Status.SpecFields = nil // Applying the pool brings back any that it has lost.
	if equality.Semantic.DeepEqual(old.Object.Spec.PullSecretRef, object.Spec.PullSecretRef) {
		next.Secret, next.SecretVersion = old.Secret, old.SecretVersion
	}
	if ref := object.Spec.PullSecretRef; ref != nil && secretNamespaces != nil && !slices.Contains(secretNamespaces, ref.Namespace) {
		next.Secret.Problem = fmt.Sprintf("Secret %s would be refused: add its namespace to the chart value pullSecretNamespaces", ref)
	}
	if spec := next.Object.Spec.Image; spec != nil {
		forecast.Image, next.Target = target(spec, old.Object)
		forecast.Image.readGates(spec, &old.Object.Status)
		w.openImageGates(&next)
	}
	*old = next
	return forecast
}

func (i *Image) readGates(spec *v1alpha1.ImageSpec, status *v1alpha1.BootcNodePoolStatus) {
	if waiting := cmp.Or(status.Seen.Find(status.AvailableDigest), status.Seen.Newest()); status.Seen.Ref == spec.Ref && waiting != nil && waiting.Digest != status.TargetDigest {
		i.Waiting = waiting
	}
	if i.Digest == "" || i.Digest != status.TargetDigest {
		if i.NeedsSignature = spec.Verify != nil; !i.Pinned {
			i.MinAgeSeconds = spec.MinAgeSeconds
		}
	}
}

// openImageGates lets the pool's digest through, as it will be in time. Rejections stay, and so does a policy that is broken.
func (w *world) openImageGates(pool *plan.Pool) {
	spec, status := pool.Object.Spec.Image, &pool.Object.Status
	if spec.Verify != nil && spec.Verify.Validate() == nil {
		spec.Verify = nil
	}
	spec.Approval, spec.MinAgeSeconds, status.AvailableDigest = v1alpha1.ApprovalAutomatic, 0, ""
	status.Seen.Images = slices.DeleteFunc(slices.Clone(status.Seen.Images), func(image v1alpha1.SeenImage) bool { return !image.Taken })
	for _, name := range pool.Object.Spec.Rollout.After {
		if earlier := w.snapshot.Pool(name).Object; earlier != nil {
			earlier.Status.CompletedDigests = append(slices.Clone(earlier.Status.CompletedDigests), pool.Target.Digest)
		}
	}
}

// target works out an image's digest without asking its registry.
func target(spec *v1alpha1.ImageSpec, old *v1alpha1.BootcNodePool) (*Image, plan.Target) {
	image, status := &Image{Ref: spec.Ref}, &old.Status
	ref, err := registry.ParseReference(spec.Ref)
	if err != nil {
		return image, plan.Target{Invalid: err.Error()}
	}
	manual := spec.Approval == v1alpha1.ApprovalManual
	resolved := status.TargetRef == spec.Ref && status.TargetDigest != ""
	offered := status.AvailableDigest != "" && status.ObservedGeneration == old.Generation && old.Spec.Image != nil && old.Spec.Image.Ref == spec.Ref
	approved := !manual || spec.ApprovedDigest == status.AvailableDigest
	switch {
	case ref.Digest != "":
		image.Digest, image.Pinned = ref.Digest, true
	case offered && (approved || !resolved):
		image.Digest, image.NeedsApproval = status.AvailableDigest, !approved
	case resolved:
		image.Digest = status.TargetDigest
	default:
		image.NeedsApproval = manual
	}
	target := plan.Target{Repository: ref.Repository, Digest: cmp.Or(image.Digest, unknownDigest), Pinned: image.Pinned}
	if target.Digest == status.TargetDigest {
		target.Platforms = status.TargetPlatforms
	}
	return image, target
}

// withoutDelays copies a pool without what delays its rollout but leaves the order alone.
func withoutDelays(object *v1alpha1.BootcNodePool) *v1alpha1.BootcNodePool {
	pool := object.DeepCopy()
	rollout := &pool.Spec.Rollout
	rollout.Paused, rollout.Windows, rollout.Freezes = false, nil, nil
	delete(pool.Annotations, v1alpha1.PausedAnnotation)
	pool.Status.SpecFields = slices.DeleteFunc(pool.Status.SpecFields, func(field string) bool {
		return strings.HasPrefix(field, "spec.rollout.windows.") || strings.HasPrefix(field, "spec.rollout.freezes.")
	})
	controllerutil.AddFinalizer(pool, v1alpha1.PoolFinalizer)
	return pool
}
