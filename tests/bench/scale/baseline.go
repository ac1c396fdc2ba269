package scale

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
)

// baseline does the least that any updater must: for each node it stages, cordons, permits
// and uncordons. It drains nothing, records nothing, emits no events, and would not survive a crash.
type baseline struct {
	*connection
	image osimage.Pushed
	// slots has an item for each node that is out.
	slots chan struct{}
}

// rollOutBaseline uses the controller's account and, like it, starts from a filled cache.
func (r *run) rollOutBaseline(ctx context.Context) error {
	r.say("Rolling out with the baseline's client")
	api, err := r.connect(ctx, r.account)
	if err != nil {
		return err
	}
	b := &baseline{api, r.images[2], make(chan struct{}, r.budget())}
	// As many again are kept staged, so that no slot ever waits for a download.
	r.report.Baseline, err = r.observe(func() error { return forEach(ctx, r.Nodes, 2*r.budget(), b.update) })
	return errors.Join(err, r.checkReboots(2))
}

func (b *baseline) update(ctx context.Context, index int) error {
	name := nodeName(index)
	node := b.watched[name].latest.Load().DeepCopy()
	node.Spec.DesiredImage, node.Spec.DesiredImageState = b.image.Reference, v1alpha1.ImageStaged
	node.Spec.PlatformDigest, node.Spec.Permit = "", nil
	node, err := b.ask(ctx, node, func(status *v1alpha1.BootcNodeStatus) bool { return status.Staged.Is(b.image.Digest) })
	if err != nil {
		return err
	}

	b.slots <- struct{}{}
	defer func() { <-b.slots }()
	if err := b.setUnschedulable(ctx, name, true); err != nil {
		return err
	}
	node.Spec.DesiredImageState = v1alpha1.ImageBooted
	node.Spec.Permit = &v1alpha1.Permit{
		ID: "baseline", Action: v1alpha1.ActionBootStaged, ImageDigest: b.image.Digest,
		NodeUID: node.Spec.NodeUID, Boot: node.Status.Boot, Deadline: metav1.NewTime(time.Now().Add(time.Hour)),
	}
	if _, err := b.ask(ctx, node, func(status *v1alpha1.BootcNodeStatus) bool { return status.Booted.Is(b.image.Digest) }); err != nil {
		return err
	}
	return b.setUnschedulable(ctx, name, false)
}

// ask writes the node's spec, and returns a copy of the node once its status is done.
func (b *baseline) ask(ctx context.Context, node *v1alpha1.BootcNode, done func(*v1alpha1.BootcNodeStatus) bool) (*v1alpha1.BootcNode, error) {
	node.ManagedFields = nil // The controller sends none either, and the server keeps them.
	if err := b.Update(ctx, node); err != nil {
		return nil, err
	}
	for watched := b.watched[node.Name]; ; {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-watched.changed:
			if node := watched.latest.Load(); done(&node.Status) {
				return node.DeepCopy(), nil
			}
		}
	}
}

func (b *baseline) setUnschedulable(ctx context.Context, name string, value bool) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, value))
	return b.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, patch)
}
