package scale

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
)

// floorClient does the least that any updater must: for each node it stages,
// cordons, permits and uncordons. It drains nothing, records nothing, tells nobody,
// and would not survive a crash.
type floorClient struct {
	nodes      corev1client.NodeInterface
	bootcNodes *bootcNodes
	image      osimage.Pushed
	// slots has an item for each node that is out.
	slots chan struct{}
}

// floor rolls out an image with the controller's account, and returns how long that
// took from a filled cache, as the controller's is.
func (r *run) floor(ctx context.Context, image osimage.Pushed) (_ Cost, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c := &floorClient{image: image, slots: make(chan struct{}, r.budget())}
	if c.nodes, err = nodeClient(r.account); err != nil {
		return Cost{}, err
	}
	if c.bootcNodes, err = watchBootcNodes(ctx, r.account, r.Nodes); err != nil {
		return Cost{}, err
	}
	return r.observe(nil, func() error {
		// As many again are kept staged, so that no slot ever waits for a download.
		return forEach(ctx, r.Nodes, 2*r.budget(), func(ctx context.Context, index int) error { return c.update(ctx, nodeName(index)) })
	})
}

func (c *floorClient) update(ctx context.Context, name string) error {
	node := c.bootcNodes.byName[name].latest.Load().DeepCopy()
	node.Spec.DesiredImage, node.Spec.DesiredImageState = c.image.Reference, v1alpha1.ImageStaged
	node.Spec.PlatformDigest, node.Spec.Permit = "", nil
	if err := c.bootcNodes.update(ctx, node); err != nil {
		return err
	}
	node, err := c.bootcNodes.await(ctx, name, func(node *v1alpha1.BootcNode) bool { return node.Status.Staged.Is(c.image.Digest) })
	if err != nil {
		return err
	}

	c.slots <- struct{}{}
	defer func() { <-c.slots }()
	if err := c.setUnschedulable(ctx, name, true); err != nil {
		return err
	}
	node.Spec.DesiredImageState = v1alpha1.ImageBooted
	node.Spec.Permit = &v1alpha1.Permit{
		ID: "floor", Action: v1alpha1.ActionBootStaged, ImageDigest: c.image.Digest,
		NodeUID: node.Spec.NodeUID, Boot: node.Status.Boot, Deadline: metav1.NewTime(time.Now().Add(time.Hour)),
	}
	if err := c.bootcNodes.update(ctx, node); err != nil {
		return err
	}
	if _, err := c.bootcNodes.await(ctx, name, func(node *v1alpha1.BootcNode) bool { return node.Status.Booted.Is(c.image.Digest) }); err != nil {
		return err
	}
	return c.setUnschedulable(ctx, name, false)
}

func (c *floorClient) setUnschedulable(ctx context.Context, name string, value bool) error {
	_, err := c.nodes.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, value), metav1.PatchOptions{})
	return err
}
