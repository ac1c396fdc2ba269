package invariants

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

const catchUpTimeout = time.Minute

// stream records every change to one resource. An informer would not do: it
// hides a gap by listing again, and a gap here has to be an error.
type stream struct {
	name      string
	client    dynamic.ResourceInterface
	metadata  metadata.ResourceInterface
	newObject func() metav1.Object
	// mayRelist allows the gap that the API server makes each time it is given another CRD.
	mayRelist bool

	mu      sync.Mutex
	changes []Change
	// live holds the keys of the objects that exist, as far as the watch has come.
	live    map[string]bool
	reached uint64
	err     error
}

// clients read whole objects, or their metadata alone, which costs far less.
type clients struct {
	objects  dynamic.Interface
	metadata metadata.Interface
}

func newStream(api clients, resource schema.GroupVersionResource, newObject func() metav1.Object) *stream {
	return &stream{
		name: resource.Resource, client: api.objects.Resource(resource), metadata: api.metadata.Resource(resource),
		newObject: newObject, live: map[string]bool{},
	}
}

// start records what exists and then follows it. It returns the revision between the two.
func (s *stream) start(ctx context.Context, running *sync.WaitGroup) (uint64, error) {
	// This waits for the server's watch cache, which cannot serve a revision older than itself.
	if _, err := s.client.List(ctx, metav1.ListOptions{ResourceVersion: "0"}); err != nil {
		return 0, err
	}
	list, err := s.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, err
	}
	revision, err := parseRevision(list.GetResourceVersion())
	if err != nil {
		return 0, err
	}
	s.addList(list)
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: s.client.Watch})
	if err != nil {
		return 0, err
	}
	running.Go(func() {
		if err := s.follow(ctx, running, watcher); err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.err = errors.Join(s.err, err)
		}
	})
	return revision, nil
}

// follow returns nil only if it has handed over to another watch.
func (s *stream) follow(ctx context.Context, running *sync.WaitGroup, watcher watch.Interface) error {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if s.mayRelist && event.Type == watch.Error && apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
			_, err := s.start(ctx, running)
			return err
		}
		s.add(event)
	}
	return errors.New("the watch has ended")
}

// addList records the objects that have changed since the last that was seen.
func (s *stream) addList(list *unstructured.UnstructuredList) {
	s.mu.Lock()
	seen := s.reached
	s.mu.Unlock()
	for i := range list.Items {
		if version, err := parseRevision(list.Items[i].GetResourceVersion()); err != nil || version > seen {
			s.add(watch.Event{Type: watch.Added, Object: &list.Items[i]})
		}
	}
}

func (s *stream) add(event watch.Event) {
	change, err := s.decode(event)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.err = errors.Join(s.err, err)
		return
	}
	s.changes, s.reached = append(s.changes, change), max(s.reached, change.Revision)
	if change.Deleted {
		delete(s.live, keyOf(change.Object))
	} else {
		s.live[keyOf(change.Object)] = true
	}
}

func (s *stream) decode(event watch.Event) (Change, error) {
	content, isObject := event.Object.(*unstructured.Unstructured)
	if !isObject || event.Type == watch.Error {
		return Change{}, apierrors.FromObject(event.Object)
	}
	object := s.newObject()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content.Object, object); err != nil {
		return Change{}, err
	}
	object.SetManagedFields(nil)
	revision, err := parseRevision(object.GetResourceVersion())
	return Change{Revision: revision, Seen: time.Now(), Object: object, Deleted: event.Type == watch.Deleted}, err
}

// catchUp returns the changes once they are complete up to the present revision.
func (s *stream) catchUp(ctx context.Context) (changes []Change, revision uint64, err error) {
	list, err := s.metadata.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, 0, err
	}
	if revision, err = parseRevision(list.ResourceVersion); err != nil {
		return nil, 0, err
	}
	var newest uint64
	for _, item := range list.Items {
		version, err := parseRevision(item.GetResourceVersion())
		if err != nil {
			return nil, 0, err
		}
		newest = max(newest, version)
	}
	err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, catchUpTimeout, true, func(context.Context) (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		changes = slices.Clone(s.changes)
		// After the newest listed version, only deletions can be missing.
		return s.reached >= revision || s.reached >= newest && len(s.live) == len(list.Items), s.err
	})
	return changes, revision, err
}

func parseRevision(resourceVersion string) (uint64, error) {
	revision, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("resourceVersion %q is not an etcd revision", resourceVersion)
	}
	return revision, nil
}
