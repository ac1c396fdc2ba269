package cluster

import (
	"bytes"
	"io"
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
	restwatch "k8s.io/client-go/rest/watch"
	"sigs.k8s.io/randfill"
)

// encode writes events as the API server does.
func encode(t *testing.T, events ...watch.Event) []byte {
	var stream bytes.Buffer
	frames := streaming.NewEncoder(protobuf.LengthDelimitedFramer.NewFrameWriter(&stream), protobuf.NewRawSerializer(scheme.Scheme, scheme.Scheme))
	encoder := restwatch.NewEncoder(frames, protobuf.NewSerializer(scheme.Scheme, scheme.Scheme))
	for _, event := range events {
		require.NoError(t, encoder.Encode(&event))
	}
	return stream.Bytes()
}

func protobufStream(data []byte) watch.Decoder {
	return newNodeStream(io.NopCloser(bytes.NewReader(data)))
}

func randomNode(seed int64) *corev1.Node {
	node := &corev1.Node{}
	randfill.NewWithSeed(seed).NilChance(0.1).NumElements(1, 3).Funcs(
		func(fields *metav1.FieldsV1, _ randfill.Continue) { _ = fields.UnmarshalJSON([]byte(`{"f:spec":{}}`)) },
	).Fill(node)
	return node
}

func TestAllButTheBulkIsReadAsClientGoReadsIt(t *testing.T) {
	var events []watch.Event
	var wanted, got []runtime.Object
	for seed := range int64(50) {
		node, want := randomNode(seed), &corev1.Node{}
		events = append(events, watch.Event{Type: watch.Modified, Object: node})
		message, err := node.Marshal()
		require.NoError(t, err)
		require.NoError(t, want.Unmarshal(message))
		want.ManagedFields, want.Status.Images = nil, nil
		wanted = append(wanted, want)
	}

	stream := protobufStream(encode(t, events...))
	for range events {
		kind, node, err := stream.Decode()
		require.NoError(t, err)
		require.Equal(t, watch.Modified, kind)
		got = append(got, node)
	}
	assert.Equal(t, wanted, got, "no Node may share the stream's buffer")
	_, _, err := stream.Decode()
	assert.Same(t, io.EOF, err)
}

func TestANodeWatchThatHasExpiredSaysSo(t *testing.T) {
	kind, status, err := protobufStream(encode(t, watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus})).Decode()
	require.NoError(t, err)
	assert.Equal(t, watch.Error, kind)
	assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(status)))
}

func TestACutStreamGivesNoHalfOfANode(t *testing.T) {
	whole := encode(t, watch.Event{Type: watch.Added, Object: randomNode(1)})
	for length := range whole {
		_, _, err := protobufStream(whole[:length]).Decode()
		require.Contains(t, []error{io.EOF, io.ErrUnexpectedEOF}, err, "client-go resumes a watch after these alone")
	}
}

func TestAnAnswerInJSONIsRefused(t *testing.T) {
	_, err := decodeNode([]byte(`{"kind":"Node"}`))
	assert.ErrorContains(t, err, "not in protobuf")
}
