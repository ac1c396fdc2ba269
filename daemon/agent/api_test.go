package agent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/v1alpha1"
)

const nodeName = "node"

var bootcNodeType = metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "BootcNode"}

// fakeAPI is the transport of the daemon's client. It has one BootcNode at most,
// and takes no request but a watch of that and a write to its status.
type fakeAPI struct {
	t     *testing.T
	wrote func()
	// down fails the writes.
	down atomic.Bool
	// ahead is how far its clock is ahead of the host's.
	ahead atomic.Int64

	mu      sync.Mutex
	changed *sync.Cond
	node    *v1alpha1.BootcNode
	history []event
}

type event struct {
	Type   watch.EventType     `json:"type"`
	Object *v1alpha1.BootcNode `json:"object"`
}

func newFakeAPI(t *testing.T, wrote func()) *fakeAPI {
	api := &fakeAPI{t: t, wrote: wrote}
	api.changed = sync.NewCond(&api.mu)
	return api
}

func (api *fakeAPI) config() *rest.Config {
	return &rest.Config{Host: "http://api.invalid", Transport: api, QPS: -1}
}

func (api *fakeAPI) now() time.Time { return time.Now().Add(time.Duration(api.ahead.Load())) }

func (api *fakeAPI) get() *v1alpha1.BootcNode {
	api.mu.Lock()
	defer api.mu.Unlock()
	return api.node.DeepCopy()
}

func (api *fakeAPI) create(spec spec) {
	api.mu.Lock()
	defer api.mu.Unlock()
	meta := metav1.ObjectMeta{Name: nodeName, UID: types.UID(fmt.Sprint("uid-", len(api.history))), Generation: 1}
	api.store(watch.Added, &v1alpha1.BootcNode{TypeMeta: bootcNodeType, ObjectMeta: meta, Spec: spec})
}

func (api *fakeAPI) edit(change func(*spec)) {
	api.mu.Lock()
	defer api.mu.Unlock()
	node := api.node.DeepCopy()
	if change(&node.Spec); !equality.Semantic.DeepEqual(node.Spec, api.node.Spec) {
		node.Generation++
		api.store(watch.Modified, node)
	}
}

func (api *fakeAPI) delete() {
	api.mu.Lock()
	defer api.mu.Unlock()
	api.store(watch.Deleted, api.node.DeepCopy())
	api.node = nil
}

// store needs the lock.
func (api *fakeAPI) store(kind watch.EventType, node *v1alpha1.BootcNode) {
	node.ResourceVersion = strconv.Itoa(len(api.history) + 2)
	api.node, api.history = node, append(api.history, event{kind, node})
	api.changed.Broadcast()
}

func (api *fakeAPI) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	response.Header.Set("Date", api.now().UTC().Format(http.TimeFormat))
	if request.Method == http.MethodGet {
		assert.Equal(api.t, "metadata.name="+nodeName, request.URL.Query().Get("fieldSelector"))
		assert.Equal(api.t, "true", request.URL.Query().Get("sendInitialEvents"), "the fake has no list")
		response.Body = api.watch(request.Context())
		return response, nil
	}
	assert.Equal(api.t, "/apis/"+v1alpha1.GroupVersion.String()+"/bootcnodes/"+nodeName+"/status", request.URL.Path)
	if api.down.Load() {
		return nil, os.ErrDeadlineExceeded
	}
	var update v1alpha1.BootcNode
	assert.NoError(api.t, json.NewDecoder(request.Body).Decode(&update))
	node, refusal := api.updateStatus(&update)
	body, err := json.Marshal(node)
	if refusal != nil {
		refusal.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		response.StatusCode = int(refusal.ErrStatus.Code)
		body, err = json.Marshal(refusal.ErrStatus)
	} else {
		api.wrote()
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, err
}

func (api *fakeAPI) updateStatus(update *v1alpha1.BootcNode) (*v1alpha1.BootcNode, *apierrors.StatusError) {
	api.mu.Lock()
	defer api.mu.Unlock()
	resource := v1alpha1.GroupVersion.WithResource("bootcnodes").GroupResource()
	switch {
	case api.node == nil:
		return nil, apierrors.NewNotFound(resource, nodeName)
	case api.node.ResourceVersion != update.ResourceVersion:
		return nil, apierrors.NewConflict(resource, nodeName, errors.New("the object has been modified"))
	case !equality.Semantic.DeepEqual(api.node.Status, update.Status):
		node := api.node.DeepCopy()
		node.Status = update.Status
		api.store(watch.Modified, node)
	}
	return api.node, nil
}

// watch streams the BootcNode as it is, and then each change.
func (api *fakeAPI) watch(ctx context.Context) io.ReadCloser {
	api.mu.Lock()
	defer api.mu.Unlock()
	seen := len(api.history)
	events := []event{{watch.Added, api.node}, {watch.Bookmark, &v1alpha1.BootcNode{TypeMeta: bootcNodeType, ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: strconv.Itoa(seen + 1), Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
	}}}}
	if api.node == nil {
		events = events[1:]
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() {
		writer.Close()
		api.mu.Lock()
		defer api.mu.Unlock()
		api.changed.Broadcast()
	})
	go func() {
		for ; ctx.Err() == nil; seen += len(events) {
			for _, event := range events {
				_ = json.NewEncoder(writer).Encode(event) // The watch may have ended.
			}
			events = api.eventsAfter(ctx, seen)
		}
	}()
	return reader
}

func (api *fakeAPI) eventsAfter(ctx context.Context, seen int) []event {
	api.mu.Lock()
	defer api.mu.Unlock()
	for len(api.history) == seen && ctx.Err() == nil {
		api.changed.Wait()
	}
	return api.history[seen:]
}
