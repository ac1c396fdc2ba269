package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"bootlace/controller/api/v1alpha1"
)

const (
	resource     = "bootcnodes"
	writeTimeout = 10 * time.Second
)

// nodeClient watches one BootcNode and writes its status. It is the daemon's whole
// use of the API server, and safe for concurrent use.
type nodeClient struct {
	name     string
	client   rest.Interface
	store    cache.Store
	informer cache.Controller

	mu sync.Mutex
	// written is the answer to our last write, which the watch may not have brought yet.
	written *v1alpha1.BootcNode
}

func newNodeClient(config *rest.Config, name string, changed func()) (*nodeClient, error) {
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
	c := &nodeClient{name: name, client: client}
	c.store, c.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, "", fields.OneTermEqualSelector("metadata.name", name)),
		ObjectType:    &v1alpha1.BootcNode{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			UpdateFunc: func(_, _ any) { changed() },
			DeleteFunc: func(any) { changed() },
		},
	})
	return c, nil
}

func (c *nodeClient) waitForSync(ctx context.Context) bool {
	return cache.WaitForCacheSync(ctx.Done(), c.informer.HasSynced)
}

// current returns the newest BootcNode that we know of, or nil. It must not be changed.
func (c *nodeClient) current() *v1alpha1.BootcNode {
	c.mu.Lock()
	defer c.mu.Unlock()
	item, _, _ := c.store.GetByKey(c.name) // This store has no errors.
	node, _ := item.(*v1alpha1.BootcNode)
	if node != nil && c.written != nil && c.written.UID == node.UID {
		if order, err := resourceversion.CompareResourceVersion(c.written.ResourceVersion, node.ResourceVersion); err == nil && order > 0 {
			return c.written
		}
	}
	c.written = nil
	return node
}

// report writes status if it is new. The write fails if node is out of date, and
// with confirm it is sent for that check even if there is nothing new.
func (c *nodeClient) report(ctx context.Context, node *v1alpha1.BootcNode, status v1alpha1.BootcNodeStatus, confirm bool) error {
	if !confirm && equality.Semantic.DeepEqual(node.Status, status) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	update, written := node.DeepCopy(), &v1alpha1.BootcNode{}
	update.Status = status
	err := c.client.Put().Resource(resource).Name(c.name).SubResource("status").Body(update).Do(ctx).Into(written)
	if err != nil {
		return fmt.Errorf("writing the BootcNode's status: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written = written
	return nil
}

// isStale reports whether a write failed because the BootcNode had changed or gone.
func isStale(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }
