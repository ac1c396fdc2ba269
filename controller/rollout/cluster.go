package rollout

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/bootcnodes"
	"bootlace/controller/internal/mirror"
	"bootlace/controller/internal/nodes"
)

// Cluster is the watched part of the API: pools, Nodes, BootcNodes and the daemons'
// pods. It is filled only once this process leads, so it starts out with all that
// the last leader wrote.
type Cluster struct {
	core            corev1client.CoreV1Interface
	own             bootcnodes.Client
	slim            nodes.Client
	daemonNamespace string

	pools      *mirror.Mirror[*v1alpha1.BootcNodePool, *v1alpha1.BootcNodePool]
	bootcNodes *mirror.Mirror[*v1alpha1.BootcNode, *v1alpha1.BootcNode]
	nodes      *mirror.Mirror[*corev1.Node, *corev1.Node]
	daemons    *mirror.Mirror[*corev1.Pod, *daemonPod]
}

// NewCluster returns a Cluster that calls changed after every change.
func NewCluster(config *rest.Config, scheme *runtime.Scheme, core corev1client.CoreV1Interface, daemonNamespace string, changed func()) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.GroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	own, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for %s: %w", v1alpha1.GroupVersion, err)
	}
	common := &interner{}
	return &Cluster{
		core: core, own: bootcnodes.Client{API: own}, slim: nodes.Client{API: core.RESTClient()}, daemonNamespace: daemonNamespace,
		pools:      mirror.New(trimPool, changed),
		bootcNodes: mirror.New(common.trimBootcNode, changed),
		nodes:      mirror.New(common.trimNode, changed),
		daemons:    mirror.New(trimPod, changed),
	}, nil
}

// Start watches until ctx ends.
func (c *Cluster) Start(ctx context.Context) error {
	pools := cache.NewListWatchFromClient(c.own.API, "bootcnodepools", metav1.NamespaceAll, fields.Everything())
	pods := c.core.Pods(c.daemonNamespace)
	const daemons = v1alpha1.ComponentLabel + "=" + v1alpha1.ComponentDaemon
	var watches sync.WaitGroup
	watches.Go(func() { c.pools.Watch(ctx, mirror.From(pools.ListWithContext, pools.WatchWithContext, "")) })
	watches.Go(func() { c.bootcNodes.Watch(ctx, mirror.From(c.own.List, c.own.Watch, "")) })
	watches.Go(func() { c.nodes.Watch(ctx, mirror.From(c.core.Nodes().List, c.slim.Watch, "")) })
	watches.Go(func() { c.daemons.Watch(ctx, mirror.From(pods.List, pods.Watch, daemons)) })
	watches.Wait()
	return nil
}

func (c *Cluster) waitForSync(ctx context.Context) bool {
	for _, synced := range []<-chan struct{}{c.pools.Synced(), c.bootcNodes.Synced(), c.nodes.Synced(), c.daemons.Synced()} {
		select {
		case <-synced:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// view is the cluster at the start of one pass.
type view struct {
	pools      map[string]*v1alpha1.BootcNodePool
	bootcNodes map[string]*v1alpha1.BootcNode
	nodes      map[string]*corev1.Node
	// daemons has the running daemon of each node.
	daemons map[string]*daemonPod
}

func (c *Cluster) view() *view {
	v := &view{pools: c.pools.Objects(), bootcNodes: c.bootcNodes.Objects(), nodes: c.nodes.Objects()}
	v.daemons = make(map[string]*daemonPod, len(v.bootcNodes))
	for _, pod := range c.daemons.Objects() {
		if pod.running {
			v.daemons[pod.node] = pod
		}
	}
	return v
}
