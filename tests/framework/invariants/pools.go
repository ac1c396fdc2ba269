package invariants

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

// pool is all that has been seen under one pool name.
type pool struct {
	name string
	// object is the last version, also of a pool that is deleted; nil if none was seen.
	object  *v1alpha1.BootcNodePool
	deleted bool
	// budgets and targets have every value of maxUnavailable and status.targetDigest.
	budgets map[intstr.IntOrString]bool
	targets map[string]bool
	// deployed has every value of status.deployedDigest, and served every digest that a node of it was in service on.
	deployed, served map[string]bool
	// keptPods means that its drain's mode has been None.
	keptPods bool
}

// poolChanged is an update of a pool that has an image.
type poolChanged struct {
	*pool
	before *v1alpha1.BootcNodePool
	// hadTarget means that its target has been that before.
	hadTarget bool
}

func (p *pool) subject() string { return p.name }

func (p *pool) exists() bool { return p.object != nil && !p.deleted }

func (c *Checker) pool(name string) *pool {
	return record(&c.pools, name, func() *pool {
		return &pool{name: name, budgets: map[intstr.IntOrString]bool{}, targets: map[string]bool{}, deployed: map[string]bool{}, served: map[string]bool{}}
	})
}

func (c *Checker) applyPool(object *v1alpha1.BootcNodePool) {
	p := c.pool(object.Name)
	before, existed, hadTarget := p.object, p.exists(), p.targets[object.Status.TargetDigest]
	p.object, p.deleted = object, c.change.Deleted
	p.budgets[budgetOf(object)], p.targets[object.Status.TargetDigest] = true, true
	p.deployed[object.Status.DeployedDigest] = true
	p.keptPods = p.keptPods || object.Spec.Disruption.Drain.Mode == v1alpha1.DrainNone
	if existed && p.exists() && object.Spec.Image != nil {
		c.emit(poolChanged{p, before, hadTarget})
	}
}

func budgetOf(object *v1alpha1.BootcNodePool) intstr.IntOrString {
	return *intstr.ValueOrDefault(object.Spec.Rollout.MaxUnavailable, intstr.FromInt32(1))
}

// selects is false for a pool that is being deleted, and true for a broken selector, which changes nothing.
func selects(pool *v1alpha1.BootcNodePool, object *corev1.Node) bool {
	selector, err := metav1.LabelSelectorAsSelector(&pool.Spec.NodeSelector)
	return pool.DeletionTimestamp == nil && (err != nil || selector.Matches(labels.Set(object.Labels)))
}

// leaves reports whether a node is on its way out of a pool. Its BootcNode says
// so only once its slot has ended, so the pool is asked too.
func (c *Checker) leaves(n *node, name string) bool {
	p := c.pool(name)
	return n.released() || p.deleted || p.exists() && !selects(p.object, n.object)
}

func (c *Checker) targetIsApproved(e poolChanged) string {
	image, digest := e.object.Spec.Image, e.object.Status.TargetDigest
	needsApproval := image.Approval == v1alpha1.ApprovalManual && v1alpha1.DigestOf(image.Ref) == ""
	if needsApproval && e.isNewTarget() && digest != image.ApprovedDigest {
		return digest + " is not approved"
	}
	return ""
}

func (c *Checker) targetIsKept(e poolChanged) string {
	before, after := &e.before.Status, &e.object.Status
	// One that it never took was the target only so that nodes would leave it. One that is withdrawn goes with its tag.
	was := before.Seen.Find(before.TargetDigest)
	void := was != nil && (!was.Taken || was.Withdrawn && after.Seen.Ref != before.Seen.Ref)
	if after.TargetDigest == "" && before.TargetDigest != "" && !void {
		return "it has forgotten " + before.TargetDigest
	}
	return ""
}

// desiredImageWasTarget also allows the image that the node ran before.
func (c *Checker) desiredImageWasTarget(e bootcNodeChanged) string {
	spec := &e.bootc.Spec
	if image := spec.DesiredImage; image != "" && image != e.before.Spec.DesiredImage && image != spec.Previous.Image && !c.pool(spec.Pool).targets[v1alpha1.DigestOf(image)] {
		return fmt.Sprintf("it is to download %s, which pool %s never stored as its target", image, spec.Pool)
	}
	return ""
}

// updatedCountIsProven allows a status to lag, but never to lead.
func (c *Checker) updatedCountIsProven(e poolChanged) string {
	status := &e.object.Status
	if status.TargetRef != e.object.Spec.Image.Ref || status.ObservedGeneration != e.object.Generation || len(status.RejectedDigests) > 0 {
		return ""
	}
	var proven int32
	for _, n := range c.nodes {
		if slices.ContainsFunc(n.boots, func(boot fakebootc.Boot) bool { return runs(boot, status.TargetDigest) }) {
			proven++
		}
	}
	if status.UpdatedCount > proven {
		return fmt.Sprintf("it counts %d updated nodes, and %d hosts have booted its target", status.UpdatedCount, proven)
	}
	return ""
}
