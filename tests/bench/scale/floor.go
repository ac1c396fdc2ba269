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
	"bootlace/controller/plan"
	"bootlace/tests/framework/fixtures/osimage"
)

// floor does the least that any updater must: for each node it stages, cordons, permits
// and uncordons. It drains nothing, records nothing, emits no events, and would not survive a crash.
type floor struct {
	*connection
	image osimage.Pushed
	// slots has an item for each node that is out.
	slots chan struct{}
}

// rollOutFloor returns the step that takes the nodes from that image to the next. It uses the
// controller's account and, like it, starts from a filled cache.
func (r *run) rollOutFloor(from int) step {
	return func(ctx context.Context) error {
		r.say("Rolling out with the floor's client")
		ctx, disconnect := context.WithCancel(ctx)
		defer disconnect()
		api, err := r.connect(ctx, r.account)
		if err != nil {
			return err
		}
		f, round := &floor{api, r.images[from+1], make(chan struct{}, r.budget())}, &r.report.Rounds[len(r.report.Rounds)-1]
		// As many again are kept staged, so that no slot ever waits for a download.
		round.Floor, err = r.observe(func() error { return forEach(ctx, r.Nodes, 2*r.budget(), f.update) })
		r.say("The controller took %.1f s, and the floor %.1f s", round.Controller.Wall.Seconds(), round.Floor.Wall.Seconds())
		// The next controller must find the nodes where its pool wants them.
		return errors.Join(err, r.checkReboots(from+1), r.applyPool(ctx, r.retarget(from+1), func() bool { return true }))
	}
}

func (f *floor) update(ctx context.Context, index int) error {
	name := nodeName(index)
	node := f.watched[name].latest.Load().DeepCopy()
	node.Spec.DesiredImage, node.Spec.DesiredImageState = f.image.Reference, v1alpha1.ImageStaged
	node.Spec.PlatformDigest, node.Spec.Permit = "", nil
	node, err := f.ask(ctx, node, func(status *v1alpha1.BootcNodeStatus) bool { return status.Staged.Is(f.image.Digest) })
	if err != nil {
		return err
	}

	f.slots <- struct{}{}
	defer func() { <-f.slots }()
	if err := f.setUnschedulable(ctx, name, true); err != nil {
		return err
	}
	node.Spec.DesiredImageState = v1alpha1.ImageBooted
	node.Spec.Permit = &v1alpha1.Permit{
		ID: plan.Short(f.image.Digest), Action: v1alpha1.ActionBootStaged, ImageDigest: f.image.Digest,
		NodeUID: node.Spec.NodeUID, Boot: node.Status.Boot, Deadline: metav1.NewTime(time.Now().Add(time.Hour)),
	}
	if _, err := f.ask(ctx, node, func(status *v1alpha1.BootcNodeStatus) bool { return status.Booted.Is(f.image.Digest) }); err != nil {
		return err
	}
	return f.setUnschedulable(ctx, name, false)
}

// ask writes the node's spec, and returns a copy of the node once its status is done.
func (f *floor) ask(ctx context.Context, node *v1alpha1.BootcNode, done func(*v1alpha1.BootcNodeStatus) bool) (*v1alpha1.BootcNode, error) {
	node.ManagedFields = nil // The controller sends none either, and the server keeps them.
	if err := f.Update(ctx, node); err != nil {
		return nil, err
	}
	for watched := f.watched[node.Name]; ; {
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

func (f *floor) setUnschedulable(ctx context.Context, name string, value bool) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, value))
	return f.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, patch)
}
