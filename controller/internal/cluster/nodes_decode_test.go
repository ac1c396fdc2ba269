package cluster

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	restwatch "k8s.io/client-go/rest/watch"
	"sigs.k8s.io/randfill"
)

// encode writes events as the API server does.
func encode(t *testing.T, events ...watch.Event) []byte {
	var stream bytes.Buffer
	frames := streaming.NewEncoder(protobuf.LengthDelimitedFramer.NewFrameWriter(&stream), protobuf.NewRawSerializer(scheme.Scheme, scheme.Scheme))
	encoder := restwatch.NewEncoder(frames, scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion))
	for _, event := range events {
		require.NoError(t, encoder.Encode(&event))
	}
	return stream.Bytes()
}

// answering returns a Store whose API server gives that answer to every request.
func answering(t *testing.T, contentType string, body []byte) *Store {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(body)
	}))
	t.Cleanup(api.Close)
	store, err := NewStore(&rest.Config{Host: api.URL}, scheme.Scheme, "", "")
	require.NoError(t, err)
	return store
}

// watchNodes returns the events that a Store reads from the stream.
func watchNodes(t *testing.T, stream []byte) (events []watch.Event) {
	watcher, err := answering(t, runtime.ContentTypeProtobuf, stream).nodes().WatchWithContext(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for event := range watcher.ResultChan() {
		events = append(events, event)
	}
	return events
}

func randomNode(seed int64) *corev1.Node {
	node := &corev1.Node{}
	randfill.NewWithSeed(seed).NilChance(0.1).NumElements(1, 3).Funcs(
		func(fields *metav1.FieldsV1, _ randfill.Continue) { _ = fields.UnmarshalJSON([]byte(`{"f:spec":{}}`)) },
	).Fill(node)
	return node
}

func TestAllButTheBulkIsReadAsClientGoReadsIt(t *testing.T) {
	var events, wanted []watch.Event
	for seed := range int64(50) {
		node, want := randomNode(seed), &corev1.Node{}
		events = append(events, watch.Event{Type: watch.Modified, Object: node})
		message, err := node.Marshal()
		require.NoError(t, err)
		require.NoError(t, want.Unmarshal(message))
		want.ManagedFields, want.Status.Images = nil, nil
		wanted = append(wanted, watch.Event{Type: watch.Modified, Object: want})
	}
	assert.Equal(t, wanted, watchNodes(t, encode(t, events...)), "no Node may share the stream's buffer")
}

func TestANodeWatchThatHasExpiredSaysSo(t *testing.T) {
	events := watchNodes(t, encode(t, watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}))
	require.Len(t, events, 1)
	assert.Equal(t, watch.Error, events[0].Type)
	assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(events[0].Object)))
}

func TestACutStreamGivesNoHalfOfANode(t *testing.T) {
	whole := encode(t, watch.Event{Type: watch.Added, Object: randomNode(1)})
	for _, length := range []int{0, 2, 4, len(whole) / 2, len(whole) - 1} {
		assert.Empty(t, watchNodes(t, whole[:length]), "client-go resumes a watch that ends with no error")
	}
}

func TestAnAnswerInJSONIsReadToo(t *testing.T) {
	node, err := answering(t, runtime.ContentTypeJSON, []byte(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"n1"}}`)).GetNode(t.Context(), "n1")
	require.NoError(t, err)
	assert.Equal(t, "n1", node.Name)
}
