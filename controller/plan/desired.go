package plan

import (
	"slices"

	"bootlace/controller/api/v1alpha1"
)

// desiredImage is what one node should run: its pool's target or, once that has
// been rejected, what it ran before. The zero value is none.
type desiredImage struct {
	image, digest string
	// digests are all by which a host may report it.
	digests   []string
	platforms []v1alpha1.PlatformDigest
	// back means that it is what the node ran before.
	back bool
	// byRollback means that the node may go back by its host's rollback deployment.
	byRollback bool
}

func (t *Target) desired() desiredImage {
	if t.Digest == "" {
		return desiredImage{}
	}
	desired := desiredImage{image: t.Repository + "@" + t.Digest, digest: t.Digest, digests: []string{t.Digest}, platforms: t.Platforms}
	for _, platform := range t.Platforms {
		desired.digests = append(desired.digests, platform.Digest)
	}
	return desired
}

// kind is that of the slot in which a node in service takes the image.
func (d *desiredImage) kind() SlotKind {
	if d.back {
		return Rollback
	}
	return Update
}

// repairKind is that of the slot in which a broken node takes it.
func (d *desiredImage) repairKind() SlotKind {
	if d.back {
		return RepairRollback
	}
	return Repair
}

// mayStart reports whether the node may take a further step toward its desired image. Going
// back needs neither credentials nor a registry, so the pool's faults do not stop it.
func (n *node) mayStart() bool {
	if n.desired.back {
		return !n.pool.deleting() && !n.failedOnTarget()
	}
	return n.desired.digest != "" && n.pool.open() && !n.failedOnTarget()
}

// failedOnTarget reports whether the node's own failure keeps it from its desired image.
func (n *node) failedOnTarget() bool {
	return n.failure != nil && (!n.desired.back || n.failure.Cause == RollbackFailed)
}

func (n *node) runsTarget() bool { return n.host.Booted.Is(n.pool.desired.digests...) }

// runsDesired reports whether the host has booted its desired image, under any name.
func (n *node) runsDesired() bool {
	booted, staged := n.host.Booted, n.host.Staged
	return booted.Is(n.desired.digests...) ||
		n.askedFor(n.desired.digest) && booted.Is(n.spec.PlatformDigest) ||
		// The platforms of an index that only hosts can reach show up by staging it.
		staged.Is(n.desired.digests...) && booted.Is(staged.ImageDigest)
}

// platformDigests are the desired image's builds for the node's architecture.
func (n *node) platformDigests() []string {
	var digests []string
	for _, platform := range n.desired.platforms {
		if platform.Architecture == n.Object.Status.NodeInfo.Architecture {
			digests = append(digests, platform.Digest)
		}
	}
	return slices.Compact(digests)
}

// setDesired asks the host for its desired image.
func (n *node) setDesired(state v1alpha1.ImageState) {
	desired, before := n.desired, n.spec
	if !n.askedFor(desired.digest) {
		n.spec.PlatformDigest = ""
		if digests := n.platformDigests(); len(digests) == 1 {
			n.spec.PlatformDigest = digests[0]
		} else if desired.back {
			n.spec.PlatformDigest = n.spec.Previous.PlatformDigest
		}
		n.spec.Permit = nil
	}
	n.spec.DesiredImage, n.spec.UseRollback = desired.image, n.hasRollback()
	n.spec.DesiredImageState = state
	switch {
	case state == v1alpha1.ImageStaged:
		// A spent permit would tell the daemon that this image has failed here.
		n.spec.Permit = nil
		if n.spec != before {
			n.step = StepStage
		}
	case !n.host.Booted.Is(desired.digest, n.spec.PlatformDigest):
		n.spec.PlatformDigest = n.host.Booted.ImageDigest
	}
}

// clearDesired makes the daemon discard what it has staged.
func (n *node) clearDesired() {
	n.spec.DesiredImage, n.spec.PlatformDigest, n.spec.DesiredImageState = "", "", ""
	n.spec.UseRollback, n.spec.Permit = false, nil
}
