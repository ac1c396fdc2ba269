package scale

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
)

// bootcNodes is one watch of them all, which wakes a goroutine for each.
type bootcNodes struct {
	client rest.Interface
	byName map[string]*watchedNode
}

type watchedNode struct {
	latest  atomic.Pointer[v1alpha1.BootcNode]
	changed process.Wakeup
}

// watchBootcNodes returns once it has read those that exist.
func watchBootcNodes(ctx context.Context, config *rest.Config, count int) (*bootcNodes, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.APIPath, config.GroupVersion = -1, "/apis", &v1alpha1.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	b := &bootcNodes{client: client, byName: make(map[string]*watchedNode, count)}
	for i := range count {
		b.byName[nodeName(i)] = &watchedNode{changed: process.NewWakeup()}
	}
	deliver := func(item any) {
		if node, ok := item.(*v1alpha1.BootcNode); ok {
			b.byName[node.Name].latest.Store(node)
			b.byName[node.Name].changed.Notify()
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, "bootcnodes", "", fields.Everything()),
		ObjectType:    &v1alpha1.BootcNode{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: deliver, UpdateFunc: func(_, item any) { deliver(item) }},
	})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return b, ctx.Err()
}

// update leaves the API server's answer in node. Like the controller, it sends no
// managed fields, which the server then keeps.
func (b *bootcNodes) update(ctx context.Context, node *v1alpha1.BootcNode, subresource ...string) error {
	node.ManagedFields = nil
	return b.client.Put().Resource("bootcnodes").Name(node.Name).SubResource(subresource...).Body(node).Do(ctx).Into(node)
}

// await returns a copy of the BootcNode, once it is as wanted.
func (b *bootcNodes) await(ctx context.Context, name string, wanted func(*v1alpha1.BootcNode) bool) (*v1alpha1.BootcNode, error) {
	for watched := b.byName[name]; ; {
		if node := watched.latest.Load(); node != nil && wanted(node) {
			return node.DeepCopy(), nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-watched.changed:
		}
	}
}
