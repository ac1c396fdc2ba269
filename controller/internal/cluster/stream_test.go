package cluster

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/randfill"

	"bootlace/controller/api/v1alpha1"
)

func jsonStream(text string) watch.Decoder {
	return newStream(io.NopCloser(strings.NewReader(text)), DecodeBootcNode)
}

func TestEveryFieldIsReadAsTheStandardLibraryReadsIt(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.2).NumElements(1, 2).Funcs(
		func(at *metav1.Time, c randfill.Continue) { at.Time = time.Unix(c.Int63n(1<<32), 0) },
		func(fields *metav1.FieldsV1, _ randfill.Continue) { _ = fields.UnmarshalJSON([]byte(`{"f:spec":{}}`)) },
	)
	var events strings.Builder
	wanted := make([]v1alpha1.BootcNode, 50)
	for i := range wanted {
		var node v1alpha1.BootcNode
		filler.Fill(&node)
		text, err := json.Marshal(node)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &wanted[i]))
		events.WriteString(`{"type":"MODIFIED","object":` + string(text) + "}\n")
	}

	stream, got := jsonStream(events.String()), make([]v1alpha1.BootcNode, len(wanted))
	for i := range got {
		kind, object, err := stream.Decode()
		require.NoError(t, err)
		require.Equal(t, watch.Modified, kind)
		got[i] = *object.(*v1alpha1.BootcNode)
	}
	assert.Equal(t, wanted, got, "no object may share the stream's buffer")
	_, _, err := stream.Decode()
	assert.Same(t, io.EOF, err)
}

func TestABootcNodeWatchThatHasExpiredSaysSo(t *testing.T) {
	kind, object, err := jsonStream(`{"object":{"kind":"Status","status":"Failure","reason":"Expired","code":410},"type":"ERROR"}`).Decode()
	require.NoError(t, err)
	assert.Equal(t, watch.Error, kind)
	assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(object)))
	assert.EqualValues(t, http.StatusGone, object.(*metav1.Status).Code)
}

func TestACutStreamCanBeToldFromABrokenOne(t *testing.T) {
	_, _, err := jsonStream(`{"type":"ADDED","object":{"metad`).Decode()
	assert.Same(t, io.ErrUnexpectedEOF, err)
	_, _, err = jsonStream(`{"type":"NEW","object":{}}`).Decode()
	assert.ErrorContains(t, err, `type "NEW"`)
}
