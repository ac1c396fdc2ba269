package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"bootlace/controller/rollout"
)

func TestAListIsCurrentAndTrimmedPageByPage(t *testing.T) {
	var asked []metav1.ListOptions
	list := func(_ context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
		asked = append(asked, options)
		page := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "9"}, Items: make([]corev1.Pod, 1)}
		page.Items[0].Name = "p" + options.Continue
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
	var pods rollout.Cache[*daemonPod]
	<-start(t.Context(), &watches{changed: func() {}}, &corev1.Pod{}, list, cannotStream, trimPod, &pods)

	assert.ElementsMatch(t, []string{"p", "p2"}, slices.Collect(maps.Keys(pods.Objects())))
	assert.Equal(t, []metav1.ListOptions{{Limit: pageSize}, {Limit: pageSize, Continue: "2"}}, asked,
		"a resourceVersion would let a lagging cache answer, all at once")
}
