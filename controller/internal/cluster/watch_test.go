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
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"bootlace/controller/process"
	"bootlace/controller/rollout"
)

func TestAListIsCurrentAndTrimmedPageByPage(t *testing.T) {
	var asked []metav1.ListOptions
	list := func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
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
	filled := process.NewWakeup()
	go fill(t.Context(), &pods, &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: cannotStream}, trimPod, filled.Notify)
	<-filled

	assert.ElementsMatch(t, []string{"p", "p2"}, slices.Collect(maps.Keys(pods.Objects())))
	assert.Equal(t, []metav1.ListOptions{{Limit: pageSize}, {Limit: pageSize, Continue: "2"}}, asked,
		"a resourceVersion would let a lagging cache answer, all at once")
}
