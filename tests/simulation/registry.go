package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/tests/framework/fixtures/osimage"
)

const (
	repository   = "registry.example/os"
	architecture = "amd64"

	sound osimage.Defect = ""
	// These mean nothing to a host. Its kubelet and its pods show them.
	neverReady       osimage.Defect = "never-ready"
	breaksNetwork    osimage.Defect = "breaks-network"
	breaksDaemonSet  osimage.Defect = "breaks-daemonset"
	breaksStaticPods osimage.Defect = "breaks-static-pods"
)

// tags are the references that can move. Two pools may follow the same one.
var tags = []string{repository + ":stable", repository + ":edge"}

// image is one release of the OS. Every other one is an index, of which hosts report their platform's digest.
type image struct {
	version, ref, digest, platformDigest string
	defect                               osimage.Defect
	unsigned                             bool
	pushedAt                             time.Time
}

func (i *image) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s (%s)", i.version, i.defect), " ()")
}

func (w *world) newImage(defect osimage.Defect) *image {
	number := len(w.images) + 1
	digestOf := func(filler string) string { return fmt.Sprintf("sha256:%02d%s", number, strings.Repeat(filler, 62)) }
	made := &image{version: fmt.Sprint("v", number), digest: digestOf("a"), platformDigest: digestOf("a"), defect: defect, pushedAt: time.Now()}
	if made.ref = repository + "@" + made.digest; number%2 == 1 {
		made.platformDigest = digestOf("b")
	}
	w.images, w.registry[made.ref] = append(w.images, made), made
	return made
}

func (w *world) moveTag(tag string, target *image) {
	w.logf("pushes %s as %s", target, tag)
	w.registry[tag] = target
	w.schedulePolls()
}

func (w *world) setRegistryDown(down bool) {
	if w.faults.RegistryDown != down {
		w.logf("the registry is down: %t", down)
		w.faults.RegistryDown = down
		w.inspectAgain()
		w.schedulePolls()
	}
}

// schedulePolls replaces the resolvers' periodic poll, which would keep a run from coming to rest.
func (w *world) schedulePolls() {
	for _, l := range w.leaders {
		for _, r := range l.requests {
			r.dueAt = min(r.dueAt, clock()+pick(w, 0, time.Second, time.Minute))
		}
	}
}

// resolver turns references into digests for one leader.
type resolver struct {
	polls    *actor
	requests []*request
}

// request is one pool's reference, and the last good answer.
type request struct {
	pool, ref, refresh string
	// since is the time from which a later pool needs an answer.
	since    time.Time
	dueAt    instant
	target   plan.Target
	answered bool
}

func newResolver(w *world, name string, changed func()) *resolver {
	k := &resolver{}
	k.polls = w.addActor(name, func() instant {
		due := never
		for _, r := range k.requests {
			due = min(due, r.dueAt)
		}
		return due
	}, func() {
		k.requests[slices.IndexFunc(k.requests, func(r *request) bool { return r.dueAt <= clock() })].attempt(w)
		changed()
	})
	return k
}

func (r *request) attempt(w *world) {
	if r.dueAt, r.answered, r.target.Refresh = never, true, r.refresh; w.faults.RegistryDown && !r.target.Pinned {
		w.noteAnswer(r, nil)
		r.target.Problem, r.target.Fault = "the registry does not answer", v1alpha1.FaultPassing
		return
	}
	found := w.registry[r.ref]
	w.noteAnswer(r, found)
	// The real resolver polls again early only for a digest that the pool has seen before.
	if r.target.Unconfirmed = r.target.Digest != found.digest && !r.target.Pinned; r.target.Unconfirmed {
		r.dueAt = clock() + 10*time.Second
	}
	r.target.Digest, r.target.Platforms, r.target.Problem = found.digest, nil, ""
	r.target.ResolvedAt = slices.MaxFunc([]time.Time{time.Now(), r.since}, time.Time.Compare)
	if found.platformDigest != found.digest {
		r.target.Platforms = []v1alpha1.PlatformDigest{{Architecture: architecture, Digest: found.platformDigest}}
	}
}

func (k *resolver) setRequests(pools []*v1alpha1.BootcNodePool, resolveAfter map[string]time.Time) {
	var requests []*request
	for _, pool := range pools {
		if pool.Spec.Image != nil {
			r := k.requestOf(pool)
			if since, refresh := resolveAfter[pool.Name], pool.Request(v1alpha1.RefreshAnnotation); !r.since.Equal(since) || r.refresh != refresh {
				r.since, r.refresh, r.dueAt = since, refresh, atOnce
			}
			requests = append(requests, r)
		}
	}
	k.requests = requests
}

func (k *resolver) requestOf(pool *v1alpha1.BootcNodePool) *request {
	ref := pool.Spec.Image.Ref
	if i := slices.IndexFunc(k.requests, func(r *request) bool { return r.pool == pool.Name && r.ref == ref }); i >= 0 {
		return k.requests[i]
	}
	return &request{pool: pool.Name, ref: ref, target: plan.Target{Repository: repository, Pinned: v1alpha1.DigestOf(ref) != ""}}
}

// Resolution implements rollout.Sources.
func (k *resolver) Resolution(pool *v1alpha1.BootcNodePool) (_ plan.Target, answered bool) {
	r := k.requestOf(pool)
	return r.target, r.answered
}
