package mirror

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pageSize bounds how many whole objects are in memory at once.
const pageSize = 200

// Source is where a mirror's objects come from.
type Source struct {
	list          cache.ListWithContextFunc
	watch         cache.WatchFuncWithContext
	labelSelector string
}

// From makes a Source of a client's two methods.
func From[List runtime.Object](list func(context.Context, metav1.ListOptions) (List, error), watch cache.WatchFuncWithContext, labelSelector string) Source {
	page := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}
	return Source{page, watch, labelSelector}
}

// Watch keeps the mirror current until ctx ends.
func (m *Mirror[Full, T]) Watch(ctx context.Context, source Source) {
	s := store[Full, T]{m}
	example := reflect.New(reflect.TypeFor[Full]().Elem()).Interface()
	cache.NewReflector(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) { return s.list(ctx, source) },
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = source.labelSelector
			return source.watch(ctx, options)
		},
	}, example, s, 0).RunWithContext(ctx)
}

// store is the side of a mirror that client-go's reflector writes to.
type store[Full, T client.Object] struct{ *Mirror[Full, T] }

// list is for an API server that cannot stream one. The reflector would ask its
// cache, which may be behind the last leader's writes, and answers in one piece.
func (s store[Full, T]) list(ctx context.Context, source Source) (runtime.Object, error) {
	trimmed := &metainternal.List{}
	for options := (metav1.ListOptions{LabelSelector: source.labelSelector, Limit: pageSize}); ; {
		page, err := source.list(ctx, options)
		if err != nil {
			return nil, err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return nil, err
		}
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			object, err := s.keep(item)
			trimmed.Items = append(trimmed.Items, object)
			return err
		})
		trimmed.ResourceVersion, options.Continue = position.GetResourceVersion(), position.GetContinue()
		if err != nil || options.Continue == "" {
			return trimmed, err
		}
	}
}

// keep trims an item, which may have been trimmed before.
func (s store[Full, T]) keep(item any) (T, error) {
	if object, full := item.(Full); full {
		return s.trim(object), nil
	}
	object, trimmed := item.(T)
	if !trimmed {
		return object, fmt.Errorf("the API server sent a %T", item)
	}
	return object, nil
}

// Transformer lets the reflector trim objects while it gathers a streamed list.
func (s store[Full, T]) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return s.keep(item) }
}

func (s store[Full, T]) Add(item any) error { return s.event(item, s.put) }

func (s store[Full, T]) Update(item any) error { return s.event(item, s.put) }

func (s store[Full, T]) Delete(item any) error {
	return s.event(item, func(object T) {
		delete(s.deleted, object.GetUID())
		if !s.hasNewer(object.GetName(), object.GetResourceVersion()) {
			delete(s.objects, object.GetName())
		}
	})
}

func (s store[Full, T]) event(item any, apply func(T)) error {
	object, err := s.keep(item)
	if err != nil {
		return err
	}
	s.update(func() {
		s.watched = object.GetResourceVersion()
		apply(object)
	})
	return nil
}

func (s store[Full, T]) Replace(items []any, version string) (err error) {
	listed := make([]T, len(items))
	for i, item := range items {
		if listed[i], err = s.keep(item); err != nil {
			return err
		}
	}
	s.update(func() {
		s.watched = version
		maps.DeleteFunc(s.objects, func(name string, _ T) bool { return !s.hasNewer(name, version) })
		maps.DeleteFunc(s.deleted, func(uid types.UID, _ bool) bool {
			return !slices.ContainsFunc(listed, func(object T) bool { return object.GetUID() == uid })
		})
		for _, object := range listed {
			s.put(object)
		}
	})
	s.once.Do(func() { close(s.synced) })
	return nil
}

func (s store[Full, T]) Resync() error { return nil }
