package simulation

import (
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// tags are the references that can move. Two pools may follow the same one.
var tags = []string{repository + ":stable", repository + ":edge"}

// resolution is what one leader's resolver knows of one pool's reference.
type resolution struct {
	ref string
	// since is the time from which a later pool needs an answer.
	since, resolvedAt time.Time
	dueAt             instant
	answered, failed  bool
	// image is the last good answer.
	image *image
}

func (w *world) moveTag(tag string, target *image) {
	w.logf("pushes %s, which %s, as %s", target, target.defect, tag)
	w.tagged[tag] = target
	w.schedulePolls()
}

func (w *world) setRegistryDown(down bool) {
	if w.registryDown != down {
		w.logf("the registry is down: %t", down)
		w.registryDown = down
		w.schedulePolls()
	}
}

// schedulePolls stands for the resolvers' periodic poll, which would keep a run from coming to rest.
func (w *world) schedulePolls() {
	for _, l := range w.leaders {
		for _, pool := range poolNames {
			if r := l.workers.resolutions[pool]; r != nil {
				r.dueAt = min(r.dueAt, w.clock+pick(w, 0, time.Second, time.Minute))
			}
		}
	}
}

func (r *resolution) attempt(w *world) {
	r.dueAt, r.answered, r.failed = never, true, w.registryDown && w.tagged[r.ref] != nil
	if r.failed {
		return
	}
	if r.image, r.resolvedAt = w.image(r.ref), w.now(); r.since.After(r.resolvedAt) {
		r.resolvedAt = r.since
	}
}

// target is the resolver's answer or, until there is one, that in the pool's status.
func (k *workers) target(pool *v1alpha1.BootcNodePool, since time.Time) plan.Target {
	if pool.Spec.Image == nil {
		delete(k.resolutions, pool.Name)
		return plan.Target{}
	}
	ref, r := pool.Spec.Image.Ref, k.resolutions[pool.Name]
	if r == nil || r.ref != ref {
		r = &resolution{ref: ref}
		k.resolutions[pool.Name] = r
	}
	if !r.since.Equal(since) {
		r.since, r.dueAt = since, atOnce
	}
	target := plan.Target{Repository: repository, Pinned: v1alpha1.DigestOf(ref) != "", ResolvedAt: r.resolvedAt}
	if r.image != nil {
		target.Digest, target.Platforms = r.image.digest, r.image.platforms()
	} else if pool.Status.TargetRef == ref {
		target.Digest, target.Platforms = pool.Status.TargetDigest, pool.Status.TargetPlatforms
	}
	if r.failed {
		target.Problem = "the registry does not answer"
	}
	return target
}

// awaitedSince is the time from which the pools that come after this one need its tag resolved.
func awaitedSince(name string, pools []plan.Pool) (since time.Time) {
	for _, pool := range pools {
		if after := pool.Object.Spec.Rollout.After; len(after) > 0 && after[0] == name {
			since = plan.ResolveAfter(pool.Object, pool.Object.Status.TargetDigest)
		}
	}
	return since
}
