// Package cluster is the API server as the rollout loop uses it: its requests, with their
// timeouts and concurrency, and the watches that fill its caches.
package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/rollout"
	"bootlace/controller/rollout/ledger"
)

const (
	requestTimeout     = 15 * time.Second
	concurrentRequests = 32
	poolResource       = "bootcnodepools"
)

// Store implements rollout.Store, rollout.Daemons and ledger.Storage.
type Store struct {
	core corev1client.CoreV1Interface
	// own is a client for Bootlace's API group.
	own                        rest.Interface
	namespace, daemonNamespace string

	strings  interner
	daemons  rollout.Cache[*daemonPod]
	remounts remounts
}

// NewStore returns the Store of a controller in namespace.
func NewStore(config *rest.Config, scheme *runtime.Scheme, core corev1client.CoreV1Interface, namespace, daemonNamespace string) (*Store, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.GroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	own, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for %s: %w", v1alpha1.GroupVersion, err)
	}
	return &Store{core: core, own: own, namespace: namespace, daemonNamespace: daemonNamespace}, nil
}

// Batch implements rollout.Store. It skips no request, since a skipped one would seem to have succeeded.
func (s *Store) Batch(count int, request func(index int)) {
	workqueue.ParallelizeUntil(context.Background(), concurrentRequests, count, request)
}

// mergePatch conflicts unless the object is still as before.
func mergePatch(before, after client.Object) ([]byte, error) {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(after)
}

// PatchPool implements rollout.Store.
func (s *Store) PatchPool(ctx context.Context, before, after *v1alpha1.BootcNodePool) (*v1alpha1.BootcNodePool, error) {
	patch, err := mergePatch(before, after)
	if err != nil {
		return nil, err
	}
	return sendPool(ctx, s.own.Patch(types.MergePatchType).Name(before.Name).Body(patch))
}

// UpdatePoolStatus implements rollout.Store.
func (s *Store) UpdatePoolStatus(ctx context.Context, pool *v1alpha1.BootcNodePool) (*v1alpha1.BootcNodePool, error) {
	return sendPool(ctx, s.own.Put().Name(pool.Name).SubResource("status").Body(pool))
}

func sendPool(ctx context.Context, request *rest.Request) (*v1alpha1.BootcNodePool, error) {
	stored := &v1alpha1.BootcNodePool{}
	err := request.Resource(poolResource).Timeout(requestTimeout).Do(ctx).Into(stored)
	return trimPool(stored), err
}

// GetLedger implements ledger.Storage.
func (s *Store) GetLedger(ctx context.Context) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.core.ConfigMaps(s.namespace).Get(ctx, ledger.Name, metav1.GetOptions{})
}

// CreateLedger implements ledger.Storage. Only an apply can create under a Role that
// is limited by name. It is not conflict-checked, so it carries no data.
func (s *Store) CreateLedger(ctx context.Context) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.core.ConfigMaps(s.namespace).Apply(ctx, corev1apply.ConfigMap(ledger.Name, s.namespace), metav1.ApplyOptions{FieldManager: "bootlace"})
}

// UpdateLedger implements ledger.Storage.
func (s *Store) UpdateLedger(ctx context.Context, object *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.core.ConfigMaps(s.namespace).Update(ctx, object, metav1.UpdateOptions{})
}
