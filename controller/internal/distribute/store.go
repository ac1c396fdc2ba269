package distribute

import (
	"context"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// staleVersion makes an apply fail with a conflict if the object exists, and is
// ignored if it does not. So nothing made since our last read is overwritten.
const staleVersion = "1"

// kind is ConfigMap, Secret with a type, or the read-only proxyKind.
type kind struct {
	name, path, resource string
	secretType           corev1.SecretType
}

var (
	configMapKind    = kind{"ConfigMap", "/api/v1", "configmaps", ""}
	secretKind       = kind{"Secret", "/api/v1", "secrets", corev1.SecretTypeOpaque}
	dockerSecretKind = kind{"Secret", "/api/v1", "secrets", corev1.SecretTypeDockerConfigJson}
)

// files is an object's content by key, as a pod that mounts it sees it.
type files map[string][]byte

// object is what Secrets and ConfigMaps have in common.
type object struct {
	metav1.ObjectMeta
	files     files
	immutable *bool
}

// decode returns nil for anything but those kinds.
func decode(from runtime.Object) *object {
	switch from := from.(type) {
	case *corev1.Secret:
		return &object{from.ObjectMeta, from.Data, from.Immutable}
	case *corev1.ConfigMap:
		content := files{}
		maps.Copy(content, from.BinaryData)
		for key, text := range from.Data {
			content[key] = []byte(text)
		}
		return &object{from.ObjectMeta, content, from.Immutable}
	case *unstructured.Unstructured:
		return decodeProxy(from)
	}
	return nil
}

// encode names a Secret's type, which cannot change, so no credential is ever
// written into a Secret of another type. A ConfigMap's files must be UTF-8.
func (k kind) encode(o object) runtime.Object {
	header := metav1.TypeMeta{APIVersion: "v1", Kind: k.name}
	if k != configMapKind {
		return &corev1.Secret{TypeMeta: header, ObjectMeta: o.ObjectMeta, Immutable: o.immutable, Type: k.secretType, Data: o.files}
	}
	text := make(map[string]string, len(o.files))
	for key, file := range o.files {
		text[key] = string(file)
	}
	return &corev1.ConfigMap{TypeMeta: header, ObjectMeta: o.ObjectMeta, Immutable: o.immutable, Data: text}
}

// store reads and writes one object.
type store struct {
	api             rest.Interface
	kind            kind
	namespace, name string
}

func (e env) store(kind kind, namespace, name string) store {
	return store{e.api.CoreV1().RESTClient(), kind, namespace, name}
}

func (s store) String() string { return s.kind.name + " " + s.namespace + "/" + s.name }

func (s store) collection(request *rest.Request) *rest.Request {
	return request.UseProtobufAsDefault().AbsPath(s.kind.path).Namespace(s.namespace).Resource(s.kind.resource)
}

func (s store) get(ctx context.Context) (*object, error) {
	answer, err := s.collection(s.api.Get()).Name(s.name).Do(ctx).Get()
	return decode(answer), err
}

// create uses server-side apply, the only way to create that RBAC can limit to one name.
func (s store) create(ctx context.Context, o object) (*object, error) {
	o.Namespace, o.Name, o.ResourceVersion = s.namespace, s.name, staleVersion
	body, err := json.Marshal(s.kind.encode(o))
	if err != nil {
		return nil, err
	}
	answer, err := s.collection(s.api.Patch(types.ApplyPatchType)).Name(s.name).Param("fieldManager", fieldManager).Body(body).Do(ctx).Get()
	return decode(answer), err
}

// update replaces the content; apply would keep the keys of other writers.
func (s store) update(ctx context.Context, o object) error {
	return s.collection(s.api.Put()).Name(s.name).Param("fieldManager", fieldManager).Body(s.kind.encode(o)).Do(ctx).Error()
}

// delete spares an object that has replaced the one with that UID.
func (s store) delete(ctx context.Context, uid types.UID) error {
	return s.collection(s.api.Delete()).Name(s.name).Body(metav1.NewPreconditionDeleteOptions(string(uid))).Do(ctx).Error()
}
