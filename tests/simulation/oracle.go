package simulation

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/tests/framework/invariants"
)

// oracle judges a run by what the hosts really do and the API server really holds.
// It shares no logic with the planner or the daemon.
type oracle struct {
	w       *world
	monitor invariants.Monitor
	// ledger is the stored one; nil while it is lost.
	ledger *plan.Ledger
	// recorded has every slot that a ledger has held.
	recorded map[slotKey]bool
	// ending has every slot that a BootcNode has revoked, or whose mark was undone.
	ending map[slotKey]bool
	// failures means that the last ledger had failed nodes, which wait for a retry.
	failures bool
	// ceilings has the highest budget that each pool has had.
	ceilings map[string]int
	// targets has each pool and digest that a status has paired.
	targets map[[2]string]bool
	// harmed means that something has happened for which a rollout may halt.
	harmed bool
}

type slotKey struct{ node, id string }

func newOracle(w *world) *oracle {
	// Budgets change during a run, so the oracle judges them itself.
	monitor := invariants.NewMonitor(invariants.Rules{MaxUnavailable: math.MaxInt})
	return &oracle{w: w, monitor: monitor, recorded: map[slotKey]bool{}, ending: map[slotKey]bool{}, ceilings: map[string]int{}, targets: map[[2]string]bool{}}
}

var promiseOf = map[invariants.Kind]string{
	invariants.PermitReused: "P2", invariants.PermitBeforeDrain: "P2", invariants.PermitBeforeStage: "P2",
	invariants.RestartOutsideSlot: "P2", invariants.EarlyUncordon: "P4",
}

// show passes a change on to the checker that all kinds of test share.
func show[T object](o *oracle, before, after T) []invariants.Violation {
	var none T
	change := invariants.Change{Seen: o.w.now(), Object: after}
	if after == none {
		change.Object, change.Deleted = before, true
	}
	return o.monitor.Apply(change)
}

func (o *oracle) failAll(violations []invariants.Violation) {
	for _, violation := range violations {
		o.w.fail(promiseOf[violation.Kind], "%s", violation)
	}
}

func (o *oracle) poolChanged(before, after *v1alpha1.BootcNodePool) {
	o.failAll(show(o, before, after))
	if after != nil {
		o.ceilings[after.Name] = max(o.ceilings[after.Name], budgetOf(after, len(o.w.machines)))
		o.checkUpdatedCount(after)
		o.checkTarget(before, after)
		o.w.countReason(after)
	}
}

func (o *oracle) nodeChanged(before, after *corev1.Node) {
	if after == nil {
		m := o.w.machine(before.Name)
		m.node, m.truth.deserted = nil, true
		o.markEnded(m, true)
	} else {
		m := o.w.machine(after.Name)
		m.node, m.truth.labelled = after, after.Labels[v1alpha1.ManagedLabel] != ""
		switch text := after.Annotations[v1alpha1.SlotAnnotation]; {
		case before == nil || text == before.Annotations[v1alpha1.SlotAnnotation]:
		case text == "":
			o.markEnded(m, false)
		default:
			m.truth.mark = markOf(after)
		}
	}
	o.failAll(show(o, before, after))
}

func (o *oracle) markEnded(m *machine, deleted bool) {
	t := &m.truth
	if t.mark != nil {
		o.ending[slotKey{m.name, t.mark.ID}] = true
	}
	t.mark, t.lateMark, t.uncordonedByHand = nil, false, false
	for _, p := range t.permits {
		if !p.ended {
			p.ended = true
			p.waived = deleted || (held(m.node) || o.leaves(m, p.pool) || p.erased && readyStatus(m.node) == corev1.ConditionTrue) &&
				!o.w.now().Before(p.Deadline.Time)
		}
	}
}

// leaves reports whether a node is on its way out of that pool.
func (o *oracle) leaves(m *machine, name string) bool {
	pool := o.w.pools.get(name)
	return pool == nil || pool.DeletionTimestamp != nil || m.node.Labels[poolLabel] != name
}

func (o *oracle) bootcNodeChanged(before, after *v1alpha1.BootcNode) {
	violations := show(o, before, after)
	if after == nil {
		o.failAll(violations)
		for _, p := range o.w.machine(before.Name).truth.permits {
			p.erased = true
		}
		return
	}
	m := o.w.machine(after.Name)
	o.ending[slotKey{m.name, after.Spec.RevokedPermit}] = true
	// No write spans two objects, so a permit can cross a change to its Node.
	crossed := m.node == nil || m.node.UID != after.Spec.NodeUID
	o.failAll(slices.DeleteFunc(violations, func(v invariants.Violation) bool {
		return v.Kind == invariants.PermitBeforeDrain && (crossed || m.truth.uncordonedByHand) || v.Kind == invariants.RestartOutsideSlot && crossed
	}))
	for _, given := range []*v1alpha1.Permit{after.Spec.Permit, after.Spec.RestartPermit} {
		if given != nil && !slices.ContainsFunc(m.truth.permits, func(known *permit) bool { return known.Permit == *given }) {
			p := &permit{Permit: *given, pool: after.Spec.Pool, ended: crossed, waived: crossed}
			m.truth.permits = append(m.truth.permits, p)
			o.checkPermit(m, p)
		}
	}
	if before != nil {
		if !crossed && m.truth.labelled && before.Status.ObservedGeneration == 0 && after.Status.ObservedGeneration > 0 {
			m.truth.deserted = false // A daemon has the host in hand again.
		}
		o.checkDesiredImage(&before.Spec, &after.Spec)
		o.checkLockIsReported(m, after)
		o.checkStrayIsReported(m, before, after)
	}
}

func conditionOf(conditions []metav1.Condition, kind string) metav1.Condition {
	for _, condition := range conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return metav1.Condition{}
}

func upToDate(pool *v1alpha1.BootcNodePool) bool {
	return conditionOf(pool.Status.Conditions, v1alpha1.ConditionUpToDate).Status == metav1.ConditionTrue
}
