package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
)

// record has the pool's actions, oldest first.
func (w *world) record() (lines []string) {
	w.settle()
	for _, action := range slices.Backward(w.pool().Object.Status.Actions) {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(action.By, " ", action.Verb, " ", len(action.Nodes), " ", action.Reason)), " "))
	}
	return lines
}

func TestABylineServesOneActionOnly(t *testing.T) {
	w := newWorld(t, 1, nil)
	annotations := w.pool().Object.Annotations
	annotations[v1alpha1.PausedAnnotation], annotations[v1alpha1.VerbPause.BylineAnnotation()] = "incident", v1alpha1.Byline{At: w.now, By: "on call"}.String()
	for _, paused := range []bool{true, false, true} {
		w.rollout().Paused = paused
		w.elapse(time.Minute)
	}
	assert.Equal(t, []string{"on call pause 0 incident", "resume 0", "pause 0 incident"}, w.record())
}

func TestOneCommandOnManyNodesIsOneEntryAndTheRecordIsBounded(t *testing.T) {
	w := newWorld(t, 30, nil)
	w.maxRoutine = 4
	for name := range w.nodes {
		w.hold(name)
		w.editNode(name, func(node *corev1.Node) {
			node.Annotations[v1alpha1.VerbHold.BylineAnnotation()] = v1alpha1.Byline{At: w.now, By: "admin"}.String()
		})
		w.settle()
	}
	assert.Equal(t, []string{"admin hold 20 bad disk"}, w.record())
	assert.True(t, w.pool().Object.Status.Actions[0].MoreNodes)

	for range 50 {
		w.rollout().Paused = !w.rollout().Paused
		w.elapse(time.Second)
	}
	assert.Len(t, w.record(), v1alpha1.MaxActions)
}
