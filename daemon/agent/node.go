package agent

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"bootlace/controller/api/v1alpha1"
)

const (
	resource     = "bootcnodes"
	writeTimeout = 10 * time.Second
)

// nodeClient is the Node of a real API server.
type nodeClient struct {
	name     string
	client   rest.Interface
	informer cache.Controller
	// cached adds the answer to our last write, which the watch may not have brought yet.
	cached cache.MutationCache
}

func newNodeClient(config *rest.Config, name string, log logr.Logger, changed func()) (*nodeClient, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.GroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, "", fields.OneTermEqualSelector("metadata.name", name)),
		ObjectType:    &v1alpha1.BootcNode{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			UpdateFunc: func(_, _ any) { changed() },
			DeleteFunc: func(any) { changed() },
		},
	})
	return &nodeClient{name, client, informer, cache.NewIntegerResourceVersionMutationCacheWithOptions(log, store, cache.MutationCacheOptions{})}, nil
}

func (c *nodeClient) Get() *v1alpha1.BootcNode {
	item, _, _ := c.cached.GetByKey(c.name) // This store has no errors.
	node, _ := item.(*v1alpha1.BootcNode)
	return node
}

func (c *nodeClient) UpdateStatus(ctx context.Context, node *v1alpha1.BootcNode) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	written := &v1alpha1.BootcNode{}
	err := c.client.Put().Resource(resource).Name(c.name).SubResource("status").Body(node).Do(ctx).Into(written)
	if err == nil {
		c.cached.Mutation(written)
	}
	return err
}
