package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

func node(uid types.UID, version string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: uid, ResourceVersion: version}}
}

// filled returns the watch's side of a mirror that has the node "a" at version 9.
func filled(t *testing.T) store[*corev1.Node, *corev1.Node] {
	watch := store[*corev1.Node, *corev1.Node]{New(func(node *corev1.Node) *corev1.Node { return node }, func() {})}
	require.NoError(t, watch.Replace([]any{node("a", "9")}, "9"))
	<-watch.Synced()
	return watch
}

func TestOwnWritesOutliveALaggingWatch(t *testing.T) {
	watch := filled(t)
	watch.Observe(node("a", "12"))
	require.NoError(t, watch.Update(node("a", "10")))
	require.NoError(t, watch.Replace([]any{node("a", "11")}, "11"))
	assert.Equal(t, node("a", "12"), watch.Objects()["n1"])

	require.NoError(t, watch.Update(node("a", "100")))
	assert.Equal(t, node("a", "100"), watch.Objects()["n1"])
}

func TestALateResponseDoesNotReviveADeletedObject(t *testing.T) {
	watch := filled(t)
	require.NoError(t, watch.Delete(node("a", "11")))
	watch.Observe(node("a", "10"))
	assert.Empty(t, watch.Objects())
}

func TestOwnDeletionAndItsSuccessorOutliveALaggingWatch(t *testing.T) {
	watch := filled(t)
	watch.ObserveDeletion(node("a", "9"))
	require.NoError(t, watch.Update(node("a", "10")))
	assert.Empty(t, watch.Objects())

	watch.Observe(node("b", "12"))
	require.NoError(t, watch.Delete(node("a", "11")))
	assert.Equal(t, node("b", "12"), watch.Objects()["n1"])
	assert.Empty(t, watch.deleted)
}

func TestARelistDropsWhatWasDeletedMeanwhile(t *testing.T) {
	watch := filled(t)
	require.NoError(t, watch.Replace(nil, "20"))
	assert.Empty(t, watch.Objects())
}

func TestAListIsCurrentAndTrimmedPageByPage(t *testing.T) {
	var asked []metav1.ListOptions
	list := func(_ context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
		asked = append(asked, options)
		page := &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: "9"}, Items: []corev1.Node{*node("a", "7")}}
		page.Items[0].Name = "n" + options.Continue
		if options.Continue == "" {
			page.Continue = "2"
		}
		return page, nil
	}
	cannotStream := func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
		if options.SendInitialEvents != nil {
			return nil, errors.New("sendInitialEvents is forbidden")
		}
		return watch.NewFake(), nil
	}
	mirror := New(func(node *corev1.Node) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{ObjectMeta: node.ObjectMeta}
	}, func() {})
	go mirror.Watch(t.Context(), From(list, cannotStream, "role=worker"))
	<-mirror.Synced()

	assert.ElementsMatch(t, []string{"n", "n2"}, slices.Collect(maps.Keys(mirror.Objects())))
	assert.Equal(t, []metav1.ListOptions{
		{LabelSelector: "role=worker", Limit: pageSize},
		{LabelSelector: "role=worker", Limit: pageSize, Continue: "2"},
	}, asked, "a resourceVersion would let a lagging cache answer, all at once")
}
