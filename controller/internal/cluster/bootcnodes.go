package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const bootcNodeResource = "bootcnodes"

// trusting skips checks that the API server has made already.
var trusting = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// WriteBootcNode implements rollout.Store.
func (s *Store) WriteBootcNode(ctx context.Context, change plan.BootcNodeChange) (*v1alpha1.BootcNode, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	before, after := change.Before, change.After
	if after == nil {
		unchanged := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &before.UID, ResourceVersion: &before.ResourceVersion}}
		return nil, s.own.Delete().Resource(bootcNodeResource).Name(change.Node).Body(unchanged).Do(ctx).Error()
	}
	request := s.own.Post()
	if before != nil {
		request = s.own.Put().Name(change.Node)
	}
	// The API server would parse a status only to ignore it.
	stored, err := sendForBootcNodes[v1alpha1.BootcNode](ctx, request.Body(&v1alpha1.BootcNode{ObjectMeta: after.ObjectMeta, Spec: after.Spec}))
	if err != nil {
		return nil, err
	}
	return s.strings.trimBootcNode(stored), nil
}

func (s *Store) listBootcNodes(ctx context.Context, options metav1.ListOptions) (*v1alpha1.BootcNodeList, error) {
	return sendForBootcNodes[v1alpha1.BootcNodeList](ctx, s.own.Get().VersionedParams(&options, metav1.ParameterCodec))
}

func (s *Store) watchBootcNodes(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return watchWith(ctx, s.own.Get().Resource(bootcNodeResource), options, newBootcNodeStream)
}

func sendForBootcNodes[T any](ctx context.Context, request *rest.Request) (*T, error) {
	result := request.Resource(bootcNodeResource).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw() // Its error is the one above.
	answer := new(T)
	return answer, json.Unmarshal(body, answer, trusting)
}

// bootcNodeStream is a watch.Decoder. BootcNodes are most of what the controller reads during
// a rollout, and come only as JSON. client-go parses each event seven times, and this twice.
type bootcNodeStream struct {
	body    io.ReadCloser
	decoder *jsontext.Decoder
	// event is kept for its buffer.
	event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
}

func newBootcNodeStream(body io.ReadCloser) watch.Decoder {
	return &bootcNodeStream{body: body, decoder: jsontext.NewDecoder(body, trusting)}
}

func (s *bootcNodeStream) Decode() (watch.EventType, runtime.Object, error) {
	s.event.Type, s.event.Object = "", s.event.Object[:0]
	if err := json.UnmarshalDecode(s.decoder, &s.event); err != nil {
		return "", nil, innermost(err)
	}
	var object runtime.Object
	switch s.event.Type {
	case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark:
		object = &v1alpha1.BootcNode{}
	case watch.Error:
		object = &metav1.Status{}
	default:
		return "", nil, fmt.Errorf("the watch brought an event of type %q", s.event.Type)
	}
	return s.event.Type, object, json.Unmarshal(s.event.Object, object, trusting)
}

func (s *bootcNodeStream) Close() { _ = s.body.Close() }

// innermost unwraps err. client-go compares with == to tell a stream that
// was cut, and can be resumed, from one that is broken, and needs a new list.
func innermost(err error) error {
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return err
}
