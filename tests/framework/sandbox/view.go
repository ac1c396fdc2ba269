package sandbox

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// view is the cache from which the simulated parts of Kubernetes read. Its objects
// are shared, and must be copied before they are changed.
type view struct {
	nodeCache, podCache, deploymentCache, daemonSetCache, jobCache, budgetCache cache.SharedIndexInformer
	// podVersion is the resource version of the last change that podCache took in.
	podVersion atomic.Uint64
}

// startView calls changed after every change, with the pod if it was to one.
func startView(ctx context.Context, config *rest.Config, changed func(pod *corev1.Pod)) (*view, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	clients, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(clients, 0)
	v := &view{
		nodeCache:       factory.Core().V1().Nodes().Informer(),
		podCache:        factory.Core().V1().Pods().Informer(),
		deploymentCache: factory.Apps().V1().Deployments().Informer(),
		daemonSetCache:  factory.Apps().V1().DaemonSets().Informer(),
		jobCache:        factory.Batch().V1().Jobs().Informer(),
		budgetCache:     factory.Policy().V1().PodDisruptionBudgets().Informer(),
	}
	notify := func(object any) {
		pod, isPod := object.(*corev1.Pod)
		if isPod {
			v.podVersion.Store(versionOf(pod))
		}
		changed(pod)
	}
	handler := cache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, object any) { notify(object) }}
	for _, informer := range []cache.SharedIndexInformer{v.nodeCache, v.podCache, v.deploymentCache, v.daemonSetCache, v.jobCache, v.budgetCache} {
		_, handlerErr := informer.AddEventHandler(handler)
		err = errors.Join(err, handlerErr)
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return v, errors.Join(err, ctx.Err())
}

func (v *view) nodes() []*corev1.Node             { return list[*corev1.Node](v.nodeCache) }
func (v *view) pods() []*corev1.Pod               { return list[*corev1.Pod](v.podCache) }
func (v *view) deployments() []*appsv1.Deployment { return list[*appsv1.Deployment](v.deploymentCache) }
func (v *view) daemonSets() []*appsv1.DaemonSet   { return list[*appsv1.DaemonSet](v.daemonSetCache) }

func (v *view) jobs() []*batchv1.Job { return list[*batchv1.Job](v.jobCache) }
func (v *view) budgets() []*policyv1.PodDisruptionBudget {
	return list[*policyv1.PodDisruptionBudget](v.budgetCache)
}

// node returns nil if there is none of that name.
func (v *view) node(name string) *corev1.Node {
	object, _, _ := v.nodeCache.GetStore().GetByKey(name)
	node, _ := object.(*corev1.Node)
	return node
}

// pod returns the one with the same name, or nil.
func (v *view) pod(named *corev1.Pod) *corev1.Pod {
	object, _, _ := v.podCache.GetStore().Get(named)
	pod, _ := object.(*corev1.Pod)
	return pod
}

// awaitPodWrite waits until the cache shows a write, so that the next pass does not repeat it.
func (v *view) awaitPodWrite(ctx context.Context, written *corev1.Pod) error {
	return await(ctx, "pod "+written.Name, func(context.Context) (bool, error) {
		return v.podVersion.Load() >= versionOf(written), nil
	})
}

func versionOf(pod *corev1.Pod) uint64 {
	version, _ := strconv.ParseUint(pod.ResourceVersion, 10, 64)
	return version
}

func list[T any](informer cache.SharedIndexInformer) []T {
	objects := informer.GetStore().List()
	typed := make([]T, len(objects))
	for i, object := range objects {
		typed[i] = object.(T)
	}
	return typed
}
