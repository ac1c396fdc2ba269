package plan

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// signatureGrace is how long after its push a pipeline may take to sign an image.
const signatureGrace = 10 * time.Minute

// Inspection asks a pool's registry about one digest, for as long as plans have it.
type Inspection struct {
	Pool, Digest string
	// Verify, unless nil, asks for its signatures to be held to that policy.
	Verify *v1alpha1.Verify
	// Describe asks for its build for Architecture, and for the size of what Base lacks.
	Describe           bool
	Architecture, Base string
	// Watch asks, at each poll, whether the registry still has it.
	Watch bool
}

// Findings are what an Inspection has found so far.
type Findings struct {
	// Signature has no Since.
	Signature v1alpha1.SignatureCheck
	Build     *v1alpha1.ImageBuild
	// Missing is nil until the registry has said either.
	Missing *bool
}

// noteFindings enters them in the list of what was seen, where they outlast this process.
func (p *pool) noteFindings(now metav1.Time) {
	if policy := p.spec.Image.Verify; policy != nil {
		p.policy = policy.Hash(p.Target.Repository)
	}
	for i := range p.seen.Images {
		image := &p.seen.Images[i]
		found := p.Findings[image.Digest]
		if image.Signature.Policy != p.policy {
			image.Signature = v1alpha1.SignatureCheck{}
		}
		if check := found.Signature; check.Policy != "" && check.Policy == p.policy && image.Signature.Signer == "" {
			if check.Signer == "" {
				check.Since = cmp.Or(image.Signature.Since, now)
			}
			image.Signature = check
		}
		if image.Build = cmp.Or(found.Build, image.Build); found.Missing != nil {
			image.Missing = *found.Missing
		}
	}
}

// stored is what the status has of an image. Findings go with their task, so that lasts until they are there.
func (p *pool) stored(image *v1alpha1.SeenImage) *v1alpha1.SeenImage {
	return cmp.Or(p.Object.Status.Seen.Find(image.Digest), &v1alpha1.SeenImage{})
}

func unverified(_ *pass, pool *pool, image *v1alpha1.SeenImage) (Hold, bool) {
	if problem := image.Signature.Problem; problem != "" {
		return Hold{Detail: "is not verified: " + problem}, true
	}
	return Hold{Detail: "is being verified", undecided: true}, pool.policy != "" && image.Signature.Signer == ""
}

// inspect asks about the target and the digests that wait. A pool that simply follows its tag asks nothing.
func (p *pass) inspect(pool *pool) {
	if pool.invalid() {
		return
	}
	ask := func(image *v1alpha1.SeenImage, task Inspection) {
		if check := pool.stored(image).Signature; pool.policy != "" && (check.Policy != pool.policy || check.Signer == "") {
			task.Verify = pool.spec.Image.Verify
		}
		if task != (Inspection{}) {
			task.Pool, task.Digest = pool.name, image.Digest
			p.plan.Inspections = append(p.plan.Inspections, task)
		}
	}
	if target := pool.target; target != nil && !pool.rejected() {
		// While the tag gives it, each poll shows that it is there.
		watched := pool.Target.Pinned || target != pool.seen.Newest()
		target.Missing = target.Missing && watched
		ask(target, Inspection{Watch: watched})
	}
	architecture, base := pool.sampleHost()
	for _, image := range pool.held {
		switch build := pool.stored(image).Build; {
		case image == pool.target:
		case build == nil || build.Base != base:
			ask(image, Inspection{Describe: true, Architecture: architecture, Base: base})
		default:
			ask(image, Inspection{})
		}
	}
}

// sampleHost returns the architecture of the pool's first node, and the image that it will have when a newer one comes.
func (p *pool) sampleHost() (architecture, digest string) {
	var first *node
	for _, n := range p.nodes {
		if n.Object != nil && n.host.Booted != nil && (first == nil || n.Name < first.Name) {
			first = n
		}
	}
	if first == nil {
		return "", p.Target.Digest
	}
	if digest = cmp.Or(p.Target.Digest, first.host.Booted.ImageDigest); !v1alpha1.IsDigest(digest) {
		digest = ""
	}
	return first.Object.Status.NodeInfo.Architecture, digest
}

// imageFaults are troubles with a digest that stop no other.
func (p *pass) imageFaults(pool *pool) (faults []Fault) {
	if pool.annotationProblem != "" {
		faults = append(faults, Fault{v1alpha1.ReasonInvalidSpec, pool.annotationProblem})
	}
	for _, hold := range []Hold{pool.withheld, pool.waiting} {
		if hold.Reason == v1alpha1.ReasonWaitingForSignature && !hold.undecided && p.reached(pool.unsignedSince(hold.Digest).Add(signatureGrace)) {
			faults = append(faults, Fault{v1alpha1.ReasonSignatureError, Short(hold.Digest) + " " + hold.Detail})
		}
	}
	if pool.target != nil && pool.target.Missing && !pool.rejected() {
		faults = append(faults, Fault{v1alpha1.ReasonImageMissing,
			"The registry no longer has the target, " + Short(pool.target.Digest) + ", so a node that lacks it cannot get it. Push it again, or choose another image"})
	}
	return faults
}

// unsignedSince goes back through an unbroken run of unsigned digests, or a fast tag would hide a pipeline that no longer signs.
func (p *pool) unsignedSince(digest string) metav1.Time {
	var since metav1.Time
	for _, image := range p.seen.Images {
		if image.Signature.Problem == "" {
			since = metav1.Time{}
		}
		if since = cmp.Or(since, image.Signature.Since); image.Digest == digest {
			break
		}
	}
	return since
}
