// Package nodes makes the requests that bring Nodes by the thousand. Nine tenths of
// a Node are its images and managed fields, and decoding those would make half of
// the controller's garbage, so the Nodes that it returns lack them.
package nodes

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

const resource = "nodes"

var buffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}

// Client patches and watches Nodes.
type Client struct {
	// API is a client for the core group.
	API rest.Interface
}

func stream(ctx context.Context, request *rest.Request) (io.ReadCloser, error) {
	return request.Resource(resource).SetHeader("Accept", runtime.ContentTypeProtobuf).Stream(ctx)
}

// Patch sends a JSON merge patch, and returns the Node as it was stored.
func (c Client) Patch(ctx context.Context, name string, patch []byte) (*corev1.Node, error) {
	body, err := stream(ctx, c.API.Patch(types.MergePatchType).Name(name).Body(patch))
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
	return decodeNode(buffer.Bytes())
}

// Watch streams changes until ctx ends, or the API server ends the stream.
func (c Client) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	body, err := stream(ctx, c.API.Get().VersionedParams(&options, metav1.ParameterCodec))
	if err != nil {
		return nil, err
	}
	undecodable := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), &eventStream{body: body}, undecodable), nil
}

// eventStream is a watch.Decoder. Each event comes after its length.
type eventStream struct {
	body  io.ReadCloser
	frame bytes.Buffer
}

func (s *eventStream) Decode() (watch.EventType, runtime.Object, error) {
	var length uint32
	if err := binary.Read(s.body, binary.BigEndian, &length); err != nil {
		return "", nil, err
	}
	s.frame.Reset()
	if _, err := io.CopyN(&s.frame, s.body, int64(length)); err != nil {
		return "", nil, err
	}
	return decodeEvent(s.frame.Bytes())
}

func (s *eventStream) Close() { _ = s.body.Close() }
