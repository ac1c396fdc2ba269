package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const bootcNodeResource = "bootcnodes"

// trusting skips checks that the API server has made already.
var trusting = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// WriteBootcNode implements rollout.Store.
func (s *Store) WriteBootcNode(ctx context.Context, change plan.BootcNodeChange) (*v1alpha1.BootcNode, error) {
	before, after := change.Before, change.After
	send := func(request *rest.Request, body any) rest.Result {
		return request.Resource(bootcNodeResource).Timeout(requestTimeout).Body(body).Do(ctx)
	}
	if after == nil {
		unchanged := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &before.UID, ResourceVersion: &before.ResourceVersion}}
		return nil, send(s.own.Delete().Name(change.Node), unchanged).Error()
	}
	request := s.own.Post()
	if before != nil {
		request = s.own.Put().Name(change.Node)
	}
	// The API server would parse a status only to ignore it.
	result := send(request, &v1alpha1.BootcNode{ObjectMeta: after.ObjectMeta, Spec: after.Spec})
	body, _ := result.Raw() // Error has the same failure, with the API server's reason.
	stored := &v1alpha1.BootcNode{}
	if err := cmp.Or(result.Error(), json.Unmarshal(body, stored, trusting)); err != nil {
		return nil, err
	}
	return s.strings.trimBootcNode(stored), nil
}

// bootcNodes has client-go's list, and a watch that reads a bootcNodeStream.
func (s *Store) bootcNodes() *cache.ListWatch {
	source := cache.NewListWatchFromClient(s.own, bootcNodeResource, metav1.NamespaceAll, fields.Everything())
	source.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.Watch = true
		body, err := s.own.Get().Resource(bootcNodeResource).VersionedParams(&options, metav1.ParameterCodec).Stream(ctx)
		if err != nil {
			return nil, err
		}
		undecodable := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
		return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), newBootcNodeStream(body), undecodable), nil
	}
	return source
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
