// Package bootcnodes is the controller's client for BootcNodes. They are most of
// what it reads during a rollout, and come only as JSON, which client-go goes
// through seven times for each event of a watch. This client goes through it twice.
package bootcnodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"bootlace/controller/api/v1alpha1"
)

const resource = "bootcnodes"

// trusting skips checks that the API server has made already.
var trusting = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Client reads and writes BootcNodes. It changes no object that it is given.
type Client struct {
	// API is a client for their group and version.
	API rest.Interface
}

// List returns one page.
func (c Client) List(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	return send[v1alpha1.BootcNodeList](ctx, c.API.Get().Resource(resource).VersionedParams(&options, metav1.ParameterCodec))
}

// Create returns the BootcNode as it was stored.
func (c Client) Create(ctx context.Context, node *v1alpha1.BootcNode) (*v1alpha1.BootcNode, error) {
	return send[v1alpha1.BootcNode](ctx, c.API.Post().Resource(resource).Body(withoutStatus(node)))
}

// Update returns the BootcNode as it was stored. It fails if node is out of date.
func (c Client) Update(ctx context.Context, node *v1alpha1.BootcNode) (*v1alpha1.BootcNode, error) {
	return send[v1alpha1.BootcNode](ctx, c.API.Put().Resource(resource).Name(node.Name).Body(withoutStatus(node)))
}

// Delete fails if node is out of date.
func (c Client) Delete(ctx context.Context, node *v1alpha1.BootcNode) error {
	unchanged := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion}}
	return c.API.Delete().Resource(resource).Name(node.Name).Body(unchanged).Do(ctx).Error()
}

// withoutStatus spares the API server what it would parse only to ignore.
func withoutStatus(node *v1alpha1.BootcNode) *v1alpha1.BootcNode {
	return &v1alpha1.BootcNode{ObjectMeta: node.ObjectMeta, Spec: node.Spec}
}

func send[T any](ctx context.Context, request *rest.Request) (*T, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw() // Its error is the one above.
	answer := new(T)
	return answer, json.Unmarshal(body, answer, trusting)
}

// Watch streams changes until ctx ends, or the API server ends the stream.
func (c Client) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	body, err := c.API.Get().Resource(resource).VersionedParams(&options, metav1.ParameterCodec).Stream(ctx)
	if err != nil {
		return nil, err
	}
	undecodable := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), newEventStream(body), undecodable), nil
}

// eventStream is a watch.Decoder.
type eventStream struct {
	body    io.ReadCloser
	decoder *jsontext.Decoder
	// event is kept for its buffer.
	event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
}

func newEventStream(body io.ReadCloser) *eventStream {
	return &eventStream{body: body, decoder: jsontext.NewDecoder(body, trusting)}
}

func (s *eventStream) Decode() (watch.EventType, runtime.Object, error) {
	s.event.Type, s.event.Object = "", s.event.Object[:0]
	if err := json.UnmarshalDecode(s.decoder, &s.event); err != nil {
		return "", nil, bare(err)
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

func (s *eventStream) Close() { _ = s.body.Close() }

// bare returns the innermost error. client-go compares with == to tell a stream that
// was cut, and can be resumed, from one that is broken, and needs a new list.
func bare(err error) error {
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return err
}
