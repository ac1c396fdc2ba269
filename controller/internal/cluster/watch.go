package cluster

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/rollout"
)

// pageSize bounds how many whole objects are in memory at once.
const pageSize = 200

// Watch keeps the caches current until ctx ends, and calls changed after each change.
// It calls run once they are filled.
func (s *Store) Watch(ctx context.Context, caches *rollout.Caches, changed, run func()) {
	pools := ownSource(s.own, poolResource, DecodePool)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { fill(ctx, &caches.Pools, pools, trimPool, changed) })
	running.Go(func() {
		fill(ctx, &caches.BootcNodes, ownSource(s.own, bootcNodeResource, DecodeBootcNode), s.strings.trimBootcNode, changed)
	})
	running.Go(func() { fill(ctx, &caches.Nodes, s.nodes(), s.strings.trimNode, changed) })
	running.Go(func() { fill(ctx, &s.daemons, s.daemonPods(), trimPod, changed) })
	if cache.WaitForCacheSync(ctx.Done(), caches.Pools.Filled, caches.BootcNodes.Filled, caches.Nodes.Filled, s.daemons.Filled) {
		run()
	}
}

// fill feeds a cache, until ctx ends, with what trim keeps of each object.
func fill[Full, T client.Object](ctx context.Context, into *rollout.Cache[T], source *cache.ListWatch, trim func(Full) T, changed func()) {
	f := feed[Full, T]{into, trim, changed}
	// The reflector lists only from an API server that cannot stream a list. It would ask that
	// server's cache, which may be behind the last leader's writes, and answers in one piece.
	listCurrent := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := source.ListWithContext(ctx, metav1.ListOptions{Limit: options.Limit, Continue: options.Continue})
		if err != nil {
			return nil, err
		}
		position := page.(metav1.ListInterface)
		trimmed := &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
		return trimmed, meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			trimmed.Items = append(trimmed.Items, f.keep(item))
			return nil
		})
	}
	var example Full
	reflector := cache.NewReflector(&cache.ListWatch{ListWithContextFunc: listCurrent, WatchFuncWithContext: source.WatchWithContext}, example, f, 0)
	reflector.WatchListPageSize = pageSize
	reflector.RunWithContext(ctx)
}

// feed is a cache as client-go's reflector writes to it.
type feed[Full, T client.Object] struct {
	cache   *rollout.Cache[T]
	trim    func(Full) T
	changed func()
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
	return nil
}
