package plan_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// unrulyWorld lets anything happen in any order, and plans from stale objects.
type unrulyWorld struct {
	*world
	budget int
	// down has the hosts that are between two boots.
	down map[string]bool
	// revoked has every permit that ever was, by node and ID.
	revoked map[string]bool
	// past has earlier snapshots, for a lagging watch to show.
	past []plan.Snapshot
}

func (w *unrulyWorld) pick(t *rapid.T) *plan.Node {
	return w.nodes[rapid.SampledFrom(slices.Sorted(maps.Keys(w.nodes))).Draw(t, "node")]
}

func (w *unrulyWorld) pass(t *rapid.T) {
	snapshot := w.snapshot()
	w.past = append(w.past, w.snapshot())
	lagging := func(label string) plan.Snapshot {
		return w.past[len(w.past)-1-rapid.IntRange(0, min(len(w.past)-1, 2)).Draw(t, label)]
	}
	nodes, bootcNodes := lagging("Node lag"), lagging("BootcNode lag")
	for i := range snapshot.Nodes {
		snapshot.Nodes[i].Object, snapshot.Nodes[i].Bootc = nodes.Nodes[i].Object, bootcNodes.Nodes[i].Bootc
	}
	next := plan.Next(snapshot)
	if rapid.IntRange(0, 9).Draw(t, "crash") == 9 {
		next.Nodes, next.BootcNodes = nil, nil
	}
	w.apply(next)
	w.finishDrains()
}

func (w *unrulyWorld) finishDrains() {
	for _, task := range w.last.PodTasks {
		w.drains[task.Node] = &plan.PodReport{ID: task.ID}
	}
}

func (w *unrulyWorld) endHooks(state plan.HookState) {
	for _, run := range w.last.Hooks {
		if node := w.nodes[run.Node]; node.Hook.Run != run {
			node.Hook = plan.HookReport{Run: run, State: state}
		}
	}
}

// runHost is the next thing that a daemon, or its machine, would do.
func (w *unrulyWorld) runHost(node *plan.Node, fallBack bool) {
	spec, status := node.Bootc.Spec, node.Bootc.Status
	desired := v1alpha1.DigestOf(spec.DesiredImage)
	switch permit := spec.Permit; {
	case w.down[node.Name] && fallBack:
		delete(w.down, node.Name)
		w.comeBack(node.Name, status.Booted.ImageDigest)
	case w.down[node.Name]:
		delete(w.down, node.Name)
		w.comeBack(node.Name, spec.Permit.ImageDigest)
	case permit != nil && permit.ID != spec.RevokedPermit && permit.Boot == status.Boot:
		require.True(w.t, status.Staged.Is(permit.ImageDigest) || status.Rollback.Is(permit.ImageDigest), "a permit for an image that is not on the host")
		w.report(node.Name, v1alpha1.ReasonRebooting, func(status *v1alpha1.BootcNodeStatus) { status.AttemptedPermit = permit.ID })
		w.down[node.Name] = true
	case desired == "" || status.Booted.Is(desired):
		w.report(node.Name, v1alpha1.ReasonIdle, nil)
	case spec.UseRollback:
		w.report(node.Name, v1alpha1.ReasonStaged, nil)
	default:
		w.report(node.Name, v1alpha1.ReasonStaged, func(status *v1alpha1.BootcNodeStatus) { status.Staged = deployment(desired) })
	}
}

func (w *unrulyWorld) check(t *rapid.T) {
	require.LessOrEqual(t, len(w.ledger.Slots), w.budget)
	for name, node := range w.nodes {
		if spec := node.Bootc.Spec; spec.Permit != nil && spec.Permit.ID != spec.RevokedPermit {
			require.False(t, w.revoked[name+spec.Permit.ID], "%s has a revoked permit back", name)
		}
		w.revoked[name+node.Bootc.Spec.RevokedPermit] = true
		hasSlot := slices.ContainsFunc(w.ledger.Slots, func(slot plan.Slot) bool { return slot.Node == name })
		if node.Object.Spec.Unschedulable {
			require.True(t, hasSlot, "%s is cordoned without a slot", name)
		}
		if w.down[name] {
			require.True(t, node.Object.Spec.Unschedulable, "%s is down without a cordon", name)
			require.NotNil(t, node.Bootc.Spec.Permit, "%s lost its permit while it was down: %v\n%+v", name, w.steps, w.ledger)
		}
	}
}

