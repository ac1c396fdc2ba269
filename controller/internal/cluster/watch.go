package cluster

import (
	"context"
	"io"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/rollout"
)

// pageSize bounds how many whole objects are in memory at once.
const pageSize = 200

// Watch keeps the caches current until ctx ends, and calls changed after each change.
// It calls run once they are filled.
func (s *Store) Watch(ctx context.Context, caches *rollout.Caches, changed, run func()) {
	pools := cache.NewListWatchFromClient(s.own, poolResource, metav1.NamespaceAll, fields.Everything())
	w := &watches{changed: changed}
	defer w.running.Wait()
	for _, filled := range []<-chan struct{}{
		start(ctx, w, &v1alpha1.BootcNodePool{}, pools.ListWithContext, pools.WatchWithContext, trimPool, &caches.Pools),
		start(ctx, w, &v1alpha1.BootcNode{}, s.listBootcNodes, s.watchBootcNodes, s.strings.trimBootcNode, &caches.BootcNodes),
		start(ctx, w, &corev1.Node{}, s.core.Nodes().List, s.watchNodes, s.strings.trimNode, &caches.Nodes),
		start(ctx, w, &corev1.Pod{}, s.listDaemons, s.watchDaemons, trimPod, &s.daemons),
	} {
		select {
		case <-filled:
		case <-ctx.Done():
			return
		}
	}
	run()
}

type watches struct {
	running sync.WaitGroup
	changed func()
}

// lister returns one page of a list.
type lister[List runtime.Object] = func(context.Context, metav1.ListOptions) (List, error)

// start feeds a cache with what trim keeps of each object. The channel is closed once it is filled.
//
// It lists only from an API server that cannot stream a list. An informer would then ask
// that server's cache, which may be behind the last leader's writes, and answers in one piece.
func start[Full, T client.Object, List runtime.Object](
	ctx context.Context, w *watches, example Full, list lister[List], watch cache.WatchFuncWithContext, trim func(Full) T, into *rollout.Cache[T],
) <-chan struct{} {
	filled := make(chan struct{})
	source := &cache.ListWatch{
		WatchFuncWithContext: watch,
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (_ runtime.Object, err error) {
			trimmed := &metainternal.List{}
			trimmed.ResourceVersion, err = listAll(ctx, list, func(item Full) { trimmed.Items = append(trimmed.Items, trim(item)) })
			return trimmed, err
		},
	}
	reflector := cache.NewReflector(source, example, feed[Full, T]{into, trim, w.changed, sync.OnceFunc(func() { close(filled) })}, 0)
	w.running.Go(func() { reflector.RunWithContext(ctx) })
	return filled
}

// listAll visits each item of a current list, page by page, and returns its resourceVersion.
func listAll[Item, List runtime.Object](ctx context.Context, list lister[List], visit func(Item)) (string, error) {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := list(ctx, options)
		if err != nil {
			return "", err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			visit(item.(Item))
			return nil
		})
		if options.Continue = position.GetContinue(); err != nil || options.Continue == "" {
			return position.GetResourceVersion(), err
		}
	}
}

// feed is a cache as client-go's reflector writes to it.
type feed[Full, T client.Object] struct {
	cache           *rollout.Cache[T]
	trim            func(Full) T
	changed, filled func()
}

// keep trims an item, which may have been trimmed before. The reflector passes on no other type.
func (f feed[Full, T]) keep(item any) T {
	if object, full := item.(Full); full {
		return f.trim(object)
	}
	return item.(T)
}

// Transformer lets the reflector trim objects while it gathers a streamed list.
func (f feed[Full, T]) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return f.keep(item), nil }
}

func (f feed[Full, T]) Add(item any) error    { return f.event(f.cache.Update, item) }
func (f feed[Full, T]) Update(item any) error { return f.event(f.cache.Update, item) }
func (f feed[Full, T]) Delete(item any) error { return f.event(f.cache.Delete, item) }
func (f feed[Full, T]) Resync() error         { return nil }

func (f feed[Full, T]) event(apply func(T), item any) error {
	apply(f.keep(item))
	f.changed()
	return nil
}

func (f feed[Full, T]) Replace(items []any, version string) error {
	listed := make([]T, len(items))
	for i, item := range items {
		listed[i] = f.keep(item)
	}
	f.cache.Replace(listed, version)
	f.changed()
	f.filled()
	return nil
}

// watchWith streams changes through a decoder of ours, until ctx ends or the API server ends the stream.
func watchWith(ctx context.Context, request *rest.Request, options metav1.ListOptions, decoder func(io.ReadCloser) watch.Decoder) (watch.Interface, error) {
	options.Watch = true
	body, err := request.VersionedParams(&options, metav1.ParameterCodec).Stream(ctx)
	if err != nil {
		return nil, err
	}
	undecodable := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), decoder(body), undecodable), nil
}
