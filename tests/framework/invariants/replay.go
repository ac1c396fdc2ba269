package invariants

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bootlace/controller/api/v1alpha1"
)

// replay is the cluster as it stood at one revision.
type replay struct {
	rules      Rules
	judging    bool
	violations []Violation

	nodes   map[string]*nodeRecord
	pools   map[string]*v1alpha1.BootcNodePool
	pods    map[string]*corev1.Pod
	budgets map[string]*policyv1.PodDisruptionBudget
}

// nodeRecord is what is known of one node so far.
type nodeRecord struct {
	name, pool string
	node       *corev1.Node
	released   bool
	// readyBeats holds the latest Ready heartbeat under each boot ID.
	readyBeats map[string]time.Time
	permits    []*permitRecord
	// restart is the latest permit to restart its kubelet.
	restart *restartRecord
}

// permitRecord is a permit, and what became of it.
type permitRecord struct {
	v1alpha1.Permit
	pool, platformDigest string
	// beat is the last Ready heartbeat before it.
	beat time.Time
	// calledOff means that the daemon confirmed its revocation.
	calledOff bool
	// erased means that its BootcNode was deleted, which revokes it too.
	erased bool
	// laterBoots holds when each boot began that the daemon reported after it.
	laterBoots map[v1alpha1.Boot]time.Time
	// freedBy is a time by which the node had been uncordoned.
	freedBy time.Time
	// abandoned means that the node no longer uses the budget, back or not.
	abandoned bool
}

func newReplay(rules Rules) *replay {
	return &replay{
		rules: rules, nodes: map[string]*nodeRecord{}, pools: map[string]*v1alpha1.BootcNodePool{},
		pods: map[string]*corev1.Pod{}, budgets: map[string]*policyv1.PodDisruptionBudget{},
	}
}

func (r *replay) report(kind Kind, node, format string, args ...any) {
	if r.judging && !slices.Contains(r.rules.Excused[node], kind) {
		r.violations = append(r.violations, Violation{Kind: kind, Node: node, Detail: fmt.Sprintf(format, args...)})
	}
}

func (r *replay) record(name string) *nodeRecord {
	if r.nodes[name] == nil {
		r.nodes[name] = &nodeRecord{name: name, readyBeats: map[string]time.Time{}}
	}
	return r.nodes[name]
}

func (r *replay) apply(change Change) {
	switch object := change.Object.(type) {
	case *corev1.Node:
		r.applyNode(object, change)
	case *v1alpha1.BootcNode:
		r.applyBootcNode(object, change.Deleted)
	case *v1alpha1.BootcNodePool:
		r.pools[object.Name] = object
	case *corev1.Pod:
		r.applyPod(object, change.Deleted)
	case *policyv1.PodDisruptionBudget:
		store(r.budgets, object, change.Deleted)
	}
}

func keyOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func store[T metav1.Object](objects map[string]T, object T, deleted bool) {
	if deleted {
		delete(objects, keyOf(object))
	} else {
		objects[keyOf(object)] = object
	}
}

func (r *replay) applyNode(node *corev1.Node, change Change) {
	record := r.record(node.Name)
	if change.Deleted {
		record.node = nil
		record.endRestart()
		for _, permit := range record.permits {
			permit.abandoned = permit.abandoned || permit.freedBy.IsZero()
		}
		return
	}
	wasOut, wasRestarting := record.inSlot(), record.inRestartSlot()
	record.node = node
	if beat, ready := readyBeat(node); ready {
		record.readyBeats[node.Status.NodeInfo.BootID] = beat
	}
	switch {
	case !wasOut && record.inSlot():
		pools := map[string]string{}
		for name, other := range r.nodes {
			if other.inSlot() {
				pools[name] = other.pool
			}
		}
		r.checkBudget(TooManyCordoned, node.Name, pools)
	case wasRestarting && !record.inRestartSlot():
		r.checkRestartEnd(record)
	case wasOut && !wasRestarting && !record.inRebootSlot():
		r.checkUncordon(record, change.Seen)
	}
}

// checkBudget judges a node's going out. out holds the pool of each node that now is.
func (r *replay) checkBudget(kind Kind, node string, out map[string]string) {
	names := slices.Sorted(maps.Keys(out))
	if limit := max(r.rules.MaxUnavailable, 1); len(names) > limit {
		r.report(kind, node, "%s are out, and the budget is %d", strings.Join(names, ", "), limit)
		return
	}
	pool := out[node]
	names = slices.DeleteFunc(names, func(name string) bool { return out[name] != pool })
	if limit, limited := r.rules.PoolMaxUnavailable[pool]; limited && len(names) > limit {
		r.report(kind, node, "%s are out, and the budget of %s is %d", strings.Join(names, ", "), pool, limit)
	}
}

func (r *replay) checkUncordon(record *nodeRecord, seen time.Time) {
	_, ready := readyBeat(record.node)
	for _, permit := range record.permits {
		if !permit.freedBy.IsZero() || permit.abandoned {
			continue
		}
		permit.freedBy = seen
		switch {
		case permit.calledOff, record.returnedFrom(permit):
		case permit.erased && ready && seen.After(permit.Deadline.Time):
		case (r.leaves(record) || record.held()) && record.beyondWaiting(permit, seen):
			permit.abandoned = true
		default:
			r.report(EarlyUncordon, record.name, "permit %s was not called off, and the node was not Ready in a later boot", permit.ID)
		}
	}
}

