package cluster

import (
	"bytes"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/plan"
)

var buffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}

// GetNode implements rollout.Store.
func (s *Store) GetNode(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := s.sendNode(ctx, s.core.RESTClient().Get().Name(name))
	return node, client.IgnoreNotFound(err)
}

// PatchNode implements rollout.Store.
func (s *Store) PatchNode(ctx context.Context, change plan.NodeChange) (*corev1.Node, error) {
	patch, err := nodePatch(change.Before, change.After)
	if err != nil {
		return nil, err
	}
	return s.sendNode(ctx, s.core.RESTClient().Patch(types.MergePatchType).Name(change.Before.Name).Body(patch))
}

// nodePatch gives both sides one more annotation. A cached Node has only ours, and a
// patch that removed the last of them would otherwise remove everyone's.
func nodePatch(before, after *corev1.Node) ([]byte, error) {
	before, after = before.DeepCopy(), after.DeepCopy()
	metav1.SetMetaDataAnnotation(&before.ObjectMeta, "others", "")
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, "others", "")
	return mergePatch(before, after)
}

// ListNodes implements ledger.Storage.
func (s *Store) ListNodes(ctx context.Context, visit func(*corev1.Node)) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := listAll(ctx, s.core.Nodes().List, visit)
	return err
}

func (s *Store) watchNodes(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return watchWith(ctx, forNodes(s.core.RESTClient().Get()), options, newNodeStream)
}

func forNodes(request *rest.Request) *rest.Request {
	return request.Resource("nodes").SetHeader("Accept", runtime.ContentTypeProtobuf)
}

func (s *Store) sendNode(ctx context.Context, request *rest.Request) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := forNodes(request).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(body); err != nil {
		return nil, err
	}
	node, err := decodeNode(buffer.Bytes())
	if err != nil {
		return nil, err
	}
	return s.strings.trimNode(node), nil
}
