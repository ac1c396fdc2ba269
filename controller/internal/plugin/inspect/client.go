package inspect

import (
	"cmp"
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/cluster"
)

// Tolerant returns a client that decodes pools and BootcNodes one at a time, as the controller
// does. With api itself, one object that cannot be read would fail a whole list.
func Tolerant(api client.Client) client.Client { return tolerant{api} }

type tolerant struct{ client.Client }

func (t tolerant) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	return t.through(into, func(raw client.Object) error { return t.Client.Get(ctx, key, raw, options...) })
}

func (t tolerant) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	data, err := patch.Data(object)
	if err != nil {
		return err
	}
	return t.through(object, func(raw client.Object) error {
		return t.Client.Patch(ctx, raw, client.RawPatch(patch.Type(), data), options...)
	})
}

// through makes a request about one of our objects with an unstructured one in its place.
func (t tolerant) through(object client.Object, request func(client.Object) error) error {
	switch object := object.(type) {
	case *v1alpha1.BootcNodePool:
		return requestOne(object, "BootcNodePool", cluster.DecodePool, request)
	case *v1alpha1.BootcNode:
		return requestOne(object, "BootcNode", cluster.DecodeBootcNode, request)
	default:
		return request(object)
	}
}

func requestOne[T any, P interface {
	*T
	client.Object
}](object P, kind string, decode func([]byte) (*T, error), request func(client.Object) error) error {
	raw := &unstructured.Unstructured{}
	raw.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	raw.SetName(object.GetName())
	if err := request(raw); err != nil {
		return err
	}
	return decodeInto(object, raw, decode)
}

func (t tolerant) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	var raw unstructured.UnstructuredList
	list := func(kind string) error {
		raw.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
		err := t.Client.List(ctx, &raw, options...)
		into.SetContinue(raw.GetContinue())
		return err
	}
	switch into := into.(type) {
	case *v1alpha1.BootcNodePoolList:
		return cmp.Or(list("BootcNodePoolList"), decodeAll(&into.Items, &raw, cluster.DecodePool))
	case *v1alpha1.BootcNodeList:
		return cmp.Or(list("BootcNodeList"), decodeAll(&into.Items, &raw, cluster.DecodeBootcNode))
	default:
		return t.Client.List(ctx, into, options...)
	}
}

func decodeAll[T any](into *[]T, raw *unstructured.UnstructuredList, decode func([]byte) (*T, error)) (err error) {
	*into = make([]T, len(raw.Items))
	for i := 0; i < len(raw.Items) && err == nil; i++ {
		err = decodeInto(&(*into)[i], &raw.Items[i], decode)
	}
	return err
}

func decodeInto[T any](into *T, raw json.Marshaler, decode func([]byte) (*T, error)) error {
	stored, err := raw.MarshalJSON()
	if err != nil {
		return err
	}
	decoded, err := decode(stored)
	if err == nil {
		*into = *decoded
	}
	return err
}
