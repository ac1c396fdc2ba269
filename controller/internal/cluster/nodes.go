package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/plan"
)

// GetNode implements rollout.Store.
func (s *Store) GetNode(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := s.sendNode(ctx, s.core.RESTClient().Get().Name(name))
	return node, client.IgnoreNotFound(err)
}

// PatchNode implements rollout.Store.
func (s *Store) PatchNode(ctx context.Context, change plan.NodeChange) (*corev1.Node, error) {
	// Both sides get one more annotation. A cached Node has only ours, and a patch
	// that removed the last of them would otherwise remove everyone's.
	before, after := change.Before.DeepCopy(), change.After.DeepCopy()
	metav1.SetMetaDataAnnotation(&before.ObjectMeta, "others", "")
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, "others", "")
	patch, err := mergePatch(before, after)
	if err != nil {
		return nil, err
	}
	return s.sendNode(ctx, s.core.RESTClient().Patch(types.MergePatchType).Name(before.Name).Body(patch))
}

// ListNodes implements ledger.Storage.
func (s *Store) ListNodes(ctx context.Context, visit func(*corev1.Node)) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	pages := pager.ListPager{PageSize: pageSize, PageFn: s.nodes().ListWithContext}
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		visit(item.(*corev1.Node))
		return nil
	})
}

func (s *Store) nodes() *cache.ListWatch {
	return cache.NewListWatchFromClient(s.core.RESTClient(), "nodes", metav1.NamespaceAll, fields.Everything())
}

func (s *Store) sendNode(ctx context.Context, request *rest.Request) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := request.Resource("nodes").Timeout(requestTimeout).Do(ctx).Into(node); err != nil {
		return nil, err
	}
	return s.strings.trimNode(node), nil
}
