package scale

import (
	"context"
	"errors"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
)

// connection is a client with one watch of all BootcNodes, which wakes a goroutine for each.
type connection struct {
	client.Client
	watched map[string]*watchedNode
}

type watchedNode struct {
	latest  atomic.Pointer[v1alpha1.BootcNode]
	changed process.Wakeup
}

// connect returns once the watch has read the BootcNodes that exist.
func (r *run) connect(ctx context.Context, config *rest.Config) (*connection, error) {
	scheme := r.cluster.Client.Scheme()
	config = rest.CopyConfig(config)
	config.QPS = -1
	api, apiErr := client.New(config, client.Options{Scheme: scheme})
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/apis", &v1alpha1.GroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	watcher, err := rest.RESTClientFor(config)
	if err := errors.Join(apiErr, err); err != nil {
		return nil, err
	}
	c := &connection{Client: api, watched: map[string]*watchedNode{}}
	for i := range r.Nodes {
		c.watched[nodeName(i)] = &watchedNode{changed: process.NewWakeup()}
	}
	deliver := func(item any) {
		node := item.(*v1alpha1.BootcNode)
		c.watched[node.Name].latest.Store(node)
		c.watched[node.Name].changed.Notify()
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(watcher, "bootcnodes", "", fields.Everything()),
		ObjectType:    &v1alpha1.BootcNode{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: deliver, UpdateFunc: func(_, item any) { deliver(item) }},
	})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return c, ctx.Err()
}