// leaves reports whether a node is on its way out of its pool. Its BootcNode says
// so only once its slot has ended, so the pool is asked too.
func (r *replay) leaves(record *nodeRecord) bool {
	pool := r.pools[record.pool]
	if record.released || pool == nil {
		return record.released
	}
	selector, err := metav1.LabelSelectorAsSelector(&pool.Spec.NodeSelector)
	return pool.DeletionTimestamp != nil || err == nil && !selector.Matches(labels.Set(record.node.Labels))
}

func (r *replay) applyBootcNode(bootcNode *v1alpha1.BootcNode, deleted bool) {
	record, spec := r.record(bootcNode.Name), bootcNode.Spec
	record.pool, record.released = spec.Pool, deleted || spec.ReleaseRequestedAt != nil
	if deleted {
		record.endRestart()
		for _, permit := range record.permits {
			permit.erased = true
		}
		return
	}
	if spec.Permit != nil && !slices.ContainsFunc(record.permits, func(known *permitRecord) bool { return known.is(spec.Permit) }) {
		r.checkPermit(record, bootcNode)
		permit := &permitRecord{Permit: *spec.Permit, pool: spec.Pool, platformDigest: spec.PlatformDigest, laterBoots: map[v1alpha1.Boot]time.Time{}}
		permit.beat = record.readyBeats[permit.Boot.ID]
		record.permits = append(record.permits, permit)
	}
	for _, permit := range record.permits {
		permit.observe(bootcNode)
	}
	r.applyRestartPermit(record, bootcNode)
}

func (r *replay) checkPermit(record *nodeRecord, bootcNode *v1alpha1.BootcNode) {
	permit := bootcNode.Spec.Permit
	if slices.ContainsFunc(record.permits, func(known *permitRecord) bool { return known.ID == permit.ID }) {
		r.report(PermitReused, record.name, "permit %s was given again, for another boot or digest", permit.ID)
	}
	waiting := bootcNode.Status.Staged
	if permit.Action == v1alpha1.ActionBootRollback {
		waiting = bootcNode.Status.Rollback
	}
	if !waiting.Is(permit.ImageDigest, bootcNode.Spec.PlatformDigest) {
		r.report(PermitBeforeStage, record.name, "permit %s names %s, and the host has %+v", permit.ID, permit.ImageDigest, waiting)
	}
	if !record.inRebootSlot() || !record.node.Spec.Unschedulable {
		r.report(PermitBeforeDrain, record.name, "permit %s was given to a node that is not cordoned under a slot", permit.ID)
	}
	if pods := r.evictablePods(record.name); len(pods) > 0 {
		r.report(PermitBeforeDrain, record.name, "permit %s was given with %s still there", permit.ID, strings.Join(pods, ", "))
	}
}

func (p *permitRecord) is(other *v1alpha1.Permit) bool {
	return p.ID == other.ID && p.Boot == other.Boot && p.ImageDigest == other.ImageDigest
}

// observe keeps what it learns, since the controller may act on it later.
func (p *permitRecord) observe(bootcNode *v1alpha1.BootcNode) {
	status := bootcNode.Status
	if status.Boot != p.Boot {
		if status.Boot.ID != "" && status.BootedAt != nil {
			p.laterBoots[status.Boot] = status.BootedAt.Time
		}
		return
	}
	idle := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionIdle)
	revoked := p.erased || bootcNode.Spec.RevokedPermit == p.ID && status.ObservedGeneration == bootcNode.Generation
	if revoked && idle != nil && idle.Reason != v1alpha1.ReasonRebooting {
		p.calledOff = true
	}
}

func (n *nodeRecord) inSlot() bool {
	return n.node != nil && metav1.HasAnnotation(n.node.ObjectMeta, v1alpha1.SlotAnnotation)
}

// returnedFrom reports whether the kubelet said Ready in a boot after the permit's.
func (n *nodeRecord) returnedFrom(permit *permitRecord) bool {
	for boot, began := range permit.laterBoots {
		if beat, ready := n.readyBeats[boot.ID]; ready && (boot.ID != permit.Boot.ID || beat.After(permit.beat) && !beat.Before(began)) {
			return true
		}
	}
	return false
}

func (n *nodeRecord) held() bool {
	hold, held := n.node.Annotations[v1alpha1.HoldAnnotation]
	return held && hold != "false"
}

// beyondWaiting reports whether a node that leaves or is held no longer has to be waited for.
func (n *nodeRecord) beyondWaiting(permit *permitRecord, now time.Time) bool {
	_, ready := readyBeat(n.node)
	return !ready || now.After(permit.Deadline.Time)
}

func readyBeat(node *corev1.Node) (beat time.Time, ready bool) {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.LastHeartbeatTime.Time, condition.Status == corev1.ConditionTrue
		}
	}
	return time.Time{}, false
}
