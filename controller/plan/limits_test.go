package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/marks"
)

// addIdlePools adds pools, each younger than the last, that select no node.
func (w *world) addIdlePools(count int) {
	for i := range count {
		w.now = w.now.Add(time.Second)
		w.addPool(fmt.Sprint("idle-", i)).Object.Spec.NodeSelector.MatchLabels = map[string]string{"pool": fmt.Sprint(i)}
	}
}

func TestOnlyThePoolPastTheLimitIsRefused(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.addIdlePools(plan.MaxPools - 1)
	for _, pool := range plan.Next(w.snapshot()).Pools {
		require.Nil(t, pool.Fault)
	}

	w.now = w.now.Add(time.Second)
	w.addPool("a-late-one")
	next := plan.Next(w.snapshot())
	for _, pool := range next.Pools[:plan.MaxPools] {
		require.Nil(t, pool.Fault)
		require.Empty(t, pool.Conflicts, "a refused pool competes for no node")
	}
	late := next.Pools[plan.MaxPools]
	assert.Equal(t, "a-late-one", late.Object.Name)
	assert.Equal(t, &plan.Fault{Reason: v1alpha1.ReasonInvalidSpec, Message: "the cluster has 1001 pools, and only the oldest 1000 are served"}, late.Fault)
	require.Len(t, next.BootcNodes, 1)
	assert.Equal(t, plan.StepStage, next.BootcNodes[0].Step, "the other pools go on")
}

func BenchmarkGrowth(b *testing.B) {
	for _, size := range []struct{ nodes, pools, hooks int }{
		{50, 3, 1}, {500, 3, 1}, {5000, 3, 1},
		{50, 30, 1}, {50, plan.MaxPools, 1},
		{50, 3, 10}, {50, 3, 16},
	} {
		b.Run(fmt.Sprintf("nodes=%d,pools=%d,hooks=%d", size.nodes, size.pools, size.hooks), func(b *testing.B) {
			w := newWorld(b, size.nodes, func(spec *v1alpha1.BootcNodePoolSpec) {
				for i := range size.hooks {
					spec.Hooks.PreDrain = append(spec.Hooks.PreDrain, v1alpha1.HookReference{Namespace: "storage", CronJob: fmt.Sprint("hook-", i)})
				}
			})
			w.addIdlePools(size.pools - 1)
			w.settle()
			snapshot := w.snapshot()
			for b.Loop() {
				plan.Next(snapshot)
			}
		})
	}
}

func TestABurstOfRoutineChangesIsSpreadOverPasses(t *testing.T) {
	w := newWorld(t, 1, nil)
	w.elapse(time.Hour) // Early in a rollout, n1 would let the joining nodes go first.
	w.runDaemon("n1", v1alpha1.ReasonStaged)
	w.apply(plan.Next(w.snapshot())) // Its drain is previewed.
	w.maxRoutine = 3
	for i := range 10 {
		w.addNode(fmt.Sprint("joining-", i))
	}
	w.nodes["joining-0"].WriteError = "a webhook refuses it"

	next := plan.Next(w.snapshot())
	assert.Len(t, next.BootcNodes, w.maxRoutine+1, "a node that is refused takes no other's place")
	require.Len(t, next.Nodes, 1)
	assert.Equal(t, plan.StepCordon, next.Nodes[0].Step, "a node with a slot never waits")

	w.settle()
	for name, node := range w.nodes {
		assert.True(t, marks.Managed(node.Object), name)
	}
}
