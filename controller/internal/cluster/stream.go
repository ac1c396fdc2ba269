package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// ownSource lists and watches one of our own kinds, and decodes each object by itself.
// client-go would fail a whole list for one object that it cannot read.
func ownSource[T runtime.Object](api rest.Interface, resource string, decode func([]byte) (T, error)) *cache.ListWatch {
	get := func(options *metav1.ListOptions) *rest.Request {
		return api.Get().Resource(resource).VersionedParams(options, metav1.ParameterCodec)
	}
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		var page struct {
			Metadata metav1.ListMeta  `json:"metadata"`
			Items    []jsontext.Value `json:"items"`
		}
		body, err := bodyOf(get(&options).Do(ctx))
		if err == nil {
			err = json.Unmarshal(body, &page, trusting)
		}
		decoded := &metainternal.List{ListMeta: page.Metadata, Items: make([]runtime.Object, len(page.Items))}
		for i := 0; i < len(page.Items) && err == nil; i++ {
			decoded.Items[i], err = decode(page.Items[i])
		}
		return decoded, err
	}
	follow := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.Watch = true
		body, err := get(&options).Stream(ctx)
		if err != nil {
			return nil, err
		}
		undecodable := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
		return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), newStream(body, decode), undecodable), nil
	}
	return &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: follow}
}

// bodyOf returns an answer's bytes, or its error with the API server's reason.
func bodyOf(result rest.Result) ([]byte, error) {
	body, _ := result.Raw()
	return body, result.Error()
}

// stream is a watch.Decoder. BootcNodes are most of what the controller reads during
// a rollout, and come only as JSON. client-go parses each event seven times, and this twice.
type stream[T runtime.Object] struct {
	body    io.ReadCloser
	decoder *jsontext.Decoder
	decode  func([]byte) (T, error)
	// event is kept for its buffer.
	event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
}

func newStream[T runtime.Object](body io.ReadCloser, decode func([]byte) (T, error)) watch.Decoder {
	return &stream[T]{body: body, decoder: jsontext.NewDecoder(body, trusting), decode: decode}
}

func (s *stream[T]) Decode() (watch.EventType, runtime.Object, error) {
	s.event.Type, s.event.Object = "", s.event.Object[:0]
	if err := json.UnmarshalDecode(s.decoder, &s.event); err != nil {
		return "", nil, innermost(err)
	}
	switch s.event.Type {
	case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark:
		object, err := s.decode(s.event.Object)
		return s.event.Type, object, err
	case watch.Error:
		refusal := &metav1.Status{}
		return s.event.Type, refusal, json.Unmarshal(s.event.Object, refusal, trusting)
	default:
		return "", nil, fmt.Errorf("the watch brought an event of type %q", s.event.Type)
	}
}

func (s *stream[T]) Close() { _ = s.body.Close() }

// innermost unwraps err. client-go compares with == to tell a stream that
// was cut, and can be resumed, from one that is broken, and needs a new list.
func innermost(err error) error {
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return err
}
