package podworker

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/plan"
	"bootlace/controller/pods"
)

// reader has no pods. It counts the lists of each node.
type reader struct {
	pods.Reader
	answer func(ctx context.Context, node string) error

	mu    sync.Mutex
	lists map[string]int
}

func (r *reader) OnNode(ctx context.Context, node string, _ bool) ([]corev1.Pod, error) {
	r.mu.Lock()
	r.lists[node]++
	r.mu.Unlock()
	return nil, r.answer(ctx, node)
}

func (r *reader) listsOf(node string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lists[node]
}

// rig is a Worker that runs in simulated time.
type rig struct {
	*Worker
	*reader
	changes atomic.Int32
}

func start(t *testing.T, answer func(ctx context.Context, node string) error) *rig {
	r := &rig{reader: &reader{answer: answer, lists: map[string]int{}}}
	r.Worker = New(nil, "", time.Now, func() { r.changes.Add(1) })
	r.runner.Reader = r.reader
	go func() { assert.NoError(t, r.Start(t.Context())) }()
	return r
}

func (r *rig) set(tasks ...plan.PodTask) {
	r.Set(tasks)
	synctest.Wait()
}

func pass(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func succeed(context.Context, string) error { return nil }

func TestATaskIsRepeatedUntilItIsDroppedAndOnlyNewsWakesThePlanner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, succeed)
		task := plan.PodTask{Node: "n1", ID: "a"}
		r.set(task)
		r.set(task)
		require.Equal(t, 1, r.listsOf("n1"), "the same task again costs no run")
		assert.Equal(t, "a", r.Reports()["n1"].ID)

		pass(5 * maxPause)
		assert.Equal(t, 6, r.listsOf("n1"))
		assert.EqualValues(t, 1, r.changes.Load())

		r.set()
		pass(time.Hour)
		assert.Equal(t, 6, r.listsOf("n1"))
		assert.Empty(t, r.Reports())
	})
}

func TestANewIDEndsTheRunUnderWayAndDropsItsReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan struct{})
		r := start(t, func(ctx context.Context, _ string) error {
			select {
			case <-answers:
			case <-ctx.Done():
			}
			return ctx.Err()
		})
		r.set(plan.PodTask{Node: "n1", ID: "a"})
		answers <- struct{}{}
		pass(maxPause)
		require.Equal(t, 2, r.listsOf("n1"))
		require.NotNil(t, r.Reports()["n1"])

		r.set(plan.PodTask{Node: "n1", ID: "b"})
		assert.Equal(t, 3, r.listsOf("n1"))
		assert.Nil(t, r.Reports()["n1"])

		close(answers)
		synctest.Wait()
		assert.Equal(t, &plan.PodReport{ID: "b"}, r.Reports()["n1"])
	})
}

func TestANodeThatHangsOrFailsIsReportedAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, func(ctx context.Context, node string) error {
			if node == "hangs" {
				<-ctx.Done()
				return ctx.Err()
			}
			return errors.New("forbidden")
		})
		r.set(plan.PodTask{Node: "hangs"}, plan.PodTask{Node: "fails"})
		assert.Contains(t, r.Reports()["fails"].Problem, "forbidden")

		pass(runTimeout)
		assert.Contains(t, r.Reports()["hangs"].Problem, "deadline exceeded")
		assert.InDelta(t, int(runTimeout/maxPause), r.listsOf("fails"), 5, "retries should slow down to maxPause")
	})
}

func TestNodesWithoutASlotShareOnePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queued = 100
		r := start(t, succeed)
		tasks := []plan.PodTask{{Node: "in-slot"}}
		for i := range queued {
			tasks = append(tasks, plan.PodTask{Node: strconv.Itoa(i), Queued: true})
		}
		r.set(tasks...)

		pass(queued * queuedPace)
		assert.Equal(t, 2, r.listsOf("0"))
		assert.Equal(t, 1+int(queued*queuedPace/maxPause), r.listsOf("in-slot"))
	})
}
