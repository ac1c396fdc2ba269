// Package cluster is the API server as the rollout loop uses it: its requests, with their
// timeouts and concurrency, and the watches that fill its caches.
package cluster

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	guard    guardState
}

// NewStore returns the Store of a controller in namespace. The scheme must have the core API and Bootlace's.
func NewStore(config *rest.Config, scheme *runtime.Scheme, namespace, daemonNamespace string) (*Store, error) {
	codecs := serializer.NewCodecFactory(scheme).WithoutConversion()
	newClient := func(path string, version *schema.GroupVersion, contentType string, codecs runtime.NegotiatedSerializer) (*rest.RESTClient, error) {
		config := rest.CopyConfig(config)
		config.APIPath, config.GroupVersion, config.ContentType, config.NegotiatedSerializer = path, version, contentType, codecs
		return rest.RESTClientFor(config)
	}
	core, coreErr := newClient("/api", &corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf, leanCodecs{codecs})
	own, ownErr := newClient("/apis", &v1alpha1.GroupVersion, runtime.ContentTypeJSON, codecs)
	return &Store{core: corev1client.New(core), own: own, namespace: namespace, daemonNamespace: daemonNamespace}, cmp.Or(coreErr, ownErr)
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
	body, err := bodyOf(request.Resource(poolResource).Timeout(requestTimeout).Do(ctx))
	if err != nil {
		return nil, err
	}
	stored, err := DecodePool(body)
	if err != nil {
		return nil, err
	}
	return trimPool(stored), nil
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