// calmDown lets everything work for long enough to finish any rollout.
func (w *unrulyWorld) calmDown(t *rapid.T) {
	w.rollout().Paused = false
	for range 40 {
		w.elapse(15 * time.Second)
		w.finishDrains()
		w.endHooks(plan.HookSucceeded)
		for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
			w.setReady(name, true)
			w.runHost(w.nodes[name], false)
		}
		w.check(t)
	}
}

func TestTheBudgetHoldsAndThePoolConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget := rapid.IntRange(1, 2).Draw(t, "budget")
		w := &unrulyWorld{budget: budget, down: map[string]bool{}, revoked: map[string]bool{}, world: newWorld(t, 3, func(spec *v1alpha1.BootcNodePoolSpec) {
			spec.Rollout.MaxUnavailable = new(intstr.FromInt(budget))
			spec.Rollout.OnFailure = rapid.SampledFrom([]v1alpha1.FailurePolicy{v1alpha1.Halt, v1alpha1.RollBack}).Draw(t, "onFailure")
			spec.Rollout.MaxFailures = rapid.Int32Range(1, 2).Draw(t, "maxFailures")
			spec.Rollout.Canary = rapid.SampledFrom([]*v1alpha1.Canary{nil, noCanary, {Nodes: 1, SoakSeconds: 60}}).Draw(t, "canary")
			if rapid.Bool().Draw(t, "hooks") {
				spec.Hooks = v1alpha1.HooksSpec{PreDrain: hooks("ask"), PostReboot: hooks("check")}
			}
			spec.Rollout.MinReadySeconds = rapid.Int32Range(0, 1).Draw(t, "minReadySeconds")
		})}
		w.leader = rapid.SampledFrom([]string{"", "n1"}).Draw(t, "leader")
		for range 150 {
			switch event := rapid.IntRange(0, 23).Draw(t, "event"); {
			case event < 10:
				w.pass(t)
			case event < 17:
				w.runHost(w.pick(t), event == 16)
			case event == 17:
				w.pool().Target.Digest = rapid.SampledFrom([]string{oldDigest, newDigest, nextDigest}).Draw(t, "target")
			case event == 18:
				w.retry(w.nextVersion())
			case event == 19:
				w.setReady(w.pick(t).Name, rapid.Bool().Draw(t, "Ready"))
			case event == 20:
				w.rollout().Paused = !w.rollout().Paused && rapid.Bool().Draw(t, "pause")
			case event == 21:
				w.endHooks(plan.HookSucceeded)
			case event == 22:
				w.endHooks(rapid.SampledFrom([]plan.HookState{plan.HookSucceeded, plan.HookFailed}).Draw(t, "hook"))
			default:
				w.now = w.now.Add(20 * time.Minute)
			}
			w.check(t)
		}

		w.calmDown(t)
		for name := range w.nodes {
			require.False(t, w.state(name).GoingBack, "%s never went back: %+v\n%v\n%+v", name, w.state(name), w.steps, w.ledger)
		}
		w.pool().Target.Digest = digest("d")
		w.calmDown(t)
		for name := range w.nodes {
			require.Equal(t, plan.PhaseUpdated, w.state(name).Phase, "%+v", w.state(name))
		}
		require.Empty(t, w.cordoned())
	})
}

func TestFiftyNodesAtOnceStayWithinTheBudgetThroughAChangeOfLeader(t *testing.T) {
	w := newWorld(t, 50, func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Paused, spec.Rollout.MaxUnavailable, spec.Rollout.Canary = true, new(intstr.FromInt32(5)), noCanary
	})
	w.finishDownloads(slices.Sorted(maps.Keys(w.nodes))...)
	w.rollout().Paused = false
	before := w.snapshot()
	first := w.cordoned()
	require.Len(t, first, 5)

	// The next leader reads the ledger, but its watches have seen none of the cordons,
	// and show those five as no longer staged.
	before.Ledger, before.Nonce = w.ledger, "second leader"
	for i := range before.Nodes {
		if node := &before.Nodes[i]; slices.Contains(first, node.Name) {
			node.Bootc = node.Bootc.DeepCopy()
			node.Bootc.Status.Staged = nil
		}
	}
	next := plan.Next(before)
	require.Equal(t, w.ledger, next.Ledger)
	w.apply(next)
	require.Equal(t, first, w.cordoned())
}
